"""The moment estimates from which the search for the mode begins."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Point
from latentzoo.identification import marker_scale
from latentzoo.models.grouped_outcomes.design import Design, least_squares
from latentzoo.models.grouped_outcomes.structure import GRADED_STRETCH, has_domain_sd, has_sigma, measurement
from latentzoo.numerics.pairwise import pair_counts, zero_filled
from latentzoo.priors.correlation import free_numbers

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def start(model: GroupedOutcomes, design: Design, data: pd.DataFrame) -> Point:
    """From the first principal component of each domain's residuals."""
    regressors, values = design.arrays(data)
    residuals = values - (least_squares(design, regressors, values)[0].T @ regressors.T).T
    cells = zero_filled(residuals)
    covariance = cells.T @ cells / np.maximum(pair_counts(residuals), 10)
    correlation = covariance / np.outer(sd := np.sqrt(np.diag(covariance)), sd)
    share = np.empty(len(sd))
    for members in design.membership.T.astype(bool):
        variances, axes = np.linalg.eigh(correlation[np.ix_(members, members)])
        leading = axes[:, -1] * np.copysign(np.sqrt(variances[-1]), axes[0, -1])
        share[members] = np.copysign(np.clip(0.9 * abs(leading), 0.2, 0.9), leading)
    weights = design.membership * share[:, None]
    between = weights.T @ correlation @ weights
    between /= np.sqrt(abs(np.outer(np.diag(between), np.diag(between))))
    between = 0.9 * between + np.eye(len(between)) * (0.1 - min(np.linalg.eigvalsh(between)[0], 0))

    unit = np.ones(len(design.domains))
    if not model.unit_variance:
        unit = marker_scale(share * sd, design.domain) / marker_scale(design.pinned, design.domain)
    loading, sigma = share * sd / unit[design.domain], sd * np.sqrt(1 - share**2)
    for j in design.pairs:
        loading[j : j + 2], sigma[j : j + 2] = (
            (0, np.arctanh(correlation[j, j + 1].clip(-0.99, 0.99))),
            sd[j : j + 2],
        )
    stretched = design.graded & ~design.in_pair & model.unit_variance
    loading[stretched] = (share / np.sqrt(1 - share**2))[stretched] / GRADED_STRETCH
    gaps = [
        np.diff(column.marginal_cuts(column.encode(data))) for column in design.responses.columns if column.is_graded
    ]
    point = {p.name: np.zeros(p.shape) for p in model.parameters(design)}
    return point | {
        "loading_raw": loading[design.pinned == 0],
        "sigma_raw": sigma[has_sigma(model, design) & ~design.graded],
        "domain_sd_raw": 0.8 * unit[has_domain_sd(model, design)],
        "shared_sd_raw": point["shared_sd_raw"] + 0.5 * unit.mean(),
        "correlation_raw": free_numbers(between)[: point["correlation_raw"].size],
        "direct_sd": point["direct_sd"] + 0.05,
        "cutpoint_gap": np.concatenate([np.zeros(0), *gaps]),
        "together_raw": design.together.start(
            correlation - np.outer(share, share) * between[np.ix_(design.domain, design.domain)]
        ),
    }


def start_coefficients(model: GroupedOutcomes, design: Design, data: pd.DataFrame, point: Point) -> Point:
    """Each domain's effect is the best fit to its outcomes' regressions. Other effects start at zero."""
    estimate, loading = least_squares(design, *design.arrays(data))[0], measurement(model, design, point)[0]
    weights, terms = design.membership * loading[:, None], len(design.predictors.terms)
    levels = [
        column.marginal_cuts(column.encode(data)).mean() if column.is_graded else 0
        for column in design.responses.columns
    ]
    return {
        "intercept_raw": -np.array(levels, float),
        "domain_effect_raw": estimate[1 : 1 + terms] @ weights / np.sum(weights**2, axis=0),
        "baseline_coef_raw": estimate[1 + terms : design.common_regressors].sum(axis=0)[design.baseline >= 0],
    }
