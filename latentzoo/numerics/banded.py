"""The Cholesky factor of a banded matrix, its solves and its derivative, for kernels.

Entry [i, d] holds that of row i and column i - d. The first rows, as many as the band is wide, are padding, and must
be those of the identity.
"""

import math

import numpy as np

from latentzoo.compiler.jit import inlined

_place = np.uint64


@inlined
def cholesky(band: np.ndarray) -> None:
    """In place. The diagonal is kept as its reciprocal."""
    rows, width = band.shape
    for i in range(width, rows):
        for d in range(width - 1, -1, -1):
            entry = band[_place(i), _place(d)]
            for e in range(d + 1, width):
                entry -= band[_place(i), _place(e)] * band[_place(i - d), _place(e - d)]
            band[_place(i), _place(d)] = entry * band[_place(i - d), 0] if d else 1 / math.sqrt(entry)


@inlined
def cholesky_gradient(root: np.ndarray, gradient: np.ndarray) -> None:
    """Turn a gradient in the factor into that in the matrix, in place."""
    rows, width = root.shape
    for i in range(rows - 1, width - 1, -1):
        for d in range(width):
            row, above = _place(i), _place(i - d)
            slope = gradient[row, _place(d)] * root[above, 0] * (1.0 if d else 0.5)
            if d:
                gradient[above, 0] -= slope * root[row, _place(d)]
            gradient[row, _place(d)] = slope
            for e in range(d + 1, width):
                gradient[row, _place(e)] -= slope * root[above, _place(e - d)]
                gradient[above, _place(e - d)] -= slope * root[row, _place(e)]


@inlined
def solve_lower(root: np.ndarray, vector: np.ndarray) -> None:
    """vector <- L^-1 vector"""
    rows, width = root.shape
    for i in range(width, rows):
        entry = vector[_place(i)]
        for d in range(width - 1, 0, -1):
            entry -= root[_place(i), _place(d)] * vector[_place(i - d)]
        vector[_place(i)] = entry * root[_place(i), 0]


@inlined
def solve_upper(root: np.ndarray, vector: np.ndarray) -> None:
    """vector <- L'^-1 vector"""
    rows, width = root.shape
    for i in range(rows - 1, width - 1, -1):
        entry = vector[_place(i)]
        for d in range(min(width, rows - i) - 1, 0, -1):
            entry -= root[_place(i + d), _place(d)] * vector[_place(i + d)]
        vector[_place(i)] = entry * root[_place(i), 0]
