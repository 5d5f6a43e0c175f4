"""Give a weighted or clustered pseudo-posterior the spread of the sandwich estimator."""

from collections.abc import Callable

import numpy as np

from latentzoo.inference.density import Density
from latentzoo.inference.mode import precision
from latentzoo.models.records import Survey


def adjust(density: Density, survey: Survey, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Stretch draws of shape (draws, parameters) from covariance V to V (J + P) V.

    J is the covariance of the clusters' scores. P, the prior's precision, keeps the spread of
    whatever the data say little about. J is itself an estimate, so the tails become Student's.
    """
    center = theta.mean(axis=0)
    root = _power(np.cov(theta.T) if len(theta) > 20 * density.size else _laplace(density, center), 0.5)

    def totals(at: np.ndarray) -> np.ndarray:
        return survey.cluster_totals(density.unflatten(at))

    scores = np.array([totals(center + step) - totals(center - step) for step in 1e-4 * np.eye(len(center))])
    scores = (scores - scores.mean(axis=1, keepdims=True)) / 2e-4
    clusters = scores.shape[1]
    prior = _power(precision(_prior_gradient(density), center), 1.0)
    meat = scores @ scores.T * clusters / (clusters - 1) + prior
    # V from the Hessian is free of Monte Carlo noise, which V (J + P) V would square.
    bread = np.linalg.solve(root, _laplace(density, center))
    stretch = root @ _power(bread @ meat @ bread.T, 0.5) @ np.linalg.inv(root)
    tails = np.sqrt((clusters - 1) / rng.chisquare(clusters - 1, (len(theta), 1)))
    return center + tails * (theta - center) @ stretch.T


def _laplace(density: Density, center: np.ndarray) -> np.ndarray:
    return _power(precision(lambda at: density(at)[1], center), -1.0, floor=0.1)


def _prior_gradient(density: Density) -> Callable[[np.ndarray], np.ndarray]:
    """The whole gradient less the likelihood's, which the chain rule takes to the unconstrained scale."""
    target = density.target

    def gradient(at: np.ndarray) -> np.ndarray:
        values = target.flat(density.unflatten(at))
        slopes = [
            {"real": 1.0, "positive": x, "unit": x * (1 - x)}[p.support] * own
            for p, x, own in zip(target.parameters, values, target.likelihood(values, target.data)[1])
        ]
        return density(at)[1] - np.concatenate(slopes)

    return gradient


def _power(matrix: np.ndarray, exponent: float, floor: float = 0.0) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, floor) ** exponent @ vectors.T
