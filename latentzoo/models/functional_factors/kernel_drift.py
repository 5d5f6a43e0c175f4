"""The drifts of eight channels at a time, integrated out by a Kalman filter.

The filter's gains do not depend on the readings, so one pass turns the regressors and the readings into their
innovations. The regression's cross-products are then those of the innovations, weighted by their precisions.
"""

from typing import Any, NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined
from latentzoo.numerics import batched, lanes
from latentzoo.numerics.batched import BLOCK, add_block, at
from latentzoo.numerics.lanes import WIDTH, load, store
from latentzoo.numerics.special import LOG_2PI, exp, log

# So many rows of innovations stay in the fastest cache.
STRETCH = 16


class Filtered(NamedTuple):
    """By row, with a lane for each channel."""

    carried: np.ndarray
    """The share of the drift that carries over from the row before."""
    unknown: np.ndarray
    """The drift's variance, given the rows before."""
    weight: np.ndarray
    """The innovation's precision, and 0 in a missing cell."""
    innovations: np.ndarray
    """(rows, columns, lanes): of the regressors, then of the readings, padded to whole blocks."""


@inlined
def new_filtered(rows: int, regressors: int) -> Filtered:
    columns = (regressors + BLOCK) // BLOCK * BLOCK
    innovations = lanes.empty(rows * columns * WIDTH).reshape(rows, columns, WIDTH)
    return Filtered(lanes.empty(rows * WIDTH), lanes.empty(rows * WIDTH), lanes.empty(rows * WIDTH), innovations)


@inlined
def cross_products(
    f: Filtered, regressors: np.ndarray, values: np.ndarray, present: np.ndarray, gaps: np.ndarray, noise: tuple
) -> tuple[Any, np.ndarray]:
    """Minus half the log-determinant of 2 pi times the noise's covariance, and the lower triangle of the products.

    `noise` holds the white variance, the drift's variance and its timescale.
    """
    (rows, size), columns, (white, drift, timescale) = regressors.shape, f.innovations.shape[1], noise
    value, left = lanes.full(0.0), drift
    for t in range(0, rows * WIDTH, WIDTH):
        store(f.carried, t, exp(lanes.maximum(-gaps[t // WIDTH] / timescale, -60.0)))
    for t in range(0, rows * WIDTH, WIDTH):
        carried = load(f.carried, t)
        unknown = drift + carried * carried * (left - drift)
        weight = load(present, t) / (unknown + white)
        left = lanes.where_positive(weight, unknown * weight * white, unknown)
        store(f.unknown, t, unknown)
        store(f.weight, t, weight)
    for t in range(0, rows * WIDTH, WIDTH):
        value -= load(present, t) * (log(load(f.unknown, t) + white) + LOG_2PI) * 0.5

    gram, weighted = batched.zeros(columns, columns, WIDTH), batched.zeros(STRETCH, columns, WIDTH)
    means, stride = lanes.zeros(columns * WIDTH), columns * WIDTH
    for first in range(0, rows, STRETCH):
        count = min(STRETCH, rows - first)
        for t in range(first, first + count):
            carried, weight = load(f.carried, t * WIDTH), load(f.weight, t * WIDTH)
            gain = load(f.unknown, t * WIDTH) * weight
            for a in range(columns):
                mean = load(means, a * WIDTH) * carried
                new = (lanes.full(regressors[t, a]) if a < size else load(values, t * WIDTH)) - mean
                store(means, a * WIDTH, mean + gain * new)
                store(f.innovations, t * stride + a * WIDTH, new)
                store(weighted, (t - first) * stride + a * WIDTH, new * weight)
        for a in range(0, columns, BLOCK):
            for b in range(0, a + 1, BLOCK):
                block = at(gram, a, b)
                add_block(
                    gram, block, weighted, a * WIDTH, WIDTH, stride, f.innovations, first * stride + b * WIDTH, count
                )
    return value, gram


@inlined
def gradient(
    f: Filtered,
    regressors: np.ndarray,
    values: np.ndarray,
    gaps: np.ndarray,
    noise: tuple,
    moment: np.ndarray,
    d_regressors: np.ndarray,
) -> tuple[Any, Any, Any]:
    """In each of `noise`, where -moment / 2 is the gradient in the cross-products. `d_regressors` gains its own."""
    (rows, size), columns, (_, drift, timescale) = regressors.shape, f.innovations.shape[1], noise
    d_white = d_drift = d_timescale = d_left = lanes.full(0.0)
    d_means, stride, pulls = lanes.zeros(columns * WIDTH), columns * WIDTH, batched.zeros(BLOCK, columns, WIDTH)
    for first in range(rows - BLOCK, -1, -BLOCK):
        for place in range(0, BLOCK * stride, WIDTH):
            store(pulls, place, 0.0)
        for a in range(0, stride, BLOCK * WIDTH):
            add_block(pulls, a, f.innovations, first * stride, stride, WIDTH, moment, a, size + 1)
        for t in range(first + BLOCK - 1, first - 1, -1):
            carried, weight, unknown = load(f.carried, t * WIDTH), load(f.weight, t * WIDTH), load(f.unknown, t * WIDTH)
            gain, d_gain, square, d_log_carried = unknown * weight, -d_left * unknown, lanes.full(0.0), lanes.full(0.0)
            for a in range(size + 1):
                new, pull = load(f.innovations, t * stride + a * WIDTH), load(pulls, (t - first) * stride + a * WIDTH)
                d_after = load(d_means, a * WIDTH)
                d_new = gain * d_after - weight * pull
                square, d_gain = square + new * pull, d_gain + d_after * new
                column = lanes.full(regressors[t, a]) if a < size else load(values, t * WIDTH)
                d_log_carried += (d_after - d_new) * (column - new)
                store(d_means, a * WIDTH, (d_after - d_new) * carried)
                d_regressors[t, a] += lanes.total(d_new)
            d_total = ((square * 0.5 - d_gain * unknown) * weight - 0.5) * weight
            d_unknown = d_left * (1.0 - gain) + d_gain * weight + d_total
            d_white, d_drift = d_white + d_total, d_drift + d_unknown * (1.0 - carried * carried)
            d_log_carried += d_unknown * (unknown - drift) * 2.0
            d_timescale += lanes.where_positive(carried - 1e-25, d_log_carried * gaps[t], 0.0)
            d_left = d_unknown * carried * carried
    return d_white, d_drift, d_timescale / (timescale * timescale)
