"""Fit indices, and the cases in which Appendix B's identification is weak."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from latentzoo.core.records import Finding, Result, once, points, thin
from latentzoo.data.column import MOST_CATEGORIES, as_numbers
from latentzoo.errors import listing
from latentzoo.identification import marker_scale
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.predictive import partial_correlations, related
from latentzoo.models.grouped_outcomes.results import domain_correlation
from latentzoo.models.grouped_outcomes.saturated import Moments
from latentzoo.models.grouped_outcomes.structure import matrices
from latentzoo.numerics.intervals import describe
from latentzoo.numerics.pairwise import above_diagonal, pair_counts

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes

# Of patterns of missing cells times the entries of their matrices.
MOST_PRODUCTS = 5_000_000


@once
def fit_indices(result: Result[GroupedOutcomes, Design]) -> pd.DataFrame:
    """The posterior predictive p-value (near 0 is poor), Bayesian RMSEA (above 0.08) and CFI (below 0.9)."""
    design = result.design
    regressors, values = design.arrays(result.data)
    rows, size = int((~np.isnan(values)).any(axis=1).sum()), values.shape[1]
    index, counts = pd.Index(["p_value", "rmsea", "cfi", "chi_square"], name="index"), pair_counts(values)
    if not _can_saturate(result):
        return pd.DataFrame(np.nan, index, ["mean", "sd", "lower", "upper"])

    moments = Moments.of(regressors, values)
    m = matrices(result.model, design, thin(result.draws, int(np.clip(30_000 / len(moments.cross), 40, 400))))
    covariance = m.covariance(design)
    center = m.regression.mean(axis=0), covariance.mean(axis=0)
    best = moments.deviance(*moments.saturate(*center))
    chi_square = np.array([moments.deviance(*pair) for pair in zip(m.regression, covariance)]) - best
    effective = chi_square.mean() - (moments.deviance(*center) - best)
    free = size * (size + 1) / 2 + size * regressors.shape[1]
    expected = moments.expected_chi_square(counts.mean())
    excess = np.maximum(chi_square - expected, 0)

    independent = np.zeros_like(center[0]), np.diag(np.nanvar(values, axis=0))
    independent[0][0] = np.nanmean(values, axis=0)
    null_excess = max(moments.deviance(*independent) - best + 2 * size - expected, 1e-9)
    table = [
        # A replicate's chi-square is that of the truth, whose law is known, so none need be drawn.
        {"mean": chdtrc(free, np.maximum(chi_square, 0) * free / expected).mean()},
        describe(np.sqrt(excess / (max(free - effective, 1) * rows))),
        describe(np.maximum(1 - excess / null_excess, 0)),
        describe(chi_square),
    ]
    return pd.DataFrame(table, index)


def _can_saturate(result: Result[GroupedOutcomes, Design]) -> bool:
    """Whether a normal likelihood with a free covariance is the right yardstick, and can be fitted."""
    design, values = result.design, result.design.arrays(result.data)[1]
    is_small = len(Patterns.of(values).counts) * sum(design.used.shape) ** 2 <= MOST_PRODUCTS
    return (
        design.is_normal
        and not result.model.quasi
        and is_small
        and pair_counts(values).min() >= sum(design.used.shape) + 5
    )


@once
def residual_correlations(result: Result[GroupedOutcomes, Design]) -> pd.DataFrame:
    """The outcomes' correlations, given the predictors, less those that the model implies."""
    design = result.design
    regressors, values = design.arrays(result.data)
    if _can_saturate(result):
        # Pairwise correlations are biased where a cell is missing because of another's value.
        m = matrices(result.model, design, thin(result.draws, 200))
        implied = m.covariance(design).mean(axis=0)
        observed = Moments.of(regressors, values).saturate(m.regression.mean(axis=0), implied)[1]
    else:
        source, rng, weights = (
            result.model.predictive(design, result.data),
            result.rng(),
            result.model.row_weights(result.data),
        )
        tables = (
            np.where(np.isnan(values), np.nan, source.replicate(point, rng)) for point in points(thin(result.draws, 30))
        )
        implied = np.mean([partial_correlations(regressors, table, weights) for table in tables], axis=0)
        observed = partial_correlations(regressors, values, weights)
    gap = np.subtract(*(x / np.sqrt(np.outer(np.diag(x), np.diag(x))) for x in (observed, implied)))
    gap[pair_counts(values) < 10] = np.nan
    np.fill_diagonal(gap, 0)
    return pd.DataFrame(gap, pd.Index(design.outcomes.names, name="outcome"), design.outcomes.names)


def checks(model: GroupedOutcomes, result: Result[GroupedOutcomes, Design]) -> list[Finding]:
    return [_overall_fit(result), _markers(result), _weak_domains(result), _bounds(result)]


