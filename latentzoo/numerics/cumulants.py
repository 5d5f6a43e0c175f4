"""Sample cumulants of orders 2 to 4, and their precision."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import scipy.linalg

type Index = tuple[int, ...]


@dataclass(frozen=True)
class Cumulants:
    indices: Sequence[Index]
    """The columns of each cumulant."""
    values: np.ndarray
    covariance: np.ndarray
    """Of `values`, from their influence functions."""
    rows: int
    influences: Callable[[], Iterator[np.ndarray]]
    """Each row's influence on each cumulant, in pieces of shape (cumulants, rows)."""

    @classmethod
    def of(cls, centered: np.ndarray, indices: Sequence[Index], weights: np.ndarray | None = None) -> Self:
        """From columns with mean 0, and any weights with mean 1. Each cumulant uses the rows that have all of its
        columns.
        """
        columns, weight = np.ascontiguousarray(centered.T), np.ones(len(centered)) if weights is None else weights
        means: dict[Index, float] = {}

        def mean(index: Index) -> float:
            if index not in means:
                product = columns[list(index)].prod(axis=0) * weight
                means[index] = np.nansum(product) / max(np.sum(~np.isnan(product)), 1)
            return means[index]

        def splits(index: Index, size: int) -> list[tuple[Index, Index]]:
            chosen = combinations(range(len(index)), size)
            return [
                (tuple(index[i] for i in own), tuple(x for i, x in enumerate(index) if i not in own)) for own in chosen
            ]

        def influence(index: Index, part: np.ndarray) -> np.ndarray:
            own = part[list(index)].prod(axis=0) - mean(index)
            for (single,), rest in splits(index, 1) if len(index) > 2 else ():
                own -= mean(rest) * part[single]
            for pair, rest in splits(index, 2) if len(index) == 4 else ():
                own -= mean(rest) * (part[pair[0]] * part[pair[1]] - mean(pair))
            return own

        def pieces() -> Iterator[np.ndarray]:
            for start in range(0, len(centered), 10_000):
                yield (
                    np.array([influence(index, columns[:, start : start + 10_000]) for index in indices])
                    * weight[start : start + 10_000]
                )

        products, seen = np.zeros((len(indices),) * 2), np.zeros(len(indices))
        for influences in pieces():
            absent = np.isnan(influences)
            influences[absent] = 0
            products, seen = products + influences @ influences.T, seen + np.sum(~absent, axis=1)
        values = [mean(x) - sum(mean(a) * mean(b) / 2 for a, b in splits(x, 2) if len(x) == 4) for x in indices]
        covariance = products / np.outer(np.maximum(seen, 1), np.maximum(seen, 1)) + np.diag(1e6 * (seen < 10))
        return cls(indices, np.array(values), covariance, len(centered), pieces)

    def whitener(self, shrinkage: float) -> np.ndarray:
        """W such that |W (values - truth)|^2 is about chi-square, with the correlations shrunk by `shrinkage`."""
        shrunk = (1 - shrinkage) * self.covariance + shrinkage * np.diag(np.diag(self.covariance))
        return scipy.linalg.solve_triangular(np.linalg.cholesky(shrunk), np.eye(len(shrunk)), lower=True)
