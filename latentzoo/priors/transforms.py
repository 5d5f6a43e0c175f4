"""Maps from the real numbers that the sampler moves to a parameter's values. The nearer to normal those are, the
faster.

Each takes arrays, traced or not.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Transform(NamedTuple):
    constrain: Callable[[Any], Any]
    unconstrain: Callable[[np.ndarray], np.ndarray]
    log_jacobian: Callable[[Any], Any]
    """Beyond that of the logarithm, for a positive parameter."""


def _log_small(free: Any) -> Any:
    return np.log(0.25) + free - ((free * free + 1) ** 0.5 - free) ** 2 / 4


def _slope_small(free: Any) -> Any:
    root = (free * free + 1) ** 0.5
    return 1 + (root - free) ** 2 / (2 * root)


def _free_small(values: np.ndarray) -> np.ndarray:
    free = np.zeros(np.shape(values))
    for _ in range(20):
        free = free - (_log_small(free) - np.log(values)) / _slope_small(free)
    return free


IDENTITY = Transform(lambda free: free, lambda values: values, lambda free: 0 * free)
LOG = Transform(np.exp, np.log, lambda free: 0 * free)
HEAVY_TAILED = Transform(
    lambda free: (np.exp(free) - np.exp(-free)) / 2, np.arcsinh, lambda free: np.log(np.exp(free) + np.exp(-free))
)
# An sd on the standardised scale that may well be zero. Its logarithm would have a long left tail.
SMALL_SD = Transform(lambda free: np.exp(_log_small(free)), _free_small, lambda free: np.log(_slope_small(free)))
