"""The Gaussian that matches a posterior's curvature at a point."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from latentzoo.core.density import Density
from latentzoo.numerics.whitening import Whitening

STEP = 1e-6
LANCZOS_STEPS = 160
MOST_DIRECTIONS = 80
# A flatter direction is a curved ridge, which a straight line soon leaves.
LEAST_CURVATURE = 0.1


class Averaged(Density):
    """A density's mean over a few displacements of theta.

    A latent path's mode and its mean are smoother than any draw, so only such an average has the posterior's own
    gradient and curvature in the parameters that govern the path.
    """

    def __init__(self, density: Density, displacements: np.ndarray) -> None:
        vars(self).update(vars(density))
        self._density, self._displacements = density, displacements
        self._steps = density.whitening.z(density.whitening.center + displacements)

    def whitened(self, whitening: Whitening) -> "Averaged":
        return Averaged(self._density.whitened(whitening), self._displacements)

    def __call__(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = zip(*(self._density(z + step) for step in self._steps))
        return float(np.mean(values)), np.mean(gradients, axis=0)


def gaussian_at(density: Density, theta: np.ndarray) -> tuple[Whitening, bool]:
    """The whitening, and whether the Hessian is positive definite. `density` must not be whitened."""
    blocks, definite = block_whitening(density, theta)
    if density.target.band is None:
        return blocks, definite
    curvatures, directions = _extreme_curvatures(density.whitened(blocks))
    return blocks.with_directions(directions, np.maximum(abs(curvatures), LEAST_CURVATURE) ** -0.5), bool(
        np.all(curvatures > 0)
    )


def block_whitening(density: Density, theta: np.ndarray) -> tuple[Whitening, bool]:
    """Dense for all parameters but a banded last one."""
    band = density.target.band and density.target.band(density.unflatten(theta))
    split = density.size - (0 if band is None else band.shape[1])
    leading = precision(lambda at: density(np.concatenate([at, theta[split:]]))[1][:split], theta[:split])
    covariance, definite = _invert(leading)
    whitening = Whitening.from_covariance(theta, covariance)
    return whitening if band is None else whitening.with_band(band), definite


def precision(gradient: Callable[[np.ndarray], np.ndarray], at: np.ndarray) -> np.ndarray:
    """Minus the Hessian, by differences of the gradient."""
    here = gradient(at)
    columns = np.array([here - gradient(at + step) for step in STEP * np.eye(len(at))]) / STEP
    return (columns + columns.T) / 2


def _invert(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    """The inverse, and whether the matrix is positive definite. If not, of its nearest usable relative."""
    try:
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(matrix), np.eye(len(matrix))), True
    except np.linalg.LinAlgError:
        curvatures, directions = np.linalg.eigh(matrix)
        return directions / np.maximum(abs(curvatures), 1.0) @ directions.T, False


def _extreme_curvatures(whitened: Density) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian's eigenpairs that lie far from 1, from its projection on a Krylov space."""
    steps, here = min(LANCZOS_STEPS, whitened.size), whitened(np.zeros(whitened.size))[1]
    basis, images = np.zeros((2, steps, whitened.size))
    vector = np.random.default_rng(0).standard_normal(whitened.size)
    for k in range(steps):
        for _ in range(2):
            vector = vector - basis[:k] @ vector @ basis[:k]
        basis[k] = vector / np.linalg.norm(vector)
        vector = images[k] = (here - whitened(1e-4 * basis[k])[1]) / 1e-4
    projected = basis @ images.T
    curvatures, mixtures = np.linalg.eigh((projected + projected.T) / 2)
    distance = abs(np.log(abs(curvatures) + 1e-12)) + 99 * (curvatures < 0)
    kept = np.argsort(-distance)[: min(np.sum(distance > 0.3), MOST_DIRECTIONS)]
    return curvatures[kept], mixtures[:, kept].T @ basis
