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
    """What `moment_loadings` found. A factor that is not identified has NaN throughout."""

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
        """As given, or as chosen."""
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
    """Estimate loadings from the covariances and third moments between blocks, with no assumed law.

    Args:
        data: A data frame, or the path of a file.
        blocks: Three or more sets of columns. Errors may correlate within a set, but not between sets.
        n_factors: By default chosen from the moments.
        correlated: Whether the factors may correlate, through a shared normal part.
        seed: Fixes the starts of the search.
        levels: By column, its labels from low to high.
        missing: By column, the codes that mean "no answer".

    Returns:
        The loadings, their standard errors, and the factors' skews and correlations.

    Raises:
        InputError: If a column is absent or ambiguous, or the blocks are too narrow for `n_factors`.
    """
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
