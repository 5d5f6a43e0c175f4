"""Each row's domains, and what they predict."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Result, chunks, points, thin
from latentzoo.identification import marker_scale
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.structure import Matrices, matrices
from latentzoo.numerics.intervals import mixture_columns

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes

type Normal = tuple[np.ndarray, np.ndarray]
DRAWS = 100


def scores(model: GroupedOutcomes, result: Result[GroupedOutcomes, Design], data: pd.DataFrame | None) -> pd.DataFrame:
    """In the marker's units, as a departure from the average row."""
    design = result.design

    def conditional(m: Matrices, patterns: Patterns, regressors: np.ndarray, residuals: np.ndarray) -> Normal:
        precision = patterns.precisions(m.covariance(design))[0]
        gain, variance = patterns.regress(precision, m.between[:, design.domain] * m.loading, np.diag(m.between))
        mean = regressors[:, 1 : 1 + len(m.domain_effect)] @ m.domain_effect + patterns.apply(gain, residuals)
        unit = marker_scale(design.outcomes.scale * m.loading, design.domain)
        return unit * mean, (unit**2 * variance)[patterns.pattern]

    return _per_row(result, data, design.domains, conditional)


def predict(model: GroupedOutcomes, result: Result[GroupedOutcomes, Design], data: pd.DataFrame | None) -> pd.DataFrame:
    """Each outcome from the row's other outcomes. One whose baseline is missing has no prediction."""
    design = result.design

    def conditional(m: Matrices, patterns: Patterns, regressors: np.ndarray, residuals: np.ndarray) -> Normal:
        covariance = m.covariance(design)
        weights, variance = patterns.from_the_others(covariance, patterns.precisions(covariance)[0])
        mean = design.outcomes.restore(regressors @ m.regression + patterns.apply(weights, residuals))
        return mean, (design.outcomes.scale**2 * variance)[patterns.pattern]

    table = _per_row(result, data, design.outcomes.names, conditional)
    return table.mask(np.repeat(design.lacks_baseline(result.data if data is None else data), 4, axis=1))


def _per_row(
    result: Result[GroupedOutcomes, Design],
    data: pd.DataFrame | None,
    names: list[str],
    conditional: Callable[..., Normal],
) -> pd.DataFrame:
    sample = [matrices(result.model, result.design, point) for point in points(thin(result.draws, DRAWS))]

    def normals(rows: pd.DataFrame) -> Iterator[Normal]:
        regressors, values = result.design.arrays(rows)
        patterns, filled = Patterns.of(values), np.nan_to_num(values)
        # A missing cell's residual meets a zero in the precision, so any number will do.
        return (conditional(m, patterns, regressors, filled - regressors @ m.regression) for m in sample)

    parts = [mixture_columns(names, normals(rows)) for rows in chunks(result.data if data is None else data, 4000)]
    return pd.concat(parts, ignore_index=True)