def _overall_fit(result: Result[GroupedOutcomes, Design]) -> Finding:
    p_value, rmsea, cfi, _ = fit_indices(result)["mean"]
    if np.isnan(p_value):
        return Finding.not_run(
            "overall fit", "It takes normal outcomes, no survey design, and rows enough for a free covariance."
        )
    figures = f"posterior predictive p-value {p_value:.3f}, RMSEA {rmsea:.3f}, CFI {cfi:.3f}"
    if p_value >= 0.01 or (rmsea < 0.05 and cfi > 0.95):
        return Finding("overall fit", True, f"Taken all together, the covariances are close to the model's: {figures}.")
    gaps = above_diagonal(abs(residual_correlations(result).fillna(0).to_numpy()))
    pairs = list(combinations(result.design.outcomes.names, 2))
    worst = [pairs[k] for k in np.argsort(-gaps) if gaps[k] >= 0.6 * gaps.max()]
    message = f"The model fits poorly: {figures}. It is furthest off for {worst[0][0]!r} with {worst[0][1]!r}."
    return Finding("overall fit", False, message, remedy=related(result.model, result.design, result.data, worst))


def _markers(result: Result[GroupedOutcomes, Design]) -> Finding:
    design, m = result.design, matrices(result.model, result.design, result.draws)
    # How much of its domain each outcome carries, with the domain's sign set by its strongest outcome.
    carried = m.loading * np.sqrt(np.diagonal(m.between, axis1=1, axis2=2))[:, design.domain]
    strongest = np.argmax(design.membership * abs(carried).mean(axis=0)[:, None], axis=0)
    marker = marker_scale(carried, design.domain) * np.sign(carried[:, strongest])
    size = abs(marker.mean(axis=0))
    weak = np.flatnonzero((size < 2.5 * marker.std(axis=0)) | (size < 0.25 * abs(carried[:, strongest]).mean(axis=0)))
    if not len(weak):
        return Finding("markers", True, "Each domain's marker loads clearly on it.")
    names = np.array(design.outcomes.names)
    message = (
        f"The markers {listing(marker_scale(names, design.domain)[weak])} barely load on their domains, so those "
        "loadings and domain effects are unstable; total effects are not. Stronger ones are "
        f"{listing(names[strongest[weak]])}."
    )
    leading = names[strongest[weak]]
    domains = {name: sorted(own, key=lambda x: x not in leading) for name, own in result.model.domains.items()}
    return _about_loadings(result, "markers", message, result.model.amended(domains=domains))


def _about_loadings(
    result: Result[GroupedOutcomes, Design], name: str, message: str, remedy: GroupedOutcomes | None
) -> Finding:
    """It leaves total effects alone, so it is a problem only if there are none to report."""
    return (
        Finding.note(name, message, remedy)
        if result.design.predictors.terms
        else Finding(name, False, message, remedy=remedy)
    )


def _weak_domains(result: Result[GroupedOutcomes, Design]) -> Finding:
    design = result.design
    correlation = domain_correlation(design, matrices(result.model, design, result.draws))
    correlation *= 1 - np.eye(len(design.domains))
    tied = (abs(correlation.mean(axis=0)) > np.maximum(3 * correlation.std(axis=0), 0.1)).any(axis=1)
    if result.model.covariance == "shared" and not tied.any():
        message = "The domains share next to nothing, and Model A is identified through what they share."
        return Finding("weak domains", False, message, remedy=result.model.amended(covariance="free"))
    weak = (np.bincount(design.domain) == 2) & ~tied & (result.model.loadings == "free")
    if not weak.any():
        return Finding("weak domains", True, "Every domain has enough outcomes, or enough correlation with another.")
    message = (
        f"{listing(np.array(design.domains)[weak])}: two outcomes that hardly correlate with any other domain leave "
        "the loading to the prior. Total effects hold."
    )
    return _about_loadings(result, "weak domains", message, result.model.amended(loadings="unit"))


def _bounds(result: Result[GroupedOutcomes, Design]) -> Finding:
    piled, family, censored = [], dict(result.model.family), dict(result.model.censored)
    for response in (column for column in result.design.responses.columns if column.family == "normal"):
        name, column = response.name, response.encode(result.data)
        counts = np.unique(column[~np.isnan(column)], return_counts=True)[1]
        most = max(counts[0], counts[-1])
        if len(counts) > 2 and most >= 5 and most / counts.sum() > max(0.15, 2.2 / len(counts)):
            piled.append(name)
            if len(counts) <= MOST_CATEGORIES:
                family[name] = "ordinal"
            else:
                numbers = as_numbers(result.data[name])
                censored[name] = {"below": np.nanmin(numbers)} if counts[0] == most else {"above": np.nanmax(numbers)}
    if not piled:
        return Finding("floor and ceiling", True, "No outcome piles up at its lowest or highest value.")
    message = (
        f"{listing(piled)} pile up at a floor or ceiling, where a normal outcome cannot. Effects on them are "
        "averages, and their predictions can leave the possible range."
    )
    return Finding(
        "floor and ceiling", False, message, remedy=result.model.amended(result.data, family=family, censored=censored)
    )
