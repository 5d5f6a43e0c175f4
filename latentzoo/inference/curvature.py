"""The Gaussian that matches a posterior's curvature at a point."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from latentzoo.core.density import Density
from latentzoo.numerics import marginals
from latentzoo.numerics.whitening import Whitening

STEP = 1e-6
MAPPED_DRAWS = 500
LEAST_FREEDOM = 0.15


class Averaged(Density):
    """A density's mean over a few displacements of theta.

    A latent path's mode and its mean are smoother than any draw, so only such an average has the posterior's own
    gradient and curvature in the parameters that govern the path.
    """

    def __init__(self, density: Density, displacements: np.ndarray) -> None:
        vars(self).update(vars(density))
        self._density, self._displacements = density, displacements
        self._steps = density.whitening.linear.z(density.whitening.center + displacements)

    @property
    def dense(self) -> int:
        return self._density.dense

    def whitened(self, whitening: Whitening) -> "Averaged":
        return Averaged(self._density.whitened(whitening), self._displacements)

    def __call__(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = zip(*(self._density(z + step) for step in self._steps))
        return float(np.mean(values)), np.mean(gradients, axis=0)


def gaussian_at(density: Density, theta: np.ndarray) -> tuple[Whitening, bool]:
    """The whitening of the dense coordinates, and whether their Hessian is positive definite.

    `density` may have marginal maps, but no other whitening.
    """
    split = density.dense
    leading = precision(lambda at: density(np.concatenate([at, theta[split:]]))[1][:split], theta[:split])
    try:
        covariance = scipy.linalg.cho_solve(scipy.linalg.cho_factor(leading), np.eye(split))
        return Whitening.from_covariance(theta, covariance), True
    except np.linalg.LinAlgError:
        curvatures, directions = np.linalg.eigh(leading)
        return Whitening.from_covariance(theta, directions / abs(curvatures).clip(1, 1e12) @ directions.T), False


def rewhitened(whitened: Density, theta: np.ndarray) -> Density:
    """To suit draws: by their own covariance if there are enough of them, or else by a curvature that they widen."""
    old, maps = whitened.whitening.linear, whitened.whitening.maps
    if len(theta) >= MAPPED_DRAWS and len(old.factor):
        # Maps that differ by chance would bend a narrow ridge.
        maps = marginals.fitted(theta[:, : len(old.factor)], old.freedom() > LEAST_FREEDOM)
    mapped = whitened.whitened(Whitening(np.zeros(whitened.size), maps=maps))
    draws = mapped.whitening.unmapped(theta)
    center, some = draws.mean(axis=0), draws[np.linspace(0, len(draws) - 1, 8).astype(int)]
    if whitened.target.paths:
        found = widened(gaussian_at(Averaged(mapped, some - center), center)[0], draws)
    elif len(draws) >= 30 * whitened.size:
        covariance = np.atleast_2d(np.cov(draws.T))
        found = Whitening.from_covariance(center, covariance + np.diag(1e-8 * np.diag(covariance) + 1e-16))
    else:
        found = (
            widened(old._replace(center=center), draws)
            if len(old.factor)
            else Whitening(center, scale=draws.std(axis=0) + 1e-9)
        )
    return whitened.whitened(found._replace(maps=maps))


def widened(whitening: Whitening, theta: np.ndarray) -> Whitening:
    """Along the directions in which the dense coordinates of the draws are wider than chance would make them.

    Each of the others takes the draws' own sd, as far as that differs from 1 by more than chance.
    """
    split = len(whitening.factor)
    z = whitening.z(theta)[:, :split]
    _, sds, directions = np.linalg.svd((z - z.mean(axis=0)) / np.sqrt(len(z)), full_matrices=False)
    stretch = np.maximum(sds / (1 + np.sqrt(split / len(z))), 1) - 1
    root = whitening.factor[:, :split] @ (np.eye(split) + directions.T * stretch @ directions)
    log_sd, chance = np.log(theta[:, split:].std(axis=0) + 1e-3), 2 / np.sqrt(len(z))
    scale = np.exp(log_sd - log_sd.clip(-chance, chance))
    return Whitening.from_covariance(whitening.center, root @ root.T)._replace(scale=scale)


def precision(gradient: Callable[[np.ndarray], np.ndarray], at: np.ndarray) -> np.ndarray:
    """Minus the Hessian, by differences of the gradient."""
    here = gradient(at)
    columns = np.array([here - gradient(at + step) for step in STEP * np.eye(len(at))]) / STEP
    return (columns + columns.T) / 2
