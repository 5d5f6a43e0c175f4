"""A non-Gaussian source with mean 0 and variance 1: a mixture of a few normals.

Its parameters are the components' log odds, the gaps between them in units of their sds, and perhaps a tilt: the log of
the ratio of each sd to the one before it. With a tilt, three components have a sharp edge and a long tail.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from latentzoo.priors.parameters import Parameter
from latentzoo.priors.prior import Prior

SOURCE_PRIORS = {"source_odds": Prior("Normal", sigma=2), "source_gap": Prior("Gamma", alpha=8, beta=3)}
NO_TILT = np.zeros(1)


class Law(NamedTuple):
    """Each of shape (..., sources, components)."""

    weight: Any
    location: Any
    spread: Any

    def skew(self) -> np.ndarray:
        return np.sum(self.weight * self.location * (self.location**2 + 3 * self.spread**2), axis=-1)

    def density(self, x: np.ndarray) -> np.ndarray:
        """With `x` along the last axis, in place of the components."""
        z = (x - self.location[..., None]) / self.spread[..., None]
        return np.sum((self.weight / self.spread)[..., None] * np.exp(-(z**2) / 2), axis=-2) / np.sqrt(2 * np.pi)


def source_parameters(prior: Any, sources: Mapping[str, Sequence[Any]], components: int) -> list[Parameter]:
    """`prior` looks a prior up by name; `sources` is one dimension."""
    return [
        Parameter("source_odds", prior("source_odds"), {**sources, "component": range(components)}),
        Parameter("source_gap", prior("source_gap"), {**sources, "gap": range(components - 1)}),
    ]


def law(odds: Any, gaps: Any, components: int, tilt: Any = NO_TILT) -> Law:
    """For arrays and tensors. A tilt also moves weight toward the narrower components."""
    steps = tilt[..., None] * (np.arange(components) - (components - 1) / 2)
    weight, spread = np.exp(odds - steps / 2), np.exp(steps)
    weight = weight / weight.sum(axis=-1, keepdims=True)
    location = (gaps * np.exp((steps[..., 1:] + steps[..., :-1]) / 2)) @ np.tri(components, components - 1, -1).T
    location = location - (weight * location).sum(axis=-1, keepdims=True)
    scale = (weight * (location * location + spread * spread)).sum(axis=-1, keepdims=True) ** -0.5
    return Law(weight, location * scale, spread * scale)


def fit_law(values: np.ndarray, components: int) -> tuple[np.ndarray, np.ndarray]:
    """Odds and gaps for each standardised column, by EM on its quantiles."""
    x = np.quantile(values, (np.arange(1000) + 0.5) / 1000, axis=0).T[:, None]
    location = np.linspace(x[:, 0, 60], x[:, 0, -1], components + 1, axis=1)[:, :-1, None]
    location = np.where(
        np.mean(x**3, axis=2, keepdims=True) < 0, location - location[:, -1:] + x[..., -60, None], location
    )
    weight, variance = np.ones(location.shape), np.diff(location[:, :2], axis=1) ** 2 / 6 + 0.01
    for _ in range(30):
        share = weight * np.exp(-((x - location) ** 2) / (2 * variance)) + 1e-300
        share /= share.sum(axis=1, keepdims=True)
        weight = share.mean(axis=2, keepdims=True)
        location = np.mean(share * x, axis=2, keepdims=True) / weight
        variance = np.mean(np.sum(share * (x - location) ** 2, axis=1, keepdims=True), axis=2, keepdims=True) + 0.01
    odds = np.log(weight[..., 0] + 1e-3)
    return odds - odds.mean(axis=1, keepdims=True), (np.diff(location, axis=1) / np.sqrt(variance))[..., 0].clip(0.5, 8)
