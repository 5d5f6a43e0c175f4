"""The quasi-posterior of correlated factors: a normal likelihood, times that of the third moments between blocks.

With independent factors, a mixture that is not quite their law still finds the right rotation. With correlated ones it
does not, and the bias outgrows the intervals. Moments assume no law.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, Point, Sandwich, Target, packed
from latentzoo.likelihoods import mixture
from latentzoo.models.multivariate_measurement import structure
from latentzoo.models.multivariate_measurement.cross_moments import spread_of_triples
from latentzoo.models.multivariate_measurement.design import Design, regression
from latentzoo.numerics.cumulants import Cumulants
from latentzoo.numerics.lanes import WIDTH
from latentzoo.priors import Parameter, Prior

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement

SKEW = Prior("Normal", sigma=2)


def by_moments(
    target: Target, model: MultivariateMeasurement, design: Design, data: pd.DataFrame, place: np.ndarray
) -> Target:
    """`place` is that of each row in the target's data."""
    values, weights, survey = design.columns.matrix(data), model.row_weights(data), model.survey(data)
    residuals, triples = (
        regression(values, design.regressors(data), weights)[1],
        spread_of_triples(design.block[design.measured]),
    )
    sample, counts = (
        Cumulants.of(residuals, list(map(tuple, triples)), weights),
        np.sum(~np.isnan(residuals[:, triples].sum(axis=2)), axis=0),
    )
    whitener = _whitener(residuals, triples, sample, counts)
    parts = whitener @ (np.nan_to_num(np.hstack(list(sample.influences()))) / np.maximum(counts, 1)[:, None])

    def implied(point: Point) -> Any:
        return whitener @ (point["loading_raw"][triples].prod(axis=1) @ point["skew_raw"])

    def normal(point: Point) -> mixture.Mixture:
        within = np.repeat(structure.factor_correlation(design, point)[..., None], WIDTH, axis=-1)
        given = structure.error_covariance(design, point), point["loading_raw"], structure.column_coef(point)
        return mixture.Mixture(*given, np.full(WIDTH, -np.log(WIDTH)), np.zeros((len(within), 1, WIDTH)), within)

    def totals(point: Point, _: Point) -> np.ndarray:
        each = weights * mixture.pointwise(packed(normal(point)), target.data)[place] + implied(point) @ parts
        return survey.sums(each) if survey else each

    def log_factor(point: Point) -> Any:
        return target.log_factor(point) - np.sum((implied(point) - whitener @ sample.values) ** 2) / 2

    sandwich = Sandwich(totals, target.log_factor) if survey or design.identified.all() else None
    parameters = [p for p in target.parameters if not p.name.startswith("source_")]
    return replace(
        target,
        parameters=[*parameters, Parameter("skew_raw", SKEW, {"factor": design.factors})],
        starts=[start | {"skew_raw": 2 * start["source_tilt"]} for start in target.starts],
        natural=normal,
        log_factor=log_factor,
        sandwich=sandwich,
    )


def with_laws(model: MultivariateMeasurement, design: Design, draws: Draws) -> Draws:
    """Scores and replicates need whole laws. These are the priors' central ones, tilted to have the sampled skews."""
    draws, skew = dict(draws), draws["skew_raw"]
    del draws["skew_raw"]
    for name, size in {"source_odds": design.components, "source_gap": design.components - 1}.items():
        draws[name] = np.full((*skew.shape, size), model.prior(name).frozen({}).median())
    tilt = np.zeros(skew.shape)
    for step in 1.5 * 0.5 ** np.arange(12):
        tilt += step * np.sign(skew - structure.factor_law(design, draws | {"source_tilt": tilt}).skew())
    return draws | {"source_tilt": tilt}


def _whitener(residuals: np.ndarray, triples: np.ndarray, sample: Cumulants, counts: np.ndarray) -> np.ndarray:
    """By the covariance that the moments of normal columns would have, scaled to their own.

    Their own covariance would make better weights if it were known. Its estimate makes intervals too narrow.
    """
    filled = np.nan_to_num(residuals)
    covariance = filled.T @ filled / len(filled)
    among = sum(covariance[triples[:, None], triples[:, order]].prod(axis=2) for order in permutations(range(3)))
    whitener = np.linalg.inv(np.linalg.cholesky(among)) * np.sqrt(counts) * (counts >= 10)
    return whitener / np.sqrt(np.trace(whitener @ sample.covariance @ whitener.T) / len(triples))
