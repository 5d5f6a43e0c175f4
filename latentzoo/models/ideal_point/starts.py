"""Where the search for IdealPoint's mode begins."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Point
from latentzoo.identification import signs
from latentzoo.models.ideal_point import rough
from latentzoo.models.ideal_point.design import Design
from latentzoo.numerics.pairwise import pairwise_correlation, standardised
from latentzoo.priors.correlation import free_numbers

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint


def several(model: IdealPoint, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> list[Point]:
    first = start(model, design, data)
    strength = first["discrimination_raw"]
    # A further trait in the items would show as a second mode, with other items in the lead.
    others = [strength * rng.lognormal(0, 1, len(strength)).clip(max=2) for _ in range(1 + design.is_plain)]
    if is_targeted(design, data):
        others.append(np.ones(len(strength)))
    return [first, *(first | {"discrimination_raw": other} for other in others)]


def is_targeted(design: Design, data: pd.DataFrame) -> bool:
    """Whether rows may have been given items to suit them, and the items' signs are free. The scale can then fold."""
    return not design.keys and data[design.names].isna().to_numpy().mean() > 0.4


def start(model: IdealPoint, design: Design, data: pd.DataFrame) -> Point:
    """Moment estimates, with the anchors' discriminations positive."""
    answers, covariates, count = design.answers.encode(data), design.predictors.matrix(data), len(design.traits)
    if model.is_exploratory:
        loadings = rough.principal_loadings(design.items, answers, count)
        loadings = loadings @ np.linalg.qr(loadings[design.anchors].T)[0]
    else:
        loadings = rough.patterned_loadings(design.items, answers, design.pattern)
    loadings *= signs(loadings[design.anchors, range(count)])
    loadings = design.loadings if design.explicit else loadings
    keys = np.array(design.keys or [1.0])[:, None]
    if design.keys:
        loadings = keys * np.maximum(abs(loadings), 0.3) * design.pattern
    traits = rough.rough_traits(answers, loadings)
    correlation = np.eye(count) if model.is_exploratory else 0.9 * pairwise_correlation(traits) + 0.1 * np.eye(count)
    noise = np.sqrt(1 - np.sum(loadings @ correlation * loadings, axis=1).clip(max=0.95))
    cuts = [item.marginal_cuts(codes) / sd for codes, item, sd in zip(answers.T, design.items, noise)]
    strength, point = (
        (keys * loadings / noise[:, None])[design.pattern],
        {p.name: np.full(p.shape, 0.05 * p.positive) for p in model.parameters(design)},
    )
    point |= {
        "discrimination_scale": np.sqrt(np.mean(strength**2) + 0.1),
        "discrimination_raw": strength,
        "step": 4 * point["step"],
        "item_intercept": np.array([-cut.mean() for cut in cuts]),
        "cutpoint_gap": np.concatenate([np.diff(cut) for cut in cuts]),
        "trait_coef_raw": np.linalg.lstsq(covariates, traits)[0].T.ravel(),
        "correlation_raw": free_numbers(correlation)[: point["correlation_raw"].size],
    }
    if design.sets:
        cells = standardised(design.responses.encode(data))
        point["together_raw"] = design.together.start(
            pairwise_correlation(cells - traits @ np.linalg.lstsq(traits, cells)[0])
        )
    if outcome := design.outcome:
        values = outcome.encode(data)
        seen = ~np.isnan(values)
        scaled = (values[seen] - values[seen].mean()) / max(values[seen].std(), 1e-3)
        fitted = np.linalg.lstsq(np.hstack([traits, covariates])[seen], scaled)[0]
        point |= {"slope_raw": fitted[:count], "coef_raw": fitted[count:]}
        if outcome.is_graded:
            cut = outcome.marginal_cuts(values)
            point |= {"intercept_raw": -cut.mean(keepdims=True), "outcome_gap": np.diff(cut)}
        else:
            point["sigma_raw"] = np.array([0.8])
    return point
