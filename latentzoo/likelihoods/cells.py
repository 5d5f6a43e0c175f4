"""The compiled density of a response, for eight cells at a time.

A cell says that its propensity lies between two bounds. They are equal for a normal cell, and far apart for a missing
one, which is NaN.
"""

from typing import Any, NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined
from latentzoo.likelihoods.responses import Responses
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH, accumulate, where_positive
from latentzoo.numerics.special import LOG_2PI, log, normal_between, normal_tail

FAR = 1e4
NORMAL, BINARY, ORDINAL, CENSORED = range(4)


def kinds(responses: Responses) -> np.ndarray:
    numbers = {"normal": NORMAL, "binary": BINARY, "ordinal": ORDINAL, "censored": CENSORED}
    return np.array([numbers[column.family] for column in responses.columns])


class Terms(NamedTuple):
    """A cell's log-likelihood, and its derivatives."""

    value: Any
    d_mean: Any
    d_variance: Any
    d_low: Any
    d_high: Any


@inlined
def bounds(cell: Any, cuts: np.ndarray, first: int, end: int) -> tuple[Any, Any]:
    """The column's cuts run from `first` to `end`. A normal one has none."""
    low, high = lanes.full(-FAR), lanes.full(FAR)
    if first == end:
        return where_positive(abs(cell) + 1.0, cell, low), where_positive(abs(cell) + 1.0, cell, high)
    for k in range(end - first):
        low = where_positive(cell - k, cuts[first + k], low)
        high = where_positive(end - first - k - cell, cuts[end - 1 - k], high)
    return low, high


@inlined
def censored(low: Any, high: Any, side: Any) -> tuple[Any, Any]:
    return where_positive(-side, -FAR, low), where_positive(side, FAR, high)


@inlined
def add_to_cuts(cell: Any, d_low: Any, d_high: Any, d_cuts: np.ndarray, first: int, end: int) -> None:
    """`d_cuts` has a lane for each cut."""
    for k in range(end - first):
        own = where_positive(0.5 - abs(cell - k), d_high, where_positive(0.5 - abs(cell - (k + 1)), d_low, 0.0))
        accumulate(d_cuts, (first + k) * WIDTH, own)


@inlined
def below(z: Any) -> tuple[Any, Any]:
    """The standard normal's probability below z, and its density there."""
    tail, density = normal_tail(z)
    return where_positive(z, 1.0 - tail, lanes.maximum(tail, 1e-290)), density


@inlined
def between(low: Any, high: Any, kind: int) -> tuple[Any, Any, Any]:
    """The standard normal's probability between the bounds, and its density at each."""
    if kind == ORDINAL:
        (low_tail, low_density), (high_tail, high_density) = normal_tail(low), normal_tail(high)
        return normal_between(low, low_tail, high, high_tail), low_density, high_density
    # Only the nearer bound is finite.
    probability, density = below(where_positive(low + high, -low, high))
    return probability, where_positive(low + high, density, 0.0), where_positive(low + high, 0.0, density)


@inlined
def terms(low: Any, high: Any, inverse_sd: Any, kind: int) -> Terms:
    """`low` and `high` are less the propensity's mean."""
    low, high = low * inverse_sd, high * inverse_sd
    value = d_mean = d_variance = d_low = d_high = lanes.full(0.0)
    if kind != NORMAL:
        probability, low_density, high_density = between(low, high, kind)
        scale = inverse_sd / probability
        d_low, d_high = -low_density * scale, high_density * scale
        value, d_mean, d_variance = log(probability), -d_low - d_high, (d_low * low + d_high * high) * inverse_sd * -0.5
    if kind in (NORMAL, CENSORED):
        value = where_positive(high - low, value, log(lanes.full(inverse_sd)) - (low * low + LOG_2PI) * 0.5)
        d_mean = where_positive(high - low, d_mean, low * inverse_sd)
        d_variance = where_positive(high - low, d_variance, (low * low - 1.0) * inverse_sd * inverse_sd * 0.5)
    return Terms(value, d_mean, d_variance, d_low, d_high)
