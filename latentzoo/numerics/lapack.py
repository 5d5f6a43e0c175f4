"""SciPy's Cholesky routines for kernels. They are called by symbol, which Numba can cache."""

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from latentzoo.compiler.jit import inlined
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store

# Up to this size LAPACK's inverse spends most of its time on overhead.
SMALL = 300


def _routine(name: str) -> types.ExternalFunction:
    llvmlite.binding.add_symbol(f"latentzoo_{name}", get_cython_function_address("scipy.linalg.cython_lapack", name))
    return types.ExternalFunction(f"latentzoo_{name}", types.void(*[types.uintp] * 5))


_potrf, _potri = _routine("dpotrf"), _routine("dpotri")


@inlined
def _arguments(matrix: np.ndarray) -> np.ndarray:
    """The triangle (Fortran's lower is our upper), the size, and room for the status."""
    arguments = np.zeros(3, np.int32)
    arguments[0], arguments[1] = ord("L"), len(matrix)
    return arguments


@inlined
def cholesky(matrix: np.ndarray) -> float:
    """Replace the upper triangle by R, where R'R is the matrix. Returns its log-determinant, or NaN."""
    arguments = _arguments(matrix)
    start = np.int64(arguments.ctypes.data)
    _potrf(start, start + 4, matrix.ctypes.data, start + 4, start + 8)
    value = np.nan if arguments[2] else 0.0
    for i in range(len(matrix)):
        value += 2 * np.log(matrix[i, i])
    return value


@inlined
def inverse(factor: np.ndarray) -> np.ndarray:
    """The inverse of R'R, in the first columns of a padded array. R may be overwritten."""
    size, width = len(factor), lanes.padded(len(factor)) + 3 * WIDTH
    result = lanes.zeros(size * width).reshape(size, width)
    is_large = size > SMALL
    if is_large:
        arguments = _arguments(factor)
        start = np.int64(arguments.ctypes.data)
        _potri(start, start + 4, factor.ctypes.data, start + 4, start + 8)
        is_large = arguments[2] == 0
    for i in range(size - 1, -1, -1):
        if is_large:
            for k in range(i, size):
                result[i, k] = result[k, i] = factor[i, k]
            continue
        # Takahashi's recurrence: each row of the inverse is a combination of the rows below it.
        scale = -1 / factor[i, i]
        for j in range((i + 1) // WIDTH * WIDTH, size, 4 * WIDTH):
            a = b = c = d = lanes.full(0.0)
            for k in range(i + 1, size):
                weight, at = factor[np.uint64(i), np.uint64(k)], k * width + j
                a, b = a + load(result, at) * weight, b + load(result, at + WIDTH) * weight
                c, d = c + load(result, at + 2 * WIDTH) * weight, d + load(result, at + 3 * WIDTH) * weight
            for step, part in enumerate((a, b, c, d)):
                store(result, i * width + j + step * WIDTH, part * scale)
        own = scale
        for k in range(i + 1, size):
            result[k, i] = result[i, k]
            own += factor[i, k] * result[i, k]
        result[i, i] = own * scale
    return result


@inlined
def solve_lower(factor: np.ndarray, vector: np.ndarray) -> None:
    """vector <- R'^-1 vector"""
    for i in range(len(vector)):
        entry = vector[i] = vector[i] / factor[i, i]
        for j in range(np.uint64(i + 1), np.uint64(len(vector))):
            vector[j] -= factor[i, j] * entry


@inlined
def solve_upper(factor: np.ndarray, vector: np.ndarray) -> None:
    """vector <- R^-1 vector"""
    for i in range(len(vector) - 1, -1, -1):
        entry = vector[i]
        for j in range(np.uint64(i + 1), np.uint64(len(vector))):
            entry -= factor[i, j] * vector[j]
        vector[i] = entry / factor[i, i]


@inlined
def transpose(matrix: np.ndarray) -> np.ndarray:
    result = np.empty((matrix.shape[1], matrix.shape[0]))
    for i in range(len(result)):
        for j in range(len(matrix)):
            result[i, j] = matrix[j, i]
    return result


@inlined
def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """out += left @ right, for whole lanes of rows and columns. At these sizes BLAS takes twice as long."""
    width = right.shape[1]
    for i in range(0, len(left), WIDTH):
        x = left[i : i + WIDTH]
        for j in range(0, width, WIDTH):
            a = b = c = d = e = f = g = h = lanes.full(0.0)
            for k in range(len(right)):
                row = load(right, k * width + j)
                a, b, c, d = a + row * x[0, k], b + row * x[1, k], c + row * x[2, k], d + row * x[3, k]
                e, f, g, h = e + row * x[4, k], f + row * x[5, k], g + row * x[6, k], h + row * x[7, k]
            for step, part in enumerate((a, b, c, d, e, f, g, h)):
                accumulate(out, (i + step) * width + j, part)
