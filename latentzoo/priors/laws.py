"""Noise laws for simulations, each with mean 0 and variance 1."""

import math
from collections.abc import Callable

import numpy as np

from latentzoo.errors import unknown

# The first two moments, at a shape of 1.5.
_WEIBULL = math.gamma(1 + 1 / 1.5), math.gamma(1 + 2 / 1.5)

LAWS: dict[str, Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]] = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "exponential": lambda rng, shape: rng.exponential(1, shape) - 1,
    "gamma": lambda rng, shape: (rng.gamma(2, 1, shape) - 2) / np.sqrt(2),
    "weibull": lambda rng, shape: (rng.weibull(1.5, shape) - _WEIBULL[0]) / np.sqrt(_WEIBULL[1] - _WEIBULL[0] ** 2),
    "t": lambda rng, shape: rng.standard_t(5, shape) * np.sqrt(3 / 5),
    "laplace": lambda rng, shape: rng.laplace(0, np.sqrt(1 / 2), shape),
    "uniform": lambda rng, shape: rng.uniform(-np.sqrt(3), np.sqrt(3), shape),
}


def standard_draws(law: str, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if law not in LAWS:
        raise unknown("law", law, LAWS)
    return LAWS[law](rng, shape)
