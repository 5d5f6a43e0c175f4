"""Each row's factors, and what they predict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import softmax

from latentzoo.core.records import Point, Result, chunks, packed, points, thin
from latentzoo.likelihoods import mixture
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.multivariate_measurement import structure
from latentzoo.models.multivariate_measurement.collapsed import sorted_rows
from latentzoo.models.multivariate_measurement.design import Design
from latentzoo.numerics.intervals import mixture_columns

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement

type Normal = tuple[np.ndarray, np.ndarray]
type Fitted = Result[MultivariateMeasurement, Design]


def scores(model: MultivariateMeasurement, result: Fitted, data: pd.DataFrame | None) -> pd.DataFrame:
    """From the blocks and the covariates, without the outcome. Factors that are not identified have none."""
    design, sample = result.design, points(thin(result.draws, 20 if len(result.design.nodes) else 60))

    def normals(rows: pd.DataFrame) -> Iterator[Normal]:
        given, covariates = _Given(design, rows, model.outcomes), design.predictors.matrix(rows)
        for point in sample:
            (mean, variance), reported = given.factors(point), structure.Reported.of(design, point)
            yield covariates @ reported.coef + reported.scale * mean, reported.scale**2 * variance

    parts = [mixture_columns(design.factors, normals(rows)) for rows in _pieces(result, data)]
    return pd.concat(parts, ignore_index=True) * np.repeat(np.where(design.identified, 1, np.nan), 4)


def predict(model: MultivariateMeasurement, result: Fitted, data: pd.DataFrame | None) -> pd.DataFrame:
    """Each column from the row's other columns."""
    design = result.design
    is_cheap = (len(design.nodes) or design.components) ** len(design.factors) < 16
    scaling, sample = design.columns, points(thin(result.draws, 60 if is_cheap else 20))

    def column(rows: pd.DataFrame, j: int) -> pd.DataFrame:
        given, center, scale = _Given(result.design, rows, [scaling.names[j]]), scaling.center[j], scaling.scale[j]
        normals = (given.column(point, j) for point in sample)
        return mixture_columns(
            [scaling.names[j]], ((center + scale * mean, scale**2 * variance) for mean, variance in normals)
        )

    parts = [pd.concat([column(rows, j) for j in range(len(scaling.names))], axis=1) for rows in _pieces(result, data)]
    return pd.concat(parts, ignore_index=True)


def _pieces(result: Fitted, data: pd.DataFrame | None) -> list[pd.DataFrame]:
    combinations = max(len(result.design.nodes) ** len(result.design.factors), 50)
    return chunks(result.data if data is None else data, 1_000_000 // combinations)


class _Given:
    """Rows without their `hidden` columns."""

    def __init__(self, design: Design, data: pd.DataFrame, hidden: Sequence[str]) -> None:
        data = data.assign(**dict.fromkeys(hidden, np.nan))
        self.design, self.values, self.regressors = design, design.columns.matrix(data), design.regressors(data)
        self.patterns, (self.rows, self.place) = Patterns.of(self.values), sorted_rows(design, data)

    def factors(self, point: Point) -> Normal:
        if len(self.design.nodes):
            chances, location, _ = self._over_nodes(point)
            return chances @ location, chances @ location**2 - (chances @ location) ** 2
        mean, covariance = self._straight(point)
        return mean, np.diagonal(covariance, axis1=1, axis2=2)

    def column(self, point: Point, j: int) -> Normal:
        """Its signal, plus its error's regression on the errors of the present columns."""
        errors, patterns = structure.error_covariance(self.design, point), self.patterns
        gain, left = patterns.regress(patterns.precisions(errors)[0], errors[[j]], errors[j, j])
        contrast = (np.eye(len(errors))[j] - gain[:, 0])[patterns.pattern]
        if len(self.design.nodes):
            chances, _, signal = self._over_nodes(point)
            each = contrast @ signal.T
            mean, variance = np.sum(chances * each, axis=1), np.sum(chances * each**2, axis=1)
            variance -= mean**2
        else:
            (factors, covariance), slope = self._straight(point), contrast @ point["loading_raw"]
            mean = np.sum(contrast @ structure.column_coef(point) * self.regressors, axis=1) + np.sum(
                slope * factors, axis=1
            )
            variance = np.einsum("ik,ikl,il->i", slope, covariance, slope)
        return mean[:, None] + patterns.apply(gain, np.nan_to_num(self.values)), variance[:, None] + left[
            patterns.pattern
        ]

    def _straight(self, point: Point) -> Normal:
        mean, covariance = mixture.posterior(packed(structure.mixture(self.design, point)), self.rows)
        return mean[self.place], covariance[self.place]

    def _over_nodes(self, point: Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's chance of each combination of nodes, and the factors and the signal there."""
        design, patterns = self.design, self.patterns
        factor, chosen = structure.combinations(design, len(design.nodes))
        signal = structure.signal(design, point, design.nodes[chosen])
        precision = patterns.precisions(structure.error_covariance(design, point))[0]
        prior = np.log(structure.node_weights(design, point))[factor, chosen].sum(axis=1)
        constant = (prior - np.sum(signal @ precision * signal, axis=2) / 2)[patterns.pattern]
        chances = softmax(patterns.apply(precision, np.nan_to_num(self.values)) @ signal.T + constant, axis=1)
        return chances, design.nodes[chosen], signal
