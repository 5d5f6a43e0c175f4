"""Multivariate normal algebra for rows that share a pattern of missing cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from latentzoo.compiler.jit import inlined
from latentzoo.numerics import lanes, lapack
from latentzoo.numerics.lanes import WIDTH, accumulate, load
from latentzoo.numerics.pairwise import distinct_rows, zero_filled
from latentzoo.numerics.special import LOG_2PI


@dataclass(frozen=True)
class Patterns:
    present: np.ndarray
    """Shape (patterns, columns)."""
    pattern: np.ndarray
    """Each row's pattern."""

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        present = ~np.isnan(values)
        if present.all():
            return cls(present[:1], np.zeros(len(values), int))
        example, pattern = distinct_rows(np.packbits(present, axis=1))
        return cls(present[example], pattern)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.pattern)

    @cached_property
    def rows(self) -> list[np.ndarray]:
        return np.split(np.argsort(self.pattern, kind="stable"), np.cumsum(self.counts)[:-1])

    def cross_products(self, values: np.ndarray) -> np.ndarray:
        """Shape (patterns, columns, columns), with missing cells as zeros."""
        blocks = (zero_filled(values[rows]) for rows in (self.rows if len(self.present) > 1 else [slice(None)]))
        return np.array([block.T @ block for block in blocks])

    def precisions(self, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of each pattern's covariance, with zeros for missing columns, and log|2 pi covariance|."""
        both = self.present[:, :, None] & self.present[:, None, :]
        padded = np.where(both, covariance, np.eye(len(covariance)))
        log_determinant = np.linalg.slogdet(padded)[1] + self.present.sum(axis=1) * np.log(2 * np.pi)
        return np.linalg.inv(padded) * both, log_determinant

    def apply(self, matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Each row's vector, multiplied by its pattern's matrix."""
        if len(matrices) == 1:
            return vectors @ matrices[0].T
        result = np.empty((len(vectors), matrices.shape[1]))
        rare = np.flatnonzero(self.counts[self.pattern] < 20)
        result[rare] = np.matmul(matrices[self.pattern[rare]], vectors[rare, :, None])[..., 0]
        for common in np.flatnonzero(self.counts >= 20):
            result[self.rows[common]] = vectors[self.rows[common]] @ matrices[common].T
        return result

    def regress(self, precision: np.ndarray, shared: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pattern's regression of some latents on its cells, and their residual variances.

        `shared` is their covariance with the columns, and `variance` their own.
        """
        gain = shared @ precision
        return gain, variance - np.sum(gain * shared, axis=2)

    def from_the_others(self, covariance: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The regression of each cell on the row's other present cells, and its residual variance."""
        own = np.where(self.present, np.diagonal(precision, axis1=1, axis2=2), 1)
        filling, left = self.regress(precision, covariance, np.diag(covariance))
        weights = np.where(self.present[:, :, None], np.eye(len(covariance)) - precision / own[:, :, None], filling)
        return weights, np.where(self.present, 1 / own, left)


class SortedRows(NamedTuple):
    """For kernels: rows sorted by their pattern, each of which is padded to whole lanes."""

    values: np.ndarray
    """(rows / 8, columns and then any regressors, 8), 0 where missing."""
    weight: np.ndarray
    """0 for padding."""
    edges: np.ndarray
    counts: np.ndarray
    present: np.ndarray
    cross: np.ndarray
    """Each pattern's weighted products of `values`."""


def sort_rows(values: np.ndarray, regressors: np.ndarray, weights: np.ndarray) -> tuple[SortedRows, np.ndarray]:
    """Also returns the place of each row."""
    patterns, both = Patterns.of(values), np.hstack([np.nan_to_num(values), regressors])
    edges, place = np.cumsum([0, *map(lanes.padded, patterns.counts)]), np.empty(len(values), int)
    for start, rows in zip(edges, patterns.rows):
        place[rows] = start + np.arange(len(rows))
    cells, weight = np.zeros((edges[-1], both.shape[1])), np.zeros(edges[-1])
    cells[place], weight[place] = both, weights
    cross = patterns.cross_products(both * np.sqrt(weights)[:, None])
    cells = np.ascontiguousarray(cells.reshape(-1, WIDTH, both.shape[1]).mT)
    return SortedRows(cells, weight, edges, patterns.counts, 1.0 * np.ascontiguousarray(patterns.present), cross), place


@inlined
def add_to(to: np.ndarray, term: np.ndarray, factor: float) -> None:
    for i in range(to.shape[0]):
        for j in range(to.shape[1]):
            to[i, j] += factor * term[i, j]


@inlined
def pattern_precision(covariance: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, float]:
    """Of the present columns, with zeros for the others, and log|2 pi covariance|."""
    matrix, constant = np.empty(covariance.shape), 0.0
    for a in range(len(matrix)):
        for b in range(len(matrix)):
            matrix[a, b] = covariance[a, b] * present[a] * present[b]
        matrix[a, a] += 1 - present[a]
        constant += present[a] * LOG_2PI
    constant += lapack.cholesky(matrix)
    inverse = lapack.inverse(matrix)
    for a in range(len(matrix)):
        for b in range(len(matrix)):
            matrix[a, b] = inverse[a, b] * present[a] * present[b]
    return matrix, constant


@inlined
def subtract_lengths(rows: Any, g: int, precision: np.ndarray, constant: float, each: np.ndarray) -> None:
    """From each of a pattern's sorted rows, half of the constant and of its squared length under the precision."""
    columns = len(precision)
    for row in range(rows.edges[g], rows.edges[g + 1], WIDTH):
        length = lanes.full(constant)
        for a in range(columns):
            solved = lanes.full(0.0)
            for b in range(columns):
                solved += load(rows.values, row * columns + b * WIDTH) * precision[a, b]
            length += solved * load(rows.values, row * columns + a * WIDTH)
        accumulate(each, row, length * -0.5)
