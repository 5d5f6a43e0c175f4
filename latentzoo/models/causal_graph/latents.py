"""Hidden and true values, and predictions. With no law for the noise, these are the best linear ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Result, thin
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.generative import covariances, sampled_layout
from latentzoo.models.causal_graph.structure import Structure
from latentzoo.numerics.intervals import mixture_columns

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph

type Normal = tuple[np.ndarray, np.ndarray]
DRAWS = 200


def scores(model: CausalGraph, result: Result[CausalGraph, Design], data: pd.DataFrame | None) -> pd.DataFrame:
    """For the hidden variables that the fit keeps, and as true_NAME for measured ones that have children."""
    structure, adjusted, rows = Structure.of(model), result.design.adjusted, result.data if data is None else data
    layout, size = sampled_layout(model, result.design), len(model.columns)
    errors = layout.errors
    hidden = [h for h in np.unique(layout.edges[:, 1]) if h >= size and structure.names[h] in model.hidden]
    names = [*(structure.names[h] for h in hidden), *(f"true_{model.columns[i]}" for i in errors)]
    if not names:
        return pd.DataFrame(index=rows.index)
    values = adjusted.matrix(rows)
    patterns, filled = Patterns.of(values), np.nan_to_num(values)
    center = np.pad(adjusted.scaling.restore(adjusted.expected(rows))[:, errors], ((0, 0), (len(hidden), 0)))
    scale = np.append(np.ones(len(hidden)), adjusted.scaling.scale[errors])

    def normals() -> Iterator[Normal]:
        for true, seen in _covariances(result):
            wanted = [*hidden, *errors]
            gain, variance = patterns.regress(patterns.precisions(seen)[0], true[wanted, :size], np.diag(true)[wanted])
            yield center + scale * patterns.apply(gain, filled), (scale**2 * variance)[patterns.pattern]

    return mixture_columns(names, normals())


def predict(model: CausalGraph, result: Result[CausalGraph, Design], data: pd.DataFrame | None) -> pd.DataFrame:
    """Each column from the row's other columns. This is a prediction from seeing them, not from setting them."""
    adjusted, rows = result.design.adjusted, result.data if data is None else data
    values, expected = adjusted.matrix(rows), adjusted.expected(rows)
    patterns, filled = Patterns.of(values), np.nan_to_num(values)

    def normals() -> Iterator[Normal]:
        for _, seen in _covariances(result):
            weights, variance = patterns.from_the_others(seen, patterns.precisions(seen)[0])
            yield (
                adjusted.scaling.restore(expected + patterns.apply(weights, filled)),
                (adjusted.scaling.scale**2 * variance)[patterns.pattern],
            )

    return mixture_columns(model.columns, normals())


def _covariances(result: Result[CausalGraph, Design]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return zip(*covariances(result.model, result.design, result.data, thin(result.draws, DRAWS)))
