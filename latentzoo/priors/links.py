"""A Gaussian process prior for a link function, in a Hilbert-space basis on a fixed box.

A link is a constant and a linear trend, each with a standard normal weight, plus a squared-exponential
process that is expanded in products of sines (Solin and Sarkka 2020). Along each input, order 0 is the
constant, order 1 the input itself, and order 1 + a the a-th sine.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from operator import mul
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Basis:
    inputs: int
    boundary: float
    frequency: float
    """The highest that is kept."""

    @cached_property
    def orders(self) -> np.ndarray:
        """Shape (functions, inputs)."""
        most = self.frequency * 2 * self.boundary / np.pi
        sines = [each for each in product(range(1, int(most) + 1), repeat=self.inputs) if np.hypot.reduce(each) <= most]
        return np.vstack([np.eye(self.inputs + 1, self.inputs, -1), np.reshape(sines, (-1, self.inputs)) + 1]).astype(
            np.int64
        )

    @cached_property
    def squared_frequency(self) -> np.ndarray:
        """0 for the constant and the trend."""
        return np.sum((np.maximum(self.orders - 1, 0) * np.pi / (2 * self.boundary)) ** 2, axis=1)

    def values(self, inputs: list[Any], derivative: int | None = None, join: Any = np.concatenate) -> Any:
        """Shape (rows, functions), or its derivative in one input. For arrays and tensors."""
        rates, factors = np.arange(1, self.orders.max()) * np.pi / (2 * self.boundary), []
        for d, x in enumerate(inputs):
            # Beyond the boundary the sines would mirror the link, so there only the line goes on.
            x, angle = x[:, None], (x[:, None].clip(-self.boundary, self.boundary) + self.boundary) * rates
            table = (
                [0 * x, 0 * x + 1, rates * np.cos(angle) * (abs(x) < self.boundary)]
                if d == derivative
                else [0 * x + 1, x, np.sin(angle)]
            )
            factors.append(join(table, axis=1)[:, self.orders[:, d]])
        return reduce(mul, factors)

    def prior_sd(self, amplitude: Any, lengthscale: Any) -> Any:
        """Of the weights: shape (..., channels, functions), from those over the channels."""
        amplitude, lengthscale, is_sine = amplitude[..., None], lengthscale[..., None], self.squared_frequency > 0
        volume = (np.sqrt(2 * np.pi) * lengthscale / self.boundary) ** (self.inputs / 2)
        return is_sine * amplitude * volume * np.exp(-(lengthscale**2) * self.squared_frequency / 4) + 1.0 * ~is_sine
