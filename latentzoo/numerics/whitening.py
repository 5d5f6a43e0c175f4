"""The change of variables theta = center + L z, under which the posterior is nearly a standard normal."""

from typing import NamedTuple, Self

import numpy as np
import scipy.linalg
import scipy.sparse

from latentzoo.compiler.jit import inlined
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH, accumulate, load, total

_NONE = np.zeros((0, 0))


class Whitening(NamedTuple):
    """L = blockdiag(factor, band^-T) (I + directions' stretch directions). Any part may be empty.

    Most models need only a dense `factor`. A long latent path gets a banded block, so that time and
    memory stay linear in its length, and a few directions correct for what the blocks miss.
    """

    center: np.ndarray
    factor: np.ndarray = _NONE
    """Lower triangular with padded rows, for the first coordinates."""
    band: np.ndarray = _NONE
    """For the rest: row i holds column i of their precision's Cholesky factor, from the diagonal down."""
    directions: np.ndarray = _NONE
    """Orthonormal, padded rows."""
    stretch: np.ndarray = np.zeros(0)
    """The sd along each direction, less 1."""

    @classmethod
    def from_covariance(cls, center: np.ndarray, covariance: np.ndarray) -> Self:
        return cls(center, _pad(scipy.linalg.cholesky(covariance, lower=True)))

    def with_band(self, precision: np.ndarray) -> Self:
        """`precision` is in LAPACK's lower banded form."""
        return self._replace(band=np.ascontiguousarray(scipy.linalg.cholesky_banded(precision, lower=True).T))

    def with_directions(self, directions: np.ndarray, sd: np.ndarray) -> Self:
        return self._replace(directions=_pad(directions), stretch=sd - 1)

    def theta(self, z: np.ndarray) -> np.ndarray:
        """For many z at once, along the last axis."""
        y, split = self._stretched(z.reshape(-1, z.shape[-1]), self.stretch), len(self.factor)
        y[:, :split] = y[:, :split] @ self.factor[:, :split].T
        if len(self.band):
            y[:, split:] = scipy.linalg.lapack.dtbtrs(self.band.T, y[:, split:].T, uplo="L", trans="T")[0].T
        y += self.center
        return y.reshape(z.shape)

    def z(self, theta: np.ndarray) -> np.ndarray:
        y, split = np.atleast_2d(theta - self.center), len(self.factor)
        y[:, :split] = scipy.linalg.solve_triangular(self.factor[:, :split], y[:, :split].T, lower=True).T
        if len(self.band):
            lower = scipy.sparse.dia_array((self.band.T, -np.arange(self.band.shape[1])), (len(self.band),) * 2)
            y[:, split:] = y[:, split:] @ lower
        return self._stretched(y, 1 / (1 + self.stretch) - 1).reshape(theta.shape)

    def log_volume(self) -> float:
        return float(
            np.log(np.diagonal(self.factor)).sum() - np.log(self.band[:, :1]).sum() + np.log1p(self.stretch).sum()
        )

    def _stretched(self, z: np.ndarray, by: np.ndarray) -> np.ndarray:
        directions = self.directions[:, : z.shape[1]]
        return z + (z @ directions.T * by) @ directions if len(by) else z.copy()


def _pad(rows: np.ndarray) -> np.ndarray:
    wide = lanes.zeros(len(rows) * lanes.padded(rows.shape[1])).reshape(len(rows), lanes.padded(rows.shape[1]))
    wide[:, : rows.shape[1]] = rows
    return wide


@inlined
def forward(whitening: Whitening, z: np.ndarray) -> np.ndarray:
    """theta, padded."""
    center, factor, band, directions, stretch = whitening
    theta, split = lanes.zeros(lanes.padded(len(z)) + band.shape[1]), len(factor)
    for i in range(len(z)):
        theta[i] = z[i]
    _stretch(directions, stretch, theta)
    # From the last row up, so that the rows still to come find their z untouched.
    for i in range(split - 1, -1, -1):
        dot = lanes.full(0.0)
        for j in range(0, i + 1, WIDTH):
            dot += load(factor, i * factor.shape[1] + j) * load(theta, j)
        theta[i] = total(dot)
    for i in range(len(band) - 1, -1, -1):
        row, at = np.uint64(i), np.uint64(split + i)
        entry = theta[at]
        for k in range(band.shape[1] - 1, 0, -1):
            entry -= band[row, np.uint64(k)] * theta[at + np.uint64(k)]
        theta[at] = entry / band[row, 0]
    for i in range(len(z)):
        theta[i] += center[i]
    return theta


@inlined
def backward(whitening: Whitening, gradient: np.ndarray) -> None:
    """Turn a padded gradient in theta into the gradient in z, in place."""
    _, factor, band, directions, stretch = whitening
    for i in range(len(factor)):
        weight = gradient[i]
        gradient[i] = 0.0
        for j in range(0, i + 1, WIDTH):
            accumulate(gradient, j, load(factor, i * factor.shape[1] + j) * weight)
    for i in range(len(band)):
        at = np.uint64(len(factor) + i)
        entry = gradient[at]
        for k in range(min(band.shape[1] - 1, i), 0, -1):
            entry -= band[np.uint64(i - k), np.uint64(k)] * gradient[at - np.uint64(k)]
        gradient[at] = entry / band[np.uint64(i), 0]
    _stretch(directions, stretch, gradient)


@inlined
def _stretch(directions: np.ndarray, stretch: np.ndarray, vector: np.ndarray) -> None:
    """The directions are orthogonal, so they can be applied one after another."""
    width = directions.shape[1]
    for k in range(len(stretch)):
        dot = lanes.full(0.0)
        for j in range(0, width, WIDTH):
            dot += load(directions, k * width + j) * load(vector, j)
        weight = total(dot) * stretch[k]
        for j in range(0, width, WIDTH):
            accumulate(vector, j, load(directions, k * width + j) * weight)
