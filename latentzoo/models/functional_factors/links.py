"""Links with known weights: their values and slopes, and what they say about a path."""

from collections.abc import Iterator

import numpy as np

from latentzoo.compiler.jit import kernel
from latentzoo.core.records import Point
from latentzoo.models.functional_factors.design import Design, Series
from latentzoo.priors.neighbours import NEIGHBOURS, precision_root


def sigma(floor: float, point: Point) -> np.ndarray:
    return np.hypot(floor, point["noise_raw"])


def evaluate(design: Design, point: Point, paths: np.ndarray) -> np.ndarray:
    """Every standardised channel at paths of shape (rows, factors)."""
    values = np.empty((len(paths), len(design.q)))
    for group in design.groups:
        weights = point["link_weights"][group.weights].reshape(len(group.channels), -1)
        values[:, group.channels] = (
            group.basis.values(_inside(design, group.inputs(paths, point["index_raw"]))) @ weights.T
        )
    return values


def slopes(design: Design, point: Point, paths: np.ndarray) -> np.ndarray:
    """Shape (rows, channels, factors)."""
    found = np.zeros((len(paths), *design.q.shape))
    for group in design.groups:
        weights = point["link_weights"][group.weights].reshape(len(group.channels), -1)
        inputs = _inside(design, group.inputs(paths, point["index_raw"]))
        own = np.stack([group.basis.values(inputs, d) @ weights.T for d in range(len(inputs))], axis=-1)
        found[:, group.channels[:, None], group.factors] = own * (
            1 if group.mixture is None else group.direction(point["index_raw"])
        )
    return found


def _inside(design: Design, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """The sines would mirror a link beyond the boundary."""
    return [np.clip(x, -design.boundary, design.boundary) for x in inputs]


def _regressions(design: Design, point: Point, series: Series, noise: np.ndarray) -> Iterator[tuple]:
    """For each channel, in the order of the groups: its place, readings, basis, and the map from
    readings to weights.
    """
    for group in design.groups:
        basis = group.basis.values(group.inputs(point["paths"], point["index_raw"]))
        prior = group.basis.prior_sd(
            point["link_amplitude_raw"][group.channels], point["link_lengthscale_raw"][group.channels]
        )
        for j, sd in zip(group.channels, prior):
            seen = ~np.isnan(series.values[:, j])
            scaled = basis[seen] * sd
            inverse = np.linalg.inv(scaled.T @ scaled + noise[j] ** 2 * np.eye(len(sd)))
            yield j, series.values[seen, j], basis[seen], sd[:, None] * inverse @ scaled.T


def fit_weights(design: Design, point: Point, series: Series, noise: np.ndarray) -> Point:
    """The point with the links' conditional mean."""
    weights = [solver @ y for _, y, _, solver in _regressions(design, point, series, noise)]
    return point | {"link_weights": np.concatenate(weights)}


def held_out_error(design: Design, point: Point, series: Series, noise: np.ndarray) -> np.ndarray:
    """Each channel's mean squared error given the paths, by generalised cross-validation."""
    errors = np.empty(len(noise))
    for j, y, basis, solver in _regressions(design, point, series, noise):
        errors[j] = np.mean((y - basis @ (solver @ y)) ** 2) / (1 - np.sum(basis.T * solver) / len(y)) ** 2
    return errors


def prior_precisions(series: Series, point: Point) -> list:
    """Of each standardised path, sparse. Its mean is -path_mean / path_sd."""
    roots = (precision_root(series.lags, scale) for scale in point["lengthscale_raw"])
    return [np.exp(2 * log_sd) * (root.T @ root) for root, log_sd in zip(roots, point["path_log_sd"])]


def path_precision(priors: list, scaled_slopes: np.ndarray) -> np.ndarray:
    """Gauss-Newton's, in lower banded form, with the factors of one row next to each other.

    `scaled_slopes` are `slopes` over sigma, and 0 for missing cells.
    """
    rows, _, factors = scaled_slopes.shape
    band, information = np.zeros((NEIGHBOURS * factors + 1, rows, factors)), scaled_slopes.mT @ scaled_slopes
    for k, prior in enumerate(priors):
        for lag in range(min(NEIGHBOURS + 1, rows)):
            band[lag * factors, : rows - lag, k] = prior.diagonal(-lag)
        band[: factors - k, :, k] += information[:, k:, k].T
    return band.reshape(len(band), -1)


def likeliest_states(
    cost: np.ndarray, states: np.ndarray, series: Series, lengthscale: np.ndarray, cap: float = 25.0
) -> np.ndarray:
    """Viterbi's path through `states` (states, factors), given each row's `cost` in each.

    Its steps are those of a random walk somewhat rougher than the prior. No jump costs more than `cap`.
    """
    jumps = np.sum(((states[:, None] - states) * lengthscale) ** 2, axis=2) / 2
    gaps = series.lags.distances[1, series.lags.kind]
    return states[_viterbi(np.ascontiguousarray(cost), jumps, 1 / (6 * gaps**2), cap)]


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
