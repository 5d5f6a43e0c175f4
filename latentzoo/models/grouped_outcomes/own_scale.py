"""Total effects on each outcome's own scale. For a graded outcome they are averages over the rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit, ndtr

from latentzoo.core.records import Draws
from latentzoo.data.predictors import interaction
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.structure import Matrices
from latentzoo.numerics.pairwise import binned_rows

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes

# A number's effect is a derivative, which is taken over this many of its sds.
SMALL_STEP = 1e-3


class Effects(NamedTuple):
    """Each (draws, terms, outcomes), per unit of the term. The ratios are NaN unless the outcome is binary."""

    difference: np.ndarray
    log_risk_ratio: np.ndarray
    log_odds_ratio: np.ndarray


def total_effects(model: GroupedOutcomes, design: Design, data: pd.DataFrame, draws: Draws, m: Matrices) -> Effects:
    predictors = design.predictors
    linear = m.regression[:, 1 : 1 + len(predictors.terms)] / predictors.scale[:, None]
    if not design.graded.any():
        return Effects(linear * design.units, *np.broadcast_to(np.nan, (2, *linear.shape)))
    found = Effects(linear * design.units, *np.full((2, *linear.shape), np.nan))
    regressors, weights, steps = design.arrays(data)[0], model.row_weights(data), predictors.standard_steps(data)
    steps, sd = np.where(steps == predictors.scale, SMALL_STEP * steps, steps), np.sqrt(m.residual_variance(design))
    cuts = [own for _, own in design.responses.with_cuts(design.responses.cuts(draws["cutpoint_gap"]))]
    for source in predictors.columns:
        terms, before = np.flatnonzero(np.array(predictors.sources) == source), regressors.copy()
        if steps[terms[0]] != SMALL_STEP * predictors.scale[terms[0]]:
            # Every row is moved to the reference, in this column and in its interactions.
            moved = 1 + np.flatnonzero(
                [source in (own, *interaction(own, predictors.columns)) for own in predictors.sources]
            )
            before[:, moved] = -(predictors.center / predictors.scale)[moved - 1]
            before[:, 1 + terms] = regressors[:, 1 + terms].min(axis=0)
        for j in np.flatnonzero(design.graded):
            rows, share = binned_rows(before, weights, before @ m.regression[..., j].mean(axis=0))
            z = ((m.regression[..., j] @ rows.T)[:, None] - cuts[j][..., None]) / sd[:, j, None, None]
            low, spacing = ndtr(z) @ share, np.diff(design.responses.columns[j].values)
            for t in terms:
                high = ndtr(z + (steps[t] * linear[:, t, j] / sd[:, j])[:, None, None]) @ share
                found.difference[:, t, j] = (high - low) @ spacing / steps[t]
                if len(spacing) == 1:
                    ends = np.clip([high[:, 0], low[:, 0]], 1e-15, 1 - 1e-15)
                    found.log_risk_ratio[:, t, j] = np.subtract(*np.log(ends)) / steps[t]
                    found.log_odds_ratio[:, t, j] = np.subtract(*logit(ends)) / steps[t]
    return found
