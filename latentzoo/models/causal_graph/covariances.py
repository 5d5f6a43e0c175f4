"""A path model's fit to the covariances, with errors that are robust to unequal variances.

Covariances are expressed as regressions: each column's slopes on those before it, and its log residual variance.
Those are nearly normal in small samples, and are linear in the weights of a graph without confounding.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from latentzoo.compiler.jit import kernel
from latentzoo.models.causal_graph.adjustment import Rows
from latentzoo.models.causal_graph.descent import RIDGE, random_start
from latentzoo.models.causal_graph.layout import PathModel
from latentzoo.models.causal_graph.paths import STEP
from latentzoo.numerics.least_squares import least_squares

STARTS = 12


class Regressions(NamedTuple):
    values: np.ndarray


class Sample(NamedTuple):
    regressions: np.ndarray
    whitener: np.ndarray
    """Their errors @ whitener are independent with variance 1."""


@kernel
def likelihood(at: Regressions, data: Sample) -> tuple[float, Regressions]:
    gap = data.regressions.copy()
    for m in range(len(gap)):
        gap[m] -= at.values[m]
    whitened = np.dot(gap, data.whitener)
    return -np.dot(whitened, whitened) / 2, Regressions(np.dot(data.whitener, whitened))


@dataclass(frozen=True)
class PathFit:
    data: Sample
    solutions: np.ndarray
    """(starts, parameters), best first."""
    variance: np.ndarray
    """Of the best."""
    misfit: float
    influence: np.ndarray
    """(rows, regressions): each row's part in the whitened error."""

    @property
    def freedom(self) -> int:
        return len(self.data.regressions) - self.solutions.shape[1]


def innovations(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unit lower triangular matrix that takes columns to their residuals on the earlier ones, and their variances.

    By elimination, which unlike Cholesky's routine takes complex and traced numbers.
    """
    size = covariance.shape[-1]
    both = np.concatenate([covariance, np.broadcast_to(np.eye(size), covariance.shape)], axis=-1)
    for k in range(size - 1):
        both[..., k + 1 :, :] -= both[..., k + 1 :, k, None] / both[..., k, k, None, None] * both[..., k, None, :]
    return both[..., size:], np.diagonal(both, axis1=-2, axis2=-1)


def regressions(covariance: np.ndarray, order: np.ndarray) -> np.ndarray:
    """All slopes, row by row, then the log variances."""
    to_residuals, variances = innovations(covariance[..., order[:, None], order])
    return np.concatenate([-to_residuals[..., *np.tril_indices(len(order), -1)], np.log(variances)], axis=-1)


def fit_paths(paths: PathModel, rows: Rows, rng: np.random.Generator) -> PathFit:
    """The estimate takes normal theory's weights, which makes it least squares wherever that applies. Weights estimated
    from fourth moments would be noisy, and would let a misfit in one equation into the others.
    """
    covariance = rows.values.T @ rows.values / len(rows.values)
    sample = regressions(covariance, paths.order)
    normal, influence = _sampling_error(rows.values[:, paths.order], rows.leverage, rows.survey.weights)
    whitener = np.linalg.inv(np.linalg.cholesky(normal)).T

    def residuals(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        point, eye = paths.point(at[:, None] + STEP * 1j * np.eye(paths.size)), np.eye(paths.size)
        implied = regressions(paths.covariances(point).seen, paths.order)
        # The logarithm of a negative variance has an imaginary part of pi. No such step may be taken.
        gaps = np.where(abs(implied.imag) > 1, 1e3, implied - sample) @ whitener
        ridge = RIDGE**0.5 * np.broadcast_to(eye, (len(at), *eye.shape))
        return np.hstack([gaps[:, 0].real, RIDGE**0.5 * at]), np.concatenate([gaps.imag / STEP, ridge], axis=-1)

    solutions = least_squares(residuals, np.array([_start(paths, covariance, rng) for _ in range(STARTS)]))[0]
    paths.point(solutions)["noise_sd_raw"][:] = abs(paths.point(solutions)["noise_sd_raw"])
    gap, slopes = (part[0, ..., : len(sample)] for part in residuals(solutions[:1]))

    # Without the covariance between what the parameters can absorb and the rest, the best weighting leaves the
    # estimate where it is, and gives it the sandwich's variance.
    influence, basis = influence @ whitener, np.linalg.qr(slopes.T)[0]
    summed = rows.by_cluster(influence)
    along = summed @ basis @ basis.T
    robust = along.T @ along + (summed - along).T @ (summed - along)
    shrinkage = min((len(sample) / len(summed)) ** 2 + 1e-3, 0.5)
    usual = np.diag(np.maximum(np.diag(robust), 1) if len(summed) < len(influence) else np.ones(len(sample)))
    again = np.linalg.inv(np.linalg.cholesky((1 - shrinkage) * robust + shrinkage * usual)).T
    gap, slopes = gap @ again, slopes @ again
    data = Sample(sample, whitener @ again)
    variance = np.linalg.inv(slopes @ slopes.T + RIDGE * np.eye(paths.size))
    return PathFit(data, solutions, variance, float(gap @ gap), influence @ again)


def _sampling_error(values: np.ndarray, leverage: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The regressions' covariance under normality, and how far leaving out each row would move them."""
    rows, size = values.shape
    covariance = values.T @ values / rows
    to_residuals, variances = innovations(covariance)
    residuals, blocks, influences = values @ to_residuals.T, [], []
    for i in range(1, size):
        inverse = np.linalg.inv(rows * covariance[:i, :i])
        per_residual = values[:, :i] @ inverse
        left = np.maximum(1 - leverage - np.sum(per_residual * values[:, :i], axis=1), 0.1)
        blocks.append(variances[i] * inverse)
        influences.append(per_residual * (residuals[:, i] / left)[:, None])
    normal = scipy.linalg.block_diag(*blocks, 2 / rows * np.eye(size))
    return normal, np.hstack([*influences, (residuals**2 / variances - weights[:, None]) / rows])


def _start(paths: PathModel, covariance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    layout, columns = paths.layout, len(covariance)
    weights, sd = random_start(layout.weights(np.ones(len(layout.edges))) > 0, covariance, rng)
    return np.concatenate(
        [weights[*layout.edges.T], np.zeros(len(paths.pairs)), sd[:columns], sd[columns + layout.errors]]
    )
