"""Give a weighted, clustered or approximate likelihood's posterior the spread of the sandwich estimator."""

from dataclasses import replace

import numpy as np

from latentzoo.core.density import Density
from latentzoo.core.records import Sandwich, points
from latentzoo.inference.curvature import precision
from latentzoo.numerics.whitening import Whitening

WIDEST = 2.0
# For the scores, in posterior sds.
STEP = 0.01


def adjust(
    density: Density, sandwich: Sandwich, gaussian: Whitening, theta: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Stretch draws by (J + P)^1/2, in the coordinates that make the Hessian the identity.

    J is the covariance of the clusters' scores. P, the prior's precision, keeps the spread of whatever
    the data say little about. J is itself an estimate, so the tails become Student's.
    """
    axes = gaussian.theta(np.eye(density.size)) - gaussian.center

    center = density.unflatten(gaussian.center)
    ahead, behind = (points(density.unflatten(gaussian.center + step * axes)) for step in (STEP, -STEP))
    totals = sandwich.cluster_totals
    scores = np.array([totals(one, center) - totals(other, center) for one, other in zip(ahead, behind)]) / (2 * STEP)
    scores -= scores.mean(axis=1, keepdims=True)
    clusters = scores.shape[1]
    priors = Density(
        replace(density.target, log_factor=sandwich.prior_factor or density.target.log_factor), likelihood=False
    )
    prior = _power(axes @ precision(lambda at: priors(at)[1], gaussian.center) @ axes.T, 1.0)
    stretch = _power(scores @ scores.T * clusters / (clusters - 1) + prior, 0.5)
    z = gaussian.z(theta)
    tails = np.sqrt((clusters - 1) / rng.chisquare(clusters - 1, (len(theta), 1)))
    near = _drawn_in(z - z.mean(axis=0))
    return gaussian.theta(z - near + tails * near @ stretch)


def _drawn_in(z: np.ndarray) -> np.ndarray:
    """Without their excess along any direction in which they are far wider than the Gaussian.

    There the chains follow a curved ridge or relabel the model, and a stretch in proportion would throw them off it.
    """
    variances, axes = np.linalg.eigh(z.T @ z / len(z))
    return z @ axes / np.sqrt(np.maximum(variances / WIDEST**2, 1)) @ axes.T


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 0) ** exponent @ vectors.T
