"""Many small matrices at once. The batch is the last axis, padded to a whole number of lanes."""

from typing import Any

import numpy as np

from latentzoo.compiler.jit import inlined
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store
from latentzoo.numerics.special import log

BLOCK = 4


@inlined
def zeros(rows: int, columns: int, batch: int) -> np.ndarray:
    return lanes.zeros(rows * columns * batch).reshape(rows, columns, batch)


@inlined
def at(matrices: np.ndarray, row: int, column: int) -> int:
    """The flat position of an entry's first lane."""
    return (row * matrices.shape[1] + column) * matrices.shape[2]


@inlined
def invert(matrices: np.ndarray, log_determinant: np.ndarray) -> None:
    """Invert positive definite matrices in place, reading the lower triangle, and add up log-determinants."""
    size = matrices.shape[0]
    for g in range(0, matrices.shape[2], WIDTH):
        # Sweeping every pivot leaves minus the inverse. The row of the pivot is kept whole meanwhile.
        for k in range(size):
            pivot = load(matrices, at(matrices, k, k) + g)
            accumulate(log_determinant, g, lanes.where_positive(pivot, log(pivot), np.nan))
            inverse, own = 1.0 / pivot, at(matrices, k, 0) + g
            for i in range(k + 1, size):
                store(matrices, at(matrices, k, i) + g, load(matrices, at(matrices, i, k) + g))
            for i in range(size):
                if i != k:
                    ratio, row = load(matrices, own + i * matrices.shape[2]) * inverse, at(matrices, i, 0) + g
                    for step in range(0, (i + 1) * matrices.shape[2], matrices.shape[2]):
                        accumulate(matrices, row + step, -ratio * load(matrices, own + step))
            for i in range(size):
                scaled = load(matrices, own + i * matrices.shape[2]) * inverse
                store(matrices, at(matrices, max(i, k), min(i, k)) + g, scaled)
            store(matrices, at(matrices, k, k) + g, -inverse)
        for i in range(size):
            for j in range(i + 1):
                entry = -load(matrices, at(matrices, i, j) + g)
                store(matrices, at(matrices, i, j) + g, entry)
                store(matrices, at(matrices, j, i) + g, entry)


@inlined
def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    result = zeros(left.shape[0], right.shape[1], left.shape[2])
    for i in range(left.shape[0]):
        for j in range(right.shape[1]):
            for g in range(0, left.shape[2], WIDTH):
                entry = lanes.full(0.0)
                for k in range(left.shape[1]):
                    entry += load(left, at(left, i, k) + g) * load(right, at(right, k, j) + g)
                store(result, at(result, i, j) + g, entry)
    return result


@inlined
def _add_row(sums: tuple, x: Any, row: tuple) -> tuple:
    return sums[0] + x * row[0], sums[1] + x * row[1], sums[2] + x * row[2], sums[3] + x * row[3]


@inlined
def _row(array: np.ndarray, start: int) -> tuple:
    return (
        load(array, start),
        load(array, start + WIDTH),
        load(array, start + 2 * WIDTH),
        load(array, start + 3 * WIDTH),
    )


@inlined
def add_block(
    out: np.ndarray,
    to: int,
    left: np.ndarray,
    start: int,
    down: int,
    along: int,
    right: np.ndarray,
    offset: int,
    count: int,
) -> None:
    """Add a 4 x 4 block of a product, for a batch of one lane. The whole block stays in registers.

    `to`, `start` and `offset` are the flat positions where the parts begin, and `down` and `along` are the strides of
    the left one. `out` and `right` have rows of one length.
    """
    stride = out.shape[1] * WIDTH
    a, b, c, d = _row(out, to), _row(out, to + stride), _row(out, to + 2 * stride), _row(out, to + 3 * stride)
    for k in range(count):
        row, place = _row(right, offset + k * stride), start + k * along
        a, b = _add_row(a, load(left, place), row), _add_row(b, load(left, place + down), row)
        c, d = _add_row(c, load(left, place + 2 * down), row), _add_row(d, load(left, place + 3 * down), row)
    for i, sums in enumerate((a, b, c, d)):
        for j, entry in enumerate(sums):
            store(out, to + i * stride + j * WIDTH, entry)
