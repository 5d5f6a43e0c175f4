"""The change of variables theta = center + L z, under which the posterior is nearly a standard normal."""

from typing import NamedTuple, Self

import numpy as np
import scipy.linalg

from latentzoo.compiler.jit import inlined
from latentzoo.numerics import lanes, marginals
from latentzoo.numerics.lanes import WIDTH, accumulate, load, total


class Whitening(NamedTuple):
    """L = blockdiag(factor, diag(scale)). The coordinates of a long latent path are nearly independent already."""

    center: np.ndarray
    factor: np.ndarray = np.zeros((0, 0))
    """Lower triangular with padded rows, for the first coordinates."""
    scale: np.ndarray = np.zeros(0)
    """Of those that follow, if it is not 1."""
    maps: np.ndarray = marginals.NO_MAPS
    """Applied last, to the first coordinates."""

    @classmethod
    def from_covariance(cls, center: np.ndarray, covariance: np.ndarray) -> Self:
        return cls(center, _pad(scipy.linalg.cholesky(covariance, lower=True)))

    def theta(self, z: np.ndarray) -> np.ndarray:
        """For many z at once, along the last axis."""
        y, split = z.reshape(-1, z.shape[-1]).copy(), len(self.factor)
        y[:, :split] = y[:, :split] @ self.factor[:, :split].T
        y[:, split : split + len(self.scale)] *= self.scale
        y += self.center
        if count := self.maps.shape[1]:
            y[:, :count] = marginals.apply(self.maps, y[:, :count])
        return y.reshape(z.shape)

    @property
    def linear(self) -> Self:
        return self._replace(maps=marginals.NO_MAPS)

    def unmapped(self, theta: np.ndarray) -> np.ndarray:
        """center + L z, of shape (draws, coordinates)."""
        y = theta.reshape(-1, len(self.center)).copy()
        if count := self.maps.shape[1]:
            y[:, :count] = marginals.undo(self.maps, y[:, :count])
        return y

    def z(self, theta: np.ndarray) -> np.ndarray:
        y, split = self.unmapped(theta) - self.center, len(self.factor)
        y[:, :split] = scipy.linalg.solve_triangular(self.factor[:, :split], y[:, :split].T, lower=True).T
        y[:, split : split + len(self.scale)] /= self.scale
        return y.reshape(theta.shape)

    def freedom(self) -> np.ndarray:
        """Of each of the first coordinates: its sd given the others, over its sd."""
        root = self.factor[:, : len(self.factor)]
        return 1 / (np.linalg.norm(np.linalg.inv(root), axis=0) * np.linalg.norm(root, axis=1))

    def log_volume(self) -> float:
        return float(np.log(np.diagonal(self.factor)).sum() + np.log(self.scale).sum())


def _pad(rows: np.ndarray) -> np.ndarray:
    wide = lanes.zeros(len(rows) * lanes.padded(rows.shape[1])).reshape(len(rows), lanes.padded(rows.shape[1]))
    wide[:, : rows.shape[1]] = rows
    return wide


@inlined
def forward(whitening: Whitening, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """theta, padded; the maps' slopes and the derivatives of their logarithms; and the maps' log Jacobian."""
    center, factor, scale, maps = whitening
    theta, split = lanes.zeros(lanes.padded(len(z))), len(factor)
    for i in range(len(z)):
        theta[i] = z[i]
    for i in range(len(scale)):
        theta[split + i] *= scale[i]
    # From the last row up, so that the rows still to come find their z untouched.
    for i in range(split - 1, -1, -1):
        dot = lanes.full(0.0)
        for j in range(0, i + 1, WIDTH):
            dot += load(factor, i * factor.shape[1] + j) * load(theta, j)
        theta[i] = total(dot)
    for i in range(len(z)):
        theta[i] += center[i]
    slopes, log_jacobian = np.empty((2, maps.shape[1])), 0.0
    for i in range(maps.shape[1]):
        theta[i], slope, curvature = marginals.apply_one(maps, i, theta[i])
        slopes[0, i], slopes[1, i], log_jacobian = slope, curvature / slope, log_jacobian + np.log(slope)
    return theta, slopes, log_jacobian


@inlined
def backward(whitening: Whitening, slopes: np.ndarray, gradient: np.ndarray) -> None:
    """Turn a padded gradient in theta into the gradient in z, in place."""
    _, factor, scale, _ = whitening
    for i in range(slopes.shape[1]):
        gradient[i] = gradient[i] * slopes[0, i] + slopes[1, i]
    for i in range(len(scale)):
        gradient[len(factor) + i] *= scale[i]
    for i in range(len(factor)):
        weight = gradient[i]
        gradient[i] = 0.0
        for j in range(0, i + 1, WIDTH):
            accumulate(gradient, j, load(factor, i * factor.shape[1] + j) * weight)
