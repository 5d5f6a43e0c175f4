"""Linear causal models with hidden and mismeasured variables: canonical form, mixing matrices and groups.

The first variables are the data's columns, each observed or measured with error; any others are hidden.
A measured variable without children is an *mleaf*. Every other column is *cogent*.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

ZERO = 1e-9


def reachable(edges: np.ndarray) -> np.ndarray:
    """[i, j]: whether j is a strict ancestor of i."""
    reach = np.asarray(edges, dtype=bool)
    for _ in range(len(reach).bit_length()):
        reach = reach | (reach @ reach)
    return reach


@dataclass(frozen=True)
class Graph:
    """A weighted acyclic graph of the columns' true values, and then any hidden variables."""

    weights: np.ndarray
    """[i, j] is the weight of the edge j -> i."""
    measured: np.ndarray
    """For each column."""

    @classmethod
    def generic(cls, edges: np.ndarray, measured: np.ndarray) -> Self:
        """With weights in general position, so that whatever vanishes does so for the graph's sake."""
        return cls(edges * np.random.default_rng(0).uniform(0.6, 1.4, edges.shape), np.asarray(measured, dtype=bool))

    @property
    def columns(self) -> int:
        return len(self.measured)

    @cached_property
    def edges(self) -> np.ndarray:
        return abs(self.weights) > ZERO

    @cached_property
    def ancestors(self) -> np.ndarray:
        return reachable(self.edges)

    @cached_property
    def mleaf(self) -> np.ndarray:
        return self.measured & ~self.edges[:, : self.columns].any(axis=0)

    @cached_property
    def sources(self) -> np.ndarray:
        """The variables whose noises are the columns of W*: the cogent ones, then the hidden."""
        return np.concatenate([np.flatnonzero(~self.mleaf), np.arange(self.columns, len(self.weights))])

    def canonical(self) -> tuple["Graph", np.ndarray]:
        """The model in which hidden variables are roots with distinct effects on two or more children.

        Also returns which hidden variables are left.
        """
        weights, size = self.weights.copy(), self.columns
        for h in range(size, len(weights)):
            weights += np.outer(weights[:, h], weights[h])
            weights[h] = 0
        kept: list[int] = []
        for h in range(size, len(weights)):
            is_new = all(np.linalg.matrix_rank(weights[:, [h, other]], tol=ZERO) == 2 for other in kept)
            if is_new and np.sum(abs(weights[:, h]) > ZERO) > 1:
                kept.append(h)
        order = [*range(size), *kept]
        return Graph(weights[np.ix_(order, order)], self.measured), np.array(kept, dtype=int) - size

    def reduced_mixing(self) -> np.ndarray:
        """W*: from the sources to the columns' true values. For a canonical model."""
        return np.linalg.inv(np.eye(len(self.weights)) - self.weights)[: self.columns, self.sources]

    def mixing(self) -> np.ndarray:
        """W: W*, and then a column for each measurement error."""
        return np.hstack([self.reduced_mixing(), np.eye(self.columns)[:, self.measured]])

    def is_minimal(self) -> bool:
        """False if an mleaf could take a hidden parent's noise as its own, and so do away with that parent."""
        for h in range(self.columns, len(self.weights)):
            children = np.flatnonzero(self.edges[:, h])
            for leaf in children[self.mleaf[children]]:
                if not (self.ancestors[leaf] & ~self.ancestors[children]).any():
                    return False
        return True

    def groups(self, direct: bool) -> list[list[int]]:
        """The ancestral or direct ordered groups that have a cogent variable, which comes first in each.

        The members of a group can trade places without changing W or, if `direct`, the number of edges.
        """
        edges, found = self.edges, []
        for v in np.flatnonzero(~self.mleaf):
            own, group = np.arange(len(edges)) == v, [int(v)]
            children = np.flatnonzero(edges[:, v])
            for leaf in children[self.mleaf[children]] if self.measured[v] else []:
                others = edges[leaf] & ~own
                inherits = not (edges[leaf] & ~edges[children]).any() and not (others & ~edges[v]).any()
                if inherits if direct else not (others & ~self.ancestors[v]).any():
                    group.append(int(leaf))
            for h in self.columns + np.flatnonzero(edges[v, self.columns :]):
                others = edges[:, h] & ~own
                shares = not ((edges[v] | own) & ~edges[others]).any()
                if shares if direct else not (others & ~self.ancestors[:, v]).any():
                    group.append(int(h))
            found.append(group)
        return found


def without_errors(mixing: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """From the mixing matrix W to the reduced one, W*.

    Args:
        mixing: W.
        measured: For each column, whether it has measurement error.

    Returns:
        W without each column that reaches one measured row and nothing else.
    """
    support = abs(mixing) > ZERO
    return mixing[:, ~((support.sum(axis=0) == 1) & support[measured].any(axis=0))]
