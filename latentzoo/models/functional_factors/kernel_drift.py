"""One channel's drift integrated out, in time that is linear in the rows. `priors/drift.py` has the notation.

The noise's precision is W - W M^-1 W, and M = L D L' with a unit bidiagonal L.
"""

import math
from typing import NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH, load, store
from latentzoo.numerics.special import LOG_2PI, exp, log


class Smoother(NamedTuple):
    """By row, padded."""

    weight: np.ndarray
    """W"""
    carried: np.ndarray
    innovation: np.ndarray
    """The share of the drift that carries over from the row before, and the precision of what is new."""
    below: np.ndarray
    """L[t, t - 1]"""
    inverse_pivot: np.ndarray


@inlined
def new_smoother(width: int) -> Smoother:
    size = width + WIDTH
    return Smoother(lanes.zeros(size), lanes.zeros(size), lanes.zeros(size), lanes.zeros(size), lanes.zeros(size))


@inlined
def factorise(
    s: Smoother, present: np.ndarray, gaps: np.ndarray, variance: float, drift: float, timescale: float
) -> float:
    """Returns minus half the log-determinant of 2 pi times the noise's covariance. `drift` is a variance."""
    for t in range(0, len(gaps), WIDTH):
        carried = exp(lanes.maximum(load(gaps, t) / -timescale, -60.0))
        store(s.carried, t, carried)
        store(s.innovation, t, 1.0 / ((1.0 - carried * carried) * drift))
        store(s.weight, t, load(present, t) / variance)
    # The information from a row and those before it is kept apart from the next row's part in the pivot.
    information = 0.0
    for t in range(len(gaps)):
        before = s.inverse_pivot[t - 1] if t else 0.0
        s.below[t] = -s.carried[t] * s.innovation[t] * before
        information = s.weight[t] + s.innovation[t] * (information * before if t else 1.0)
        s.inverse_pivot[t] = 1 / (information + s.carried[t + 1] * s.carried[t + 1] * s.innovation[t + 1])
    value = lanes.full(0.0)
    for t in range(0, len(gaps), WIDTH):
        value += log(load(s.inverse_pivot, t) * load(s.innovation, t)) - load(present, t) * (
            math.log(variance) + LOG_2PI
        )
    return lanes.total(value) / 2


@inlined
def smooth(s: Smoother, values: np.ndarray, drift: np.ndarray, scores: np.ndarray) -> None:
    """For each column of `values` as residuals: the drift's mean, and the noise's precision times them."""
    rows, columns = values.shape
    for a in range(columns):
        drift[0, a] = values[0, a] * s.weight[0]
    for t in range(1, rows):
        for at in range(t * columns, (t + 1) * columns, WIDTH):
            store(drift, at, load(values, at) * s.weight[t] - load(drift, at - columns) * s.below[t])
    for t in range(rows - 1, -1, -1):
        after = columns * (t < rows - 1)
        for at in range(t * columns, (t + 1) * columns, WIDTH):
            mean = load(drift, at) * s.inverse_pivot[t] - load(drift, at + after) * s.below[t + 1]
            store(drift, at, mean)
            store(scores, at, (load(values, at) - mean) * s.weight[t])


@inlined
def noise_gradient(s: Smoother, gaps: np.ndarray, drift: tuple, scores: tuple) -> tuple[float, float, float]:
    """In the logarithms of the white variance and the drift's, and in minus the inverse of its timescale.

    Each pair holds what `smooth` gave for some columns X and for X S, where X S X' is the residuals' second moment.
    """
    rows, columns = drift[0].shape
    d_white = d_drift = d_timescale = later = 0.0
    for t in range(rows - 1, -1, -1):
        # The drift's posterior variance here, and its covariance with the row before and that row's variance.
        variance = s.inverse_pivot[t] + s.below[t + 1] * s.below[t + 1] * later
        cross, earlier = (
            -s.below[t] * variance,
            (s.inverse_pivot[t - 1] if t else 0.0) + s.below[t] * s.below[t] * variance,
        )
        carried, back, later = s.carried[t], columns * (t > 0), variance
        square = new = lagged = lanes.full(0.0)
        for at in range(t * columns, (t + 1) * columns, WIDTH):
            square += load(scores[0], at) * load(scores[1], at)
            step = load(drift[0], at) - load(drift[0], at - back) * carried
            new += step * (load(drift[1], at) - load(drift[1], at - back) * carried)
            lagged += step * load(drift[1], at - back)
        if s.weight[t] > 0:
            d_white += lanes.total(square) / s.weight[t] + variance * s.weight[t] - 1
        excess = (lanes.total(new) + variance - 2 * carried * cross + carried * carried * earlier) * s.innovation[t] - 1
        d_carried = (lanes.total(lagged) + cross - carried * earlier) * s.innovation[t]
        d_drift += excess
        d_timescale += (d_carried - excess * carried / (1 - carried * carried)) * carried * gaps[t]
    return d_white / 2, d_drift / 2, d_timescale
