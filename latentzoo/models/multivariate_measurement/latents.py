"""Each row's factors, and what they predict."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from latentzoo.core.records import Result, chunks, points, thin
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.multivariate_measurement import structure
from latentzoo.models.multivariate_measurement.design import Design
from latentzoo.numerics.intervals import mixture_columns

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement

type Normal = tuple[np.ndarray, np.ndarray]


class Mixture(NamedTuple):
    """The factors and the standardised columns, side by side, under one draw."""

    log_weight: np.ndarray
    means: np.ndarray
    covariance: np.ndarray

    def given(self, values: np.ndarray, patterns: Patterns, wanted: np.ndarray) -> Normal:
        """The mean and variance of the variables `wanted`, given each row's present columns."""
        columns = slice(-values.shape[1], None)
        precision, means = patterns.precisions(self.covariance[columns, columns])[0], self.means[:, columns]
        lengths = np.sum(means @ precision * means, axis=2) / 2
        weight = softmax(
            patterns.apply(precision, values) @ means.T + (self.log_weight - lengths)[patterns.pattern],
            axis=1,
        )
        gain, left = patterns.regress(precision, self.covariance[wanted, columns], self.covariance[wanted, wanted])
        offsets = self.means.T[wanted] - gain @ means.T
        first, second = patterns.apply(offsets, weight), patterns.apply(offsets**2, weight)
        return first + patterns.apply(gain, values), second - first**2 + left[patterns.pattern]


def scores(
    model: MultivariateMeasurement, result: Result[MultivariateMeasurement, Design], data: pd.DataFrame | None
) -> pd.DataFrame:
    """Factors that are not identified have no scores."""
    design, mixtures = result.design, _mixtures(result, 60)
    parts = []
    for values in _blocks(result, data, mixtures):
        patterns, filled = Patterns.of(values), np.nan_to_num(values)
        parts.append(
            mixture_columns(
                design.factors, (m.given(filled, patterns, np.arange(len(design.factors))) for m in mixtures)
            )
        )
    return pd.concat(parts, ignore_index=True) * np.repeat(np.where(design.identified, 1, np.nan), 4)


def predict(
    model: MultivariateMeasurement, result: Result[MultivariateMeasurement, Design], data: pd.DataFrame | None
) -> pd.DataFrame:
    """Each column from the row's other columns."""
    scaling, mixtures, skip = result.design.columns, _mixtures(result, 20), len(result.design.factors)

    def column(values: np.ndarray, j: int) -> pd.DataFrame:
        others = np.where(np.arange(values.shape[1]) == j, np.nan, values)
        patterns, filled = Patterns.of(others), np.nan_to_num(others)
        normals = (m.given(filled, patterns, np.array([skip + j])) for m in mixtures)
        restored = (
            (scaling.center[j] + scaling.scale[j] * mean, scaling.scale[j] ** 2 * variance)
            for mean, variance in normals
        )
        return mixture_columns([scaling.names[j]], restored)

    parts = [
        pd.concat([column(values, j) for j in range(len(scaling.names))], axis=1)
        for values in _blocks(result, data, mixtures)
    ]
    return pd.concat(parts, ignore_index=True)


def _mixtures(result: Result[MultivariateMeasurement, Design], draws: int) -> list[Mixture]:
    design, found = result.design, []
    for point in points(thin(result.draws, draws // 3 if len(design.nodes) else draws)):
        location, log_weight, within = structure.combinations(design, point)
        reach = np.vstack([np.eye(len(within)), point["loading_raw"]])
        covariance = reach @ within @ reach.T + np.pad(structure.error_covariance(design, point), (len(within), 0))
        found.append(Mixture(log_weight, np.hstack([location, structure.signal(design, point, location)]), covariance))
    return found


def _blocks(
    result: Result[MultivariateMeasurement, Design], data: pd.DataFrame | None, mixtures: list[Mixture]
) -> Iterator[np.ndarray]:
    size = min(1_000_000 // len(mixtures[0].log_weight), 20_000)
    return (result.design.columns.matrix(rows) for rows in chunks(result.data if data is None else data, size))
