"""A graph's parameters as flat vectors, and the matrices that they stand for. Leading axes are kept throughout."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from latentzoo.core.records import Point
from latentzoo.identification.graphs import reachable


class Layout(NamedTuple):
    """A graph with independent noises. Its parameters are the edges' weights, and the sds of the columns' sources."""

    edges: np.ndarray
    """(edges, 2): child and parent."""
    errors: np.ndarray
    """The measured columns that have children. Sources are every variable's noise, then these errors."""
    sizes: np.ndarray
    """The numbers of columns and of variables. Hidden variables' noises have sd 1."""

    @classmethod
    def of(cls, edges: np.ndarray, measured: np.ndarray) -> Self:
        errors = np.flatnonzero(measured & edges[:, : len(measured)].any(axis=0))
        return cls(np.ascontiguousarray(np.argwhere(edges)), errors, np.array([len(measured), len(edges)]))

    def weights(self, flat: np.ndarray) -> np.ndarray:
        matrix = np.zeros((*flat.shape[:-1], self.sizes[1], self.sizes[1]), flat.dtype)
        matrix[..., *self.edges.T] = flat
        return matrix

    def loadings(self, flat: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From unit-variance sources to the variables' true values, and to the columns."""
        (columns, count), lead = self.sizes, flat.shape[:-1]
        own = np.concatenate([sd[..., :columns], np.ones((*lead, count - columns))], axis=-1)
        true = np.zeros((*lead, count, count + len(self.errors)))
        true[..., :count] = np.linalg.inv(np.eye(count) - self.weights(flat)) * own[..., None, :]
        seen = true[..., :columns, :].copy()
        seen[..., self.errors, count + np.arange(len(self.errors))] = sd[..., columns:]
        return true, seen


class Covariances(NamedTuple):
    true: Any
    """Of the variables' true values, the hidden ones last."""
    seen: Any
    """Of the columns."""


@dataclass(frozen=True)
class PathModel:
    """A graph as its covariances see it: the noises of some pairs of columns correlate.

    The noises' covariance is that of (I + noise_coef) innovations, kept only for those pairs. A pair's
    coefficient is then a regression, which the data see as directly as they see a weight.
    """

    layout: Layout
    pairs: np.ndarray
    """(pairs, 2): the later column and the earlier one, in `order`."""
    order: np.ndarray
    """Of the columns, causes first."""

    @classmethod
    def of(cls, edges: np.ndarray, errors: np.ndarray, correlated: np.ndarray) -> Self:
        """`correlated` is symmetric, over the columns."""
        size = len(correlated)
        ancestors = reachable(edges)[:size]
        order = np.lexsort((ancestors.sum(axis=1), ancestors[:, :size].sum(axis=1)))
        rank = np.argsort(order)
        layout = Layout(np.ascontiguousarray(np.argwhere(edges)), errors, np.array([size, len(edges)]))
        return cls(layout, np.ascontiguousarray(np.argwhere(correlated & (rank[:, None] > rank))), order)

    @property
    def size(self) -> int:
        return int(len(self.layout.edges) + len(self.pairs) + self.layout.sizes[0] + len(self.layout.errors))

    def point(self, flat: np.ndarray) -> Point:
        parts = np.split(flat, np.cumsum([len(self.layout.edges), len(self.pairs)]), axis=-1)
        return dict(zip(("weight_raw", "noise_coef_raw", "noise_sd_raw"), parts))

    def covariances(self, point: Point) -> Covariances:
        """For arrays, real or complex, and for tensors."""
        (columns, count), edges, errors = self.layout.sizes, self.layout.edges, self.layout.errors
        eye, variance = np.eye(count), point["noise_sd_raw"] ** 2

        def placed(values: Any, rows: np.ndarray, cells: np.ndarray) -> Any:
            return (values[..., None, :] * eye[rows].T) @ eye[cells]

        mixing = eye + placed(point["noise_coef_raw"], *self.pairs.T)
        own = placed(variance[..., :columns], *np.diag_indices(columns)) + np.diag(np.arange(count) >= columns)
        kept = placed(np.ones(len(self.pairs)), *self.pairs.T)
        noise = (mixing @ own @ mixing.mT) * (eye + kept + kept.T)
        # In an acyclic graph, the series for (I - weights)^-1 ends after the longest path.
        weights, paths = placed(point["weight_raw"], *edges.T), eye
        for _ in range(columns):
            paths = eye + weights @ paths
        true = paths @ noise @ paths.mT
        return Covariances(true, (true + placed(variance[..., columns:], errors, errors))[..., :columns, :columns])
