"""Links with known weights: their values and slopes, and what they say about a path."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from latentzoo.compiler.jit import kernel
from latentzoo.core.records import Point
from latentzoo.models.functional_factors.design import Design, Series
from latentzoo.priors.drift import NO_DRIFT, Noise, whitened
from latentzoo.priors.neighbours import NEIGHBOURS, precision_root


def noise(floor: float, point: Point) -> Noise:
    """For one point or draws, traced or not."""
    sigma = (floor**2 + point["noise_raw"] ** 2) ** 0.5
    if not np.size(point["drift_sd_raw"]):
        return Noise(sigma, np.full(sigma.shape, NO_DRIFT), np.ones(sigma.shape))
    return Noise(sigma, point["drift_sd_raw"], point["drift_timescale_raw"])


def taps(floor: float, point: Point, series: Series) -> np.ndarray:
    return noise(floor, point).taps(series.lags, ~np.isnan(series.values))


def roughness(point: Point) -> Any:
    return point["rough_odds"] / (1 + point["rough_odds"])


def residuals(design: Design, point: Point, series: Series, paths: np.ndarray) -> np.ndarray:
    return series.values - series.covariates @ point["coef_raw"] - evaluate(design, point, paths)


def evaluate(design: Design, point: Point, paths: np.ndarray) -> np.ndarray:
    """Every standardised channel at paths of shape (rows, factors)."""
    values = np.empty((len(paths), len(design.q)))
    for group in design.groups:
        weights = point["link_weights"][group.weights].reshape(len(group.channels), -1)
        values[:, group.channels] = group.basis.values(group.inputs(paths, point["index_raw"])) @ weights.T
    return values


def slopes(design: Design, point: Point, paths: np.ndarray) -> np.ndarray:
    """Shape (rows, channels, factors)."""
    found = np.zeros((len(paths), *design.q.shape))
    for group in design.groups:
        weights = point["link_weights"][group.weights].reshape(len(group.channels), -1)
        inputs = group.inputs(paths, point["index_raw"])
        own = np.stack([group.basis.values(inputs, d) @ weights.T for d in range(len(inputs))], axis=-1)
        found[:, group.channels[:, None], group.factors] = own * (
            1 if group.mixture is None else group.direction(point["index_raw"])
        )
    return found


def _regressions(design: Design, point: Point, series: Series, taps: np.ndarray) -> Iterator[tuple]:
    """For each channel, in the order of the groups: its place, its whitened readings and basis, and the map from those
    readings to weights.
    """
    readings = whitened(taps, np.nan_to_num(series.values - series.covariates @ point["coef_raw"]))
    for group in design.groups:
        basis = group.basis.values(group.inputs(point["paths"], point["index_raw"]))
        prior = group.basis.prior_sd(
            point["link_amplitude_raw"][group.channels], point["link_lengthscale_raw"][group.channels]
        )
        for j, sd in zip(group.channels, prior):
            seen = ~np.isnan(series.values[:, j])
            own = whitened(taps[..., j], basis)[seen]
            inverse = np.linalg.inv((own * sd).T @ (own * sd) + np.eye(len(sd)))
            yield j, readings[seen, j], own, sd[:, None] * inverse @ (own * sd).T


def fit_weights(design: Design, point: Point, series: Series, taps: np.ndarray) -> Point:
    """The point with the links' conditional mean."""
    weights = [solver @ y for _, y, _, solver in _regressions(design, point, series, taps)]
    return point | {"link_weights": np.concatenate(weights)}


def held_out_error(design: Design, point: Point, series: Series, taps: np.ndarray) -> np.ndarray:
    """Each channel's mean squared whitened error given the paths, by generalised cross-validation."""
    errors = np.empty(len(design.q))
    for j, y, basis, solver in _regressions(design, point, series, taps):
        errors[j] = np.mean((y - basis @ (solver @ y)) ** 2) / (1 - np.sum(basis.T * solver) / len(y)) ** 2
    return errors


def prior_roots(series: Series, point: Point) -> list:
    """The sparse matrices that whiten each standardised path's departure from `prior_means`."""
    each = zip(point["lengthscale_raw"], roughness(point), point["path_log_sd"])
    return [np.exp(log_sd) * precision_root(series.lags, scale, rough) for scale, rough, log_sd in each]


def prior_precisions(series: Series, point: Point) -> list:
    return [root.T @ root for root in prior_roots(series, point)]


def prior_means(series: Series, point: Point) -> np.ndarray:
    return series.waves @ point["pattern"].T - point["path_mean"] / np.exp(point["path_log_sd"])


def path_precision(priors: list, slopes: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Gauss-Newton's, in lower banded form, with the factors of one row next to each other."""
    rows, _, factors = slopes.shape
    band = np.zeros(((NEIGHBOURS + 1) * factors, rows, factors))
    for k, prior in enumerate(priors):
        for lag in range(min(NEIGHBOURS + 1, rows)):
            band[lag * factors, : rows - lag, k] = prior.diagonal(-lag)
    for apart in range(min(len(taps), rows)):
        # The noise's precision between each row and the one that lies `apart` later.
        weight = np.sum(
            [np.roll(taps[lag] * taps[lag - apart], -lag, axis=0) for lag in range(apart, len(taps))], axis=0
        )
        information = np.roll(slopes, -apart, axis=0).mT @ (weight[:, :, None] * slopes)
        for later, k in np.ndindex(factors, factors):
            if (offset := apart * factors + later - k) >= 0:
                band[offset, : rows - apart, k] += information[: rows - apart, later, k]
    return band.reshape(len(band), -1)


def likeliest_states(
    cost: np.ndarray, states: np.ndarray, series: Series, lengthscale: np.ndarray, cap: float = 25.0
) -> np.ndarray:
    """Viterbi's path through `states` (states, factors), given each row's `cost` in each.

    Its steps are those of a random walk somewhat rougher than the prior. No jump costs more than `cap`.
    """
    jumps = np.sum(((states[:, None] - states) * lengthscale) ** 2, axis=2) / 2
    return states[_viterbi(np.ascontiguousarray(cost), jumps, 1 / (6 * series.gaps**2), cap)]


@kernel
def _viterbi(cost: np.ndarray, jumps: np.ndarray, stiffness: np.ndarray, cap: float) -> np.ndarray:
    rows, states = cost.shape
    came_from, totals = np.zeros((rows, states), np.int32), np.zeros((rows + 1, states))
    for t in range(rows):
        for to in range(states):
            best = np.inf
            for source in range(states):
                option = totals[t, source] + min(jumps[to, source] * stiffness[t], cap)
                if option < best:
                    best, came_from[t, to] = option, source
            totals[t + 1, to] = best + cost[t, to]
    path = np.zeros(rows, np.int64)
    for state in range(states):
        if totals[rows, state] < totals[rows, path[-1]]:
            path[-1] = state
    for t in range(rows - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path
