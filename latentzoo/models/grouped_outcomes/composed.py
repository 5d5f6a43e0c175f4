"""GroupedOutcomes as a factor model of a row, which gives its scores and predictions."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.composition import Composition
from latentzoo.core.records import Point, Result
from latentzoo.identification import marker_scale
from latentzoo.likelihoods.factors import Factors
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.generative import coefficients, parameters
from latentzoo.models.grouped_outcomes.structure import matrices, with_lone_errors

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def natural(model: GroupedOutcomes, design: Design, point: Point, for_scores: bool = False) -> Factors:
    """The latents are the domains' noises, and then those of `together`. The strata are the groups."""
    m = matrices(model, design, point)
    root, sigma = (m.root, m.sigma) if for_scores else with_lone_errors(model, design, m)
    loading = np.hstack([m.loading[:, None] * root[design.domain], sigma[:, None] * m.shared])
    common, by_stratum = np.split(m.regression, [design.common_regressors])
    coef = np.repeat(common.T[None], 1 + len(by_stratum), axis=0)
    coef[1:, :, 0] += by_stratum
    return Factors(
        np.repeat(loading[None], len(coef), axis=0),
        coef,
        sigma * m.own_share,
        design.responses.cuts(point["cutpoint_gap"]),
        np.zeros((len(coef), 0, loading.shape[1])),
    )


def composition(model: GroupedOutcomes, design: Design) -> Composition:
    def domains(point: Point) -> tuple[np.ndarray, np.ndarray]:
        """In the marker's units, as a departure from the average row of the stratum."""
        m, strata = matrices(model, design, point), max(len(design.strata), 1)
        unit = marker_scale(design.units * m.loading, design.domain)[:, None]
        coef = np.pad(unit * m.domain_effect.T, ((0, 0), (1, len(design.baselines.names))))
        return np.tile(coef, (strata, 1, 1)), np.tile(
            np.pad(unit * m.root, ((0, 0), (0, len(design.sets)))), (strata, 1, 1)
        )

    every = [*parameters(model, design), *coefficients(model, design)]
    return Composition(
        design.responses, every, partial(natural, model, design), design.regressors, design.domains, domains, 100
    )


def _for_scores(model: GroupedOutcomes, design: Design) -> Composition:
    return replace(composition(model, design), natural=partial(natural, model, design, for_scores=True))


def _usable(result: Result[GroupedOutcomes, Design], data: pd.DataFrame | None) -> pd.DataFrame:
    return result.design.usable(result.data if data is None else data)


def scores(model: GroupedOutcomes, result: Result[GroupedOutcomes, Design], data: pd.DataFrame | None) -> pd.DataFrame:
    return _for_scores(model, result.design).scores(result.draws, _usable(result, data))


def draw_scores(
    model: GroupedOutcomes, result: Result[GroupedOutcomes, Design], data: pd.DataFrame | None, count: int
) -> pd.DataFrame:
    return _for_scores(model, result.design).draw_scores(result.draws, _usable(result, data), count, result.rng())


def predict(model: GroupedOutcomes, result: Result[GroupedOutcomes, Design], data: pd.DataFrame | None) -> pd.DataFrame:
    """Each outcome from the row's other outcomes. One whose baseline is missing has no prediction."""
    rows = _usable(result, data)
    table = composition(model, result.design).predict(result.draws, rows)
    return table.mask(np.repeat(result.design.lacks_baseline(rows), 4, axis=1))
