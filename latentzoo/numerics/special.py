"""Special functions on lanes, to about 1e-13 relative error."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from latentzoo.compiler.jit import inlined
from latentzoo.numerics import lanes

LOG_2 = math.log(2)
LOG_2PI = math.log(2 * math.pi)


def _mills(u: np.ndarray) -> np.ndarray:
    """Phi(-z) / phi(z) / t, smooth in u = 2t - 1 where t = 5 / (5 + z)."""
    t = (u + 1) / 2
    return math.sqrt(math.pi / 2) * erfcx((5 / t - 5) / math.sqrt(2)) / t


def _series(function: Any, degree: int, low: float, high: float) -> np.ndarray:
    """Coefficients of a near-minimax polynomial, highest power first."""
    return Chebyshev.interpolate(function, degree, (low, high)).convert(kind=Polynomial).coef[::-1].copy()


_EXP = _series(np.exp, 10, -LOG_2 / 2, LOG_2 / 2)
_MILLS = _series(_mills, 18, -1, 1)
_ATANH = 2 / np.arange(19.0, 0, -2)


@inlined
def exp(x: Any) -> Any:
    """Saturates at exp(-700) and exp(700)."""
    x = lanes.minimum(lanes.maximum(x, -700.0), 700.0)
    whole = lanes.nearest(x * (1 / LOG_2))
    rest = x - whole * LOG_2
    value = lanes.full(_EXP[0])
    for k in range(1, 11):
        value = value * rest + _EXP[k]
    return value * lanes.power_of_two(whole)


@inlined
def log(x: Any) -> Any:
    """For x between 1e-300 and 1e300."""
    whole = lanes.exponent(x * math.sqrt(2))
    mantissa = x * lanes.power_of_two(-whole)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    value = lanes.full(_ATANH[0])
    for k in range(1, 10):
        value = value * (ratio * ratio) + _ATANH[k]
    return value * ratio + whole * LOG_2


@inlined
def normal_tail(z: Any) -> tuple[Any, Any]:
    """The smaller tail Phi(-|z|), and the density phi(z)."""
    density = exp(-0.5 * z * z - 0.5 * LOG_2PI)
    t = 5.0 / (5.0 + abs(z))
    u = 2.0 * t - 1.0
    value = lanes.full(_MILLS[0])
    for k in range(1, 19):
        value = value * u + _MILLS[k]
    return value * t * density, density


@inlined
def normal_between(low: Any, low_tail: Any, high: Any, high_tail: Any) -> Any:
    """Phi(high) - Phi(low) from the two smaller tails, without cancellation. At least 1e-290."""
    below = lanes.where_positive(high, 1.0 - high_tail - low_tail, high_tail - low_tail)
    return lanes.maximum(lanes.where_positive(low, low_tail - high_tail, below), 1e-290)
