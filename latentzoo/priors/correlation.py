"""Correlation matrices from unconstrained numbers, with the LKJ prior.

Row i of the Cholesky factor is (z, 1) / |(z, 1)| for i free numbers z. LKJ's density in z is then
|(z, 1)|^-(size + 2 eta - 1), Jacobian included. Several matrices make the blocks of one, and their numbers lie end
to end.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from latentzoo.numerics.placing import placed


def correlation_factor(free: Any, *sizes: int) -> Any:
    """The Cholesky factor, for any leading axes, and for traced arrays and tensors."""
    rows = np.eye(sum(sizes)) + placed(free, free_cells(sizes))
    return rows / (rows * rows).sum(axis=-1, keepdims=True) ** 0.5


def free_numbers(correlation: np.ndarray) -> np.ndarray:
    return from_factor(np.linalg.cholesky(correlation), correlation.shape[-1])


def from_factor(factor: Any, size: int) -> Any:
    rows, columns = np.tril_indices(size, -1)
    return factor[..., rows, columns] / factor[..., rows, rows]


def log_determinants(free: Any, sizes: Sequence[int]) -> Any:
    """Each row's part in the log-determinant of the correlations."""
    return -np.log(1 + (placed(free, free_cells(sizes)) ** 2).sum(axis=-1))


def lkj_log_density(free: Any, sizes: Sequence[int], eta: float) -> Any:
    return log_determinants(free, sizes) @ ((np.repeat(sizes, sizes) + 2 * eta - 1) / 2)


def draw_free_numbers(sizes: Sequence[int], eta: float, rng: np.random.Generator) -> np.ndarray:
    """Each row's density is a multivariate Student's."""
    rows = [
        rng.standard_normal(i) / np.sqrt(rng.chisquare(size + 2 * eta - 1 - i)) for size in sizes for i in range(size)
    ]
    return np.concatenate([np.zeros(0), *rows])


def free_cells(sizes: Sequence[int]) -> np.ndarray:
    return block_diag(*(np.tri(size, k=-1) for size in sizes)) > 0
