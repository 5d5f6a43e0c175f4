"""Correlation matrices from unconstrained numbers, with the LKJ prior.

Row i of the Cholesky factor is (z, 1) / |(z, 1)| for i free numbers z. LKJ's density in z is then
|(z, 1)|^-(size + 2 eta - 1), Jacobian included.
"""

from collections.abc import Sequence

import numpy as np

from latentzoo.kernels import inlined


def correlation_factor(free: np.ndarray, size: int) -> np.ndarray:
    """The Cholesky factor, for any leading axes."""
    rows = np.broadcast_to(np.eye(size), (*free.shape[:-1], size, size)).copy()
    rows[(..., *np.tril_indices(size, -1))] = free
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def free_numbers(correlation: np.ndarray) -> np.ndarray:
    factor = np.linalg.cholesky(correlation)
    return (factor / np.diagonal(factor, axis1=-2, axis2=-1)[..., None])[..., *np.tril_indices(factor.shape[-1], -1)]


def draw_free_numbers(size: int, eta: float, rng: np.random.Generator) -> np.ndarray:
    """Each row's density is a multivariate Student's."""
    rows = [rng.standard_normal(i) / np.sqrt(rng.chisquare(size + 2 * eta - 1 - i)) for i in range(size)]
    return np.concatenate([np.zeros(0), *rows])


def lkj_log_prior(sizes: Sequence[int], eta: float, free: np.ndarray) -> np.ndarray:
    """Up to a constant, for correlation matrices of the given sizes whose free numbers lie end to end."""
    blocks = np.split(free, np.cumsum([size * (size - 1) // 2 for size in sizes])[:-1], axis=-1)
    diagonals = (np.diagonal(correlation_factor(*each), axis1=-2, axis2=-1) for each in zip(blocks, sizes))
    return 2 * (eta - 1) * np.log(np.concatenate(list(diagonals), axis=-1)).sum(axis=-1)


@inlined
def lkj_factor(free: np.ndarray, size: int, eta: float) -> tuple[np.ndarray, float]:
    """The Cholesky factor, and the log prior up to a constant. With no free numbers, the identity."""
    factor, value = np.zeros((size, size)), 0.0
    for i in range(size):
        count, start, square = i if len(free) else 0, i * (i - 1) // 2, 1.0
        for j in range(count):
            square += free[start + j] * free[start + j]
        factor[i, i] = 1 / np.sqrt(square)
        for j in range(count):
            factor[i, j] = free[start + j] * factor[i, i]
        value += (size + 2 * eta - 1) * np.log(factor[i, i])
    return factor, value


@inlined
def lkj_gradient(factor: np.ndarray, d_factor: np.ndarray, count: int, eta: float) -> np.ndarray:
    """The gradient in the `count` free numbers, the prior's included."""
    d_free, size = np.zeros(count), len(factor)
    for i in range(size if count else 0):
        along = size + 2 * eta - 1
        for j in range(i + 1):
            along += d_factor[i, j] * factor[i, j]
        for j in range(i):
            d_free[i * (i - 1) // 2 + j] = (d_factor[i, j] - along * factor[i, j]) * factor[i, i]
    return d_free
