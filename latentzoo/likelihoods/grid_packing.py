"""A grid, and answers arranged for its kernel so that work shared between rows is done once."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from latentzoo.likelihoods.responses import Responses
from latentzoo.numerics import lanes
from latentzoo.numerics.pairwise import distinct_rows

MOST_NODES = 1024
# Items merge in pairs up to three times. The kernel relies on that bound to rule out underflow.
MERGES = 3
# A merged pattern costs about as much as this many rows save by it.
ROWS_A_PATTERN = 5


@dataclass(frozen=True)
class Grid:
    """Evenly spaced values of the trait. The kernel takes them 16 at a time."""

    reach: float
    nodes: int

    @classmethod
    def spaced(cls, reach: float, spacing: float) -> Self:
        return cls(reach, min(2 * lanes.padded(math.ceil(reach / spacing + 0.5)), MOST_NODES))

    @property
    def spacing(self) -> float:
        return 2 * self.reach / (self.nodes - 1)

    def values(self) -> np.ndarray:
        return np.linspace(-self.reach, self.reach, self.nodes)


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


def pack(
    items: Responses, answers: np.ndarray, covariates: np.ndarray, outcome: np.ndarray, weights: np.ndarray, grid: Grid
) -> tuple[GridData, np.ndarray]:
    """From encoded cells. Also returns the distinct row that stands for each row."""
    first, answers = items.cut_edges + np.arange(len(items.cut_edges)), np.nan_to_num(answers, nan=-1).astype(np.int8)
    contexts = np.column_stack([covariates, outcome])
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
    )
    return packed, distinct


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
