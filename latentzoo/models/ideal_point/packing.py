"""Arrange answers for the kernels, so that work shared between rows is done once."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from latentzoo.kernels import lanes
from latentzoo.models.ideal_point.design import Design, Grid
from latentzoo.models.pairwise import distinct_rows

# Items merge in pairs up to three times. The kernel relies on that bound to rule out underflow.
MERGES = 3
# A merged pattern costs about as much as this many rows save by it.
ROWS_A_PATTERN = 5


class GridData(NamedTuple):
    """The likelihood of each *pattern* of a few answers is a curve over the nodes.

    The first patterns are single answers, item by item; then comes "no answer"; each later one is the
    product of two earlier ones. A distinct row is a few patterns, and a context: its covariates and outcome.
    """

    nodes: np.ndarray
    first: np.ndarray
    """(items + 1): the pattern of each item's lowest category."""
    factors: np.ndarray
    """(later patterns, 2)"""
    patterns: np.ndarray
    """(distinct rows, groups of items), sorted by context."""
    weight: np.ndarray
    context_edges: np.ndarray
    """(contexts + 1): the first row of each."""
    covariates: np.ndarray
    """(terms, contexts)"""
    outcome: np.ndarray
    """(contexts), NaN if missing."""
    correlation: np.ndarray
    pointwise: np.ndarray
    """If not empty, receives each row's log-likelihood."""
    posterior: np.ndarray
    """If not empty, each row's weighted posterior over the nodes is added to it."""


class ExplicitData(NamedTuple):
    """Rows run along the last axis, padded with missing cells."""

    first: np.ndarray
    answers: np.ndarray
    """(items, rows), -1 if missing."""
    covariates: np.ndarray
    """(terms, rows)"""
    outcome: np.ndarray
    """(rows), NaN if missing."""
    correlation: np.ndarray


def for_grid(
    design: Design, data: pd.DataFrame, weights: np.ndarray, grid: Grid, with_outcome: bool = True
) -> tuple[GridData, np.ndarray]:
    """The packed data, and the distinct row that stands for each row of `data`."""
    first, answers = _first(design), design.responses(data)
    outcome = _outcome(design, data) if with_outcome else np.full(len(data), np.nan)
    contexts = np.column_stack([design.predictors.matrix(data), outcome])
    context = distinct_rows(contexts)[1]
    example, distinct = distinct_rows(np.column_stack([context, answers]))
    edges = np.cumsum([0, *np.bincount(context[example])])
    contexts = contexts[example[edges[:-1]]]

    singles = np.where(answers[example] < 0, first[-1], answers[example] + first[:-1])
    patterns, factors = _merge(list(singles.T), int(first[-1]) + 1)
    packed = GridData(
        grid.values(),
        first,
        factors,
        patterns,
        np.bincount(distinct, weights),
        edges,
        np.ascontiguousarray(contexts[:, :-1].T),
        contexts[:, -1].copy(),
        np.ascontiguousarray(design.correlation),
        np.zeros(0),
        np.zeros((0, 0)),
    )
    return packed, distinct


def for_explicit(design: Design, data: pd.DataFrame) -> ExplicitData:
    def padded(values: np.ndarray, fill: float) -> np.ndarray:
        wide = np.full((*values.shape[1:], lanes.padded(len(data))), fill)
        wide[..., : len(data)] = values.T
        return wide

    return ExplicitData(
        _first(design),
        padded(design.responses(data), -1.0),
        padded(design.predictors.matrix(data), 0.0),
        padded(_outcome(design, data), np.nan),
        np.ascontiguousarray(design.correlation),
    )


def _first(design: Design) -> np.ndarray:
    return np.cumsum([0, *(len(item.values) for item in design.items)])


def _outcome(design: Design, data: pd.DataFrame) -> np.ndarray:
    return design.outcome.encode(data) if design.outcome else np.full(len(data), np.nan)


def _merge(groups: list[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Replace neighbouring groups by their joint patterns, wherever few of those occur."""
    factors = [np.zeros((0, 2), dtype=np.int64)]
    for _ in range(MERGES):
        merged = []
        for left, right in zip(groups[::2], groups[1::2]):
            joint, pairs = pd.factorize(left * count + right, sort=True)
            if len(pairs) * ROWS_A_PATTERN > len(joint):
                merged += [left, right]
                continue
            factors.append(np.column_stack(np.divmod(pairs, count)))
            merged.append(joint + count)
            count += len(pairs)
        groups = merged + groups[len(groups) // 2 * 2 :]
    return np.ascontiguousarray(np.column_stack(groups), np.uint32), np.vstack(factors).astype(np.uint32)
