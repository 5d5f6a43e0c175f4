"""A channel's noise: white noise, plus a drift that is an Ornstein-Uhlenbeck process over time.

Rows are sorted by series and time, and `gaps` holds the time since the row before, which is huge at a series' start.
The drift's precision Q is tridiagonal. So is M = Q + W, its precision given the readings, where W is that of the white
noise in the cells that are present.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from latentzoo.priors.neighbours import NEIGHBOURS, Lags, processes

# The sd of a drift that the model does not have.
NO_DRIFT = 1e-6


class Noise(NamedTuple):
    """Of each channel. `sigma` may also differ by row."""

    sigma: np.ndarray
    drift_sd: np.ndarray
    timescale: np.ndarray

    @classmethod
    def white(cls, sigma: np.ndarray) -> "Noise":
        return cls(sigma, np.full(len(sigma), NO_DRIFT), np.ones(len(sigma)))

    def processes(self) -> np.ndarray:
        """An Ornstein-Uhlenbeck process is the roughest of the nearest-neighbour ones."""
        return processes(self.sigma**2, self.drift_sd**2, 3**0.5 * self.timescale, 1.0)

    def innovation_variance(self, step: float) -> Any:
        """Of a reading given all those before it, at even steps. Drift and white noise add up to an ARMA(1, 1)."""
        carried, white = np.exp(-step / self.timescale), self.sigma**2
        variance = self.drift_sd**2 * (1 - carried**2) + (1 + carried**2) * white
        return (variance + (variance**2 - (2 * carried * white) ** 2) ** 0.5) / 2

    def steps(self, gaps: np.ndarray) -> tuple[Any, Any]:
        """Shape (rows, channels): the share of the drift that carries over, and the sd of what is new. For tensors
        too.
        """
        carried = np.exp(-gaps[:, None] / self.timescale)
        return carried, self.drift_sd * (1 - carried**2) ** 0.5

    def draw_drift(self, gaps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        carried, sd = self.steps(gaps)
        band = np.array([np.ones(sd.size), -np.roll(carried.T.ravel(), -1)])
        return scipy.linalg.solve_banded((1, 0), band, rng.normal(0, sd.T.ravel())).reshape(sd.T.shape).T

    def drift_given(self, residuals: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its mean and variance in every cell, given residuals that are NaN where missing."""
        carried, sd = (part.T.ravel() for part in self.steps(gaps))
        weight = (~np.isnan(residuals) / self.sigma**2).T.ravel()
        diagonal, beside = weight + sd**-2 + np.roll((carried / sd) ** 2, -1), np.roll(-carried / sd**2, -1)
        forward = scipy.linalg.cholesky_banded([diagonal, beside], lower=True)
        backward = scipy.linalg.cholesky_banded([diagonal[::-1], np.roll(beside[::-1], -1)], lower=True)
        mean = scipy.linalg.cho_solve_banded((forward, True), weight * np.nan_to_num(residuals).T.ravel())
        variance = 1 / (forward[0] ** 2 + backward[0, ::-1] ** 2 - diagonal)
        return mean.reshape(residuals.T.shape).T, variance.reshape(residuals.T.shape).T

    def taps(self, lags: Lags, present: np.ndarray) -> np.ndarray:
        """Shape (1 + neighbours, rows, channels): the filter that whitens each cell, given the few before it."""
        if np.all(self.drift_sd <= NO_DRIFT):
            return (present / self.sigma)[None]
        distances = lags.distances[:, lags.kind, None]
        variance = np.where(present, self.sigma**2, np.inf)
        # A Kalman filter that starts afresh at the furthest neighbour, and keeps each reading's weight in its mean.
        weights, unknown = np.zeros((NEIGHBOURS + 1, *present.shape)), self.drift_sd**2 + 0 * present
        for lag in range(NEIGHBOURS, 0, -1):
            gain = unknown / (unknown + np.roll(variance, lag, axis=0))
            carried = np.exp((distances[lag - 1] - distances[lag]) / self.timescale)
            weights *= (1 - gain) * carried
            weights[lag], unknown = (
                -gain * carried,
                unknown * (1 - gain) * carried**2 + self.drift_sd**2 * (1 - carried**2),
            )
        weights[0] = 1
        return weights / np.sqrt(unknown + variance)


def whitened(taps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values` starts with the axes of one tap, and has no NaN."""
    return np.sum([(tap.T * np.roll(values, lag, axis=0).T).T for lag, tap in enumerate(taps)], axis=0)


def drift_variable(name: str, noise: Noise, gaps: np.ndarray, channels: int) -> Any:
    """The drifts as a PyMC variable of shape (rows, channels)."""
    import pymc as pm
    import pytensor.tensor as pt

    def logp(drift: Any, sd: Any, timescale: Any) -> Any:
        carried, step = Noise(sd, sd, timescale).steps(gaps)
        return pm.logp(pm.Normal.dist(carried * pt.roll(drift, 1, axis=0), step), drift).sum()

    def random(sd: np.ndarray, timescale: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        return Noise(sd, sd, timescale).draw_drift(gaps, rng)

    shape = len(gaps), channels
    options = {"signature": "(c),(c)->({},{})".format(*shape), "initval": np.zeros(shape)}
    return pm.CustomDist(name, noise.drift_sd, noise.timescale, logp=logp, random=random, **options)
