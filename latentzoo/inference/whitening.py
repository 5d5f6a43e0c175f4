"""The change of variables theta = center + L z, under which the posterior is nearly a standard normal."""

from typing import NamedTuple, Self

import numpy as np
import scipy.linalg

from latentzoo.kernels import inlined, lanes


class Whitening(NamedTuple):
    """`factor` is lower triangular with padded rows, or empty for the identity."""

    center: np.ndarray
    factor: np.ndarray

    @classmethod
    def shift(cls, center: np.ndarray) -> Self:
        return cls(center, np.zeros((0, 0)))

    @classmethod
    def from_covariance(cls, center: np.ndarray, covariance: np.ndarray) -> Self:
        factor = np.zeros((len(center), lanes.padded(len(center))))
        factor[:, : len(center)] = scipy.linalg.cholesky(covariance, lower=True)
        return cls(center, factor)

    def theta(self, z: np.ndarray) -> np.ndarray:
        """For many z at once, along the last axis."""
        return self.center + (z @ self.factor[:, : len(self.center)].T if len(self.factor) else z)

    def z(self, theta: np.ndarray) -> np.ndarray:
        if not len(self.factor):
            return theta - self.center
        factor = self.factor[:, : len(self.center)]
        return scipy.linalg.solve_triangular(factor, (theta - self.center).T, lower=True).T

    def log_volume(self) -> float:
        return float(np.log(np.diagonal(self.factor)).sum())


@inlined
def forward(whitening: Whitening, z: np.ndarray) -> np.ndarray:
    """theta, padded."""
    center, factor = whitening
    theta = np.zeros(lanes.padded(len(z)))
    for i in range(len(z)):
        theta[i] = z[i]
    # From the last row up, so that the rows still to come find their z untouched.
    for i in range(len(factor) - 1, -1, -1):
        dot = lanes.full(0.0)
        for j in range(0, i + 1, lanes.WIDTH):
            dot += lanes.load(factor, i * factor.shape[1] + j) * lanes.load(theta, j)
        theta[i] = lanes.total(dot)
    for i in range(len(z)):
        theta[i] += center[i]
    return theta


@inlined
def backward(whitening: Whitening, gradient: np.ndarray) -> None:
    """Turn a padded gradient in theta into the gradient in z, in place."""
    factor = whitening.factor
    for i in range(len(factor)):
        weight = gradient[i]
        gradient[i] = 0.0
        for j in range(0, i + 1, lanes.WIDTH):
            lanes.accumulate(gradient, j, lanes.load(factor, i * factor.shape[1] + j) * weight)
