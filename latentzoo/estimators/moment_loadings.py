"""The moment estimator alone. It assumes no law for the factors or the errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.models.multivariate_measurement import MultivariateMeasurement
from latentzoo.models.multivariate_measurement.results import choice_table, not_identified


@dataclass(frozen=True, repr=False)
class MomentLoadings:
    loadings: pd.DataFrame
    """Columns by unit-variance factors, in the data's units. NaN for factors that are not identified."""
    errors: pd.DataFrame
    """Their asymptotic standard errors."""
    skew: pd.Series
    correlation: pd.DataFrame
    choice: pd.DataFrame
    """The weighted misfit of each number of factors that was tried."""
    notes: tuple[str, ...]

    @property
    def n_factors(self) -> int:
        return self.loadings.shape[1]

    def __repr__(self) -> str:
        return "\n\n".join([self.loadings.to_string(), self.choice.to_string(), *self.notes])


def moment_loadings(
    data: Any,
    blocks: Mapping[str, Sequence[str]],
    n_factors: int | None = None,
    *,
    correlated: bool = False,
    seed: int | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
    missing: Mapping[str, Sequence[Any]] | None = None,
) -> MomentLoadings:
    """Fit the covariances and third moments between blocks. The fields are those of `MultivariateMeasurement`."""
    model, table = MultivariateMeasurement(
        blocks, n_factors, correlated, levels=levels or {}, missing=missing or {}
    ).read(data)
    design = model.design(table.used, np.random.default_rng(seed))
    found, known = design.moments, np.where(design.identified, 1, np.nan)
    index, scale = pd.Index(design.columns.names, name="column"), design.columns.scale[:, None] * known
    notes = (*table.notes, *([] if design.identified.all() else [not_identified(design)]))
    return MomentLoadings(
        pd.DataFrame(found.loadings * scale, index, design.factors),
        pd.DataFrame(found.error * scale, index, design.factors),
        pd.Series(found.skew * known, design.factors, name="skew"),
        pd.DataFrame(found.correlation * np.outer(known, known), design.factors, design.factors),
        choice_table(design),
        notes,
    )
