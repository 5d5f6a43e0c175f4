"""New tables from MultivariateMeasurement, and the features by which they could differ from the real one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.model import Model
from latentzoo.core.records import Discrepancy, Point, Predictive, Result, points, stack
from latentzoo.identification import align
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.multivariate_measurement import collapsed, structure
from latentzoo.models.multivariate_measurement.cross_moments import across_blocks
from latentzoo.models.multivariate_measurement.design import Design
from latentzoo.numerics.pairwise import standardised

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement


def predictive(model: MultivariateMeasurement, design: Design, data: pd.DataFrame) -> Predictive:
    scaling, values = design.columns, design.columns.matrix(data)
    patterns, rows = Patterns.of(values), collapsed.pointwise(design, values)
    pairs, triples = across_blocks(design.block, 2), across_blocks(design.block, 3)

    def replicate(point: Point, rng: np.random.Generator) -> np.ndarray:
        factors = structure.factor_law(point).locations(len(values), rng)
        factors += rng.standard_normal(factors.shape) @ np.linalg.cholesky(structure.within_components(point)).T
        errors = rng.standard_normal(values.shape) @ np.linalg.cholesky(structure.error_covariance(design, point)).T
        return scaling.restore(structure.signal(design, point, factors) + errors)

    def whitened(cells: np.ndarray, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The part of each column that the others do not predict, and its expected cross-products."""
        loading = structure.unit_loadings(design, point)
        precision = patterns.precisions(
            loading @ structure.factor_correlation(point) @ loading.T + structure.error_covariance(design, point)
        )[0]
        expected = np.tensordot(patterns.counts, precision, 1) / len(cells)
        sd = np.sqrt(np.diag(expected))
        return patterns.apply(
            precision, standardised(cells) * np.nanstd(cells, axis=0) / scaling.scale
        ) / sd, expected / np.outer(sd, sd)

    def covariances(cells: np.ndarray, point: Point) -> np.ndarray:
        scores, expected = whitened(cells, point)
        return (scores.T @ scores / len(scores) - expected)[*pairs.T]

    def third_moments(cells: np.ndarray, point: Point) -> np.ndarray:
        scores = whitened(cells, point)[0]
        return np.array([(scores * own[:, None]).T @ scores for own in scores.T[: triples[:, 0].max() + 1]])[
            *triples.T
        ] / len(scores)

    names = np.array(scaling.names)
    discrepancies = [
        Discrepancy(
            "errors across blocks",
            [" with ".join(names[pair]) for pair in pairs],
            covariances,
            0.08,
            "These columns of different blocks share more than the factors explain, so the loadings may be "
            "biased. Put columns with a common error in one block, or add a factor.",
        ),
        Discrepancy(
            "third cross-moments",
            [" \N{MULTIPLICATION SIGN} ".join(names[triple]) for triple in triples],
            third_moments,
            0.25,
            'Look for a missing factor, factors that depend on each other, or curved links (link="monotone").',
        ),
    ]
    offset = ~np.isnan(values) @ np.log(scaling.scale)
    return Predictive(
        scaling.names, scaling.restore(values), replicate, lambda point: rows(point) - offset, discrepancies
    )


def match(model: MultivariateMeasurement, result: Result[MultivariateMeasurement, Design], truth: Point) -> Point:
    true, mean = stack([truth]), result.draws["loading_raw"].mean(axis=0)
    return points(collapsed.relabel(model, true, *align(true["loading_raw"], mean)))[0]


def errors(
    model: MultivariateMeasurement, result: Result[MultivariateMeasurement, Design], truth: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    order, sign = align(truth["loading"], result.values("loading").mean(axis=0))
    return Model.errors(model, result, {**truth, "loading": truth["loading"][:, order] * sign})
