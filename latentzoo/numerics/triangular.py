"""Factors of small matrices by arithmetic alone, which traced arrays allow."""

import numpy as np


def cholesky(matrix: np.ndarray) -> np.ndarray:
    root = 0 * matrix
    for j in range(len(matrix)):
        column = matrix[j:, j] - root[j:, :j] @ root[j, :j]
        root[j:, j] = column * column[0] ** -0.5
    return root


def inverse_diagonal(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix."""
    root, inverse = cholesky(matrix), 0 * matrix
    for j, unit in enumerate(np.eye(len(matrix))):
        inverse[j] = (unit - root[j, :j] @ inverse[:j]) / root[j, j]
    return (inverse * inverse).sum(axis=0)
