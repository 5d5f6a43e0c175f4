"""Starting paths. With links that are not monotone, the start decides which mode is found."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latentzoo.core.records import Point
from latentzoo.models.functional_factors import links
from latentzoo.models.functional_factors.design import Design, Group, Series
from latentzoo.models.functional_factors.embeddings import embeddings
from latentzoo.numerics.pairwise import standardised
from latentzoo.priors.drift import Noise
from latentzoo.priors.links import Basis
from latentzoo.priors.neighbours import FAR

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors

GRID = np.linspace(-3, 3, 49)
KEPT = 2
# An embedding stretches a curve unevenly, so the search takes a finer basis than most fits need.
SEARCH_BASIS = Basis(1, 4.0, 5.2)


def starts(model: FunctionalFactors, design: Design, series: Series) -> list[Point]:
    """The best candidates for each factor, put together and refined, and then those of straight links."""
    coef = rough_coef(series)
    series = series._replace(values=series.values - series.covariates @ coef, covariates=0 * series.covariates)
    filled, factors = _filled(series), range(len(design.factors))
    candidates = [_candidates(design, series, _smoothed(filled, series), k) for k in factors]
    combined = ([own[i % len(own)] for own in candidates] for i in range(max(map(len, candidates))))
    found = [_refine(model, design, series, np.column_stack(paths)) for paths in combined]
    found.sort(key=lambda point: np.log(point["noise_raw"]).sum())
    # Smoothing would wipe out a fast cycle, so these paths follow the readings as they are.
    lines = [_leading(filled[:, _pure(design, k) if _pure(design, k).any() else design.q[:, k]]) for k in factors]
    found = [*found[:KEPT], _refine(model, design, series, np.column_stack(lines), is_straight=True)]
    return [_with_time_structure(model, design, series, point) | {"coef_raw": coef} for point in found]


def rough_coef(series: Series) -> np.ndarray:
    return np.linalg.lstsq(series.covariates, np.nan_to_num(series.values))[0]


def _with_time_structure(model: FunctionalFactors, design: Design, series: Series, point: Point) -> Point:
    """Split each path into its pattern and the rest, and each channel's noise into drift and white noise."""
    paths, waves = point["paths"], series.waves[:, 1:]
    seasons = np.linalg.solve(waves.T @ waves + np.eye(waves.shape[1]), waves.T @ paths)
    rest = paths - waves @ seasons
    point = point | {
        "pattern": np.pad(seasons.T, ((0, 0), (1, 0))),
        "path_log_sd": -np.log(rest.std(axis=0)),
        "lengthscale_raw": _lengthscales(series, standardised(rest)),
        "rough_odds": _rough_odds(rest),
        **dict.fromkeys(("drift_sd_raw", "drift_timescale_raw"), np.zeros(0)),
    }
    if not model.drift:
        return point
    left, sd = standardised(links.residuals(design, point, series, paths)), point["noise_raw"]
    one, two = (np.mean(left[lag:] * left[:-lag], axis=0) for lag in (1, 2))
    step = np.median(series.gaps[series.gaps < FAR])
    carried = np.where(one > 0.2, two / np.maximum(one, 0.2), 1).clip(0.3, max(np.exp(-step), 0.3))
    share = (one / carried).clip(0.05, 0.9)
    return point | {
        "noise_raw": sd * np.sqrt(1 - share),
        "drift_sd_raw": sd * np.sqrt(share),
        "drift_timescale_raw": -step / np.log(carried),
    }


def _pure(design: Design, k: int) -> np.ndarray:
    return design.q[:, k] & (design.q.sum(axis=1) == 1)


def _leading(values: np.ndarray) -> np.ndarray:
    return np.linalg.svd(values - values.mean(axis=0), full_matrices=False)[0][:, 0] * np.sqrt(len(values))


def _filled(series: Series) -> np.ndarray:
    frame = pd.DataFrame(series.values).groupby(series.subject, group_keys=False)
    return np.nan_to_num(frame.apply(lambda rows: rows.interpolate(limit_direction="both")).to_numpy())


def _smoothed(values: np.ndarray, series: Series) -> np.ndarray:
    step = np.diff(values, axis=0) * (np.diff(series.subject) == 0)[:, None] / 5
    return values + np.pad(step, ((0, 1), (0, 0))) - np.pad(step, ((1, 0), (0, 0)))


def _candidates(design: Design, series: Series, values: np.ndarray, k: int) -> list[np.ndarray]:
    """Embed the factor's pure channels or, without two of them, take what all of its patterns have in common."""
    patterns, pure = np.unique(design.q[design.q[:, k]], axis=0), _pure(design, k)
    if pure.sum() >= 2:
        patterns = patterns[patterns.sum(axis=1) == 1]
    follows = np.diff(series.subject) == 0
    each = [embeddings(values[:, (design.q == pattern).all(axis=1)], pattern.sum(), follows) for pattern in patterns]
    bases = (np.hstack([np.linalg.qr(block)[0] for block in blocks]) for blocks in zip(*each))
    paths = [_tamed(_leading(basis)) for basis in bases]
    if pure.sum() < 2:
        return paths
    curve = _Curve(series, np.flatnonzero(pure))
    ranked = sorted(map(curve.settle, paths), key=lambda pair: pair[0])
    ranked[0] = curve.untangle(*ranked[0])
    return [path for _, path in ranked[:KEPT]]


def _tamed(path: np.ndarray) -> np.ndarray:
    """Mostly normal scores, which undo the stretch that a steep link puts into an embedding."""
    scores = ndtri((np.argsort(np.argsort(path)) + 0.5) / len(path))
    return standardised((2 * scores + np.clip(standardised(path[:, None])[:, 0], -3, 3))[:, None])[:, 0]


@dataclass(frozen=True)
class _Curve:
    """One factor and its pure channels, in a form that is cheap enough to search."""

    series: Series
    channels: np.ndarray

    def fit(self, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The links on the grid, and the variance that they leave."""
        basis, values = SEARCH_BASIS, self.series.values[:, self.channels]
        sd, seen, filled = basis.prior_sd(np.ones(1), np.full(1, 0.9)), ~np.isnan(values), np.nan_to_num(values)
        at = basis.values([path]) * sd
        hat = np.linalg.solve(at.T @ at + 0.1 * np.eye(at.shape[1]), at.T)
        for _ in range(3):
            filled = np.where(seen, values, at @ (weights := hat @ filled))
        return basis.values([GRID]) * sd @ weights, np.sum((filled - at @ weights) ** 2, axis=0) / seen.sum(
            axis=0
        ) + 0.005

    def settle(self, path: np.ndarray, rounds: int = 4) -> tuple[float, np.ndarray]:
        """Alternate between the links and the path. Returns minus a rough log posterior, and the path."""
        values = self.series.values[:, self.channels]
        seen, cells = ~np.isnan(values), np.nan_to_num(values)
        for _ in range(rounds):
            curves, variance = self.fit(path)
            cost = (seen / variance) @ curves.T**2 / 2 - (cells / variance) @ curves.T
            states = links.likeliest_states(cost, GRID[:, None], self.series, _lengthscales(self.series, path[:, None]))
            path = _tamed(_smoothed(states, self.series)[:, 0] + 1e-3 * path)
        smoothness = np.log(_lengthscales(self.series, path[:, None])[0])
        return float(seen.sum(axis=0) @ np.log(self.fit(path)[1]) / 2 - len(path) * smoothness), path

    def untangle(self, misfit: float, path: np.ndarray) -> tuple[float, np.ndarray]:
        """Mend pieces of the curve that were joined in the wrong order, which makes the path jump."""
        for _ in range(6):
            trials = (self.settle(_tamed(moved), rounds=2) for moved in _rejoined(path, self.series))
            better, found = min(trials, key=lambda pair: pair[0])
            if better > misfit - 2:
                break
            misfit, path = self.settle(found)
        return misfit, path


def _rejoined(path: np.ndarray, series: Series, tried: int = 6) -> list[np.ndarray]:
    """Cut the path's range in two places, and reverse or swap the pieces. The moves that leave it smoothest."""
    share = (np.argsort(np.argsort(path)) + 0.5) / len(path)
    follows, moves = np.diff(series.subject) == 0, []
    for low, high in combinations(np.linspace(0, 1, 21), 2):
        inside = (low < share) & (share < high)
        if high - low < 0.99:
            moves.append(np.where(inside, low + high - share, share))
        if low > 0:
            swapped = np.where(inside, share - low, np.where(share < low, share + high - low, share))
            moves += [swapped, np.where(inside, high - share, swapped), np.where(share < low, high - share, swapped)]
    roughness = np.sum(np.diff(moves, axis=1)[:, follows] ** 2, axis=1)
    return [moves[i] for i in np.argsort(roughness)[:tried]]


def _refine(
    model: FunctionalFactors, design: Design, series: Series, paths: np.ndarray, is_straight: bool = False
) -> Point:
    """Alternate between the links and a global search for each path, which frees stretches on a wrong branch."""
    channels, factors = design.q.shape
    paths, grid = standardised(paths), GRID
    point = {
        "noise_raw": np.full(channels, 0.5),
        "coef_raw": np.zeros((series.covariates.shape[1], channels)),
        "link_amplitude_raw": np.full(channels, 0.1 if is_straight else 1.0),
        "link_lengthscale_raw": np.full(channels, 1.2),
        "index_raw": _index_directions(design, series, paths),
        "path_mean": np.zeros(factors),
        "path_log_sd": np.zeros(factors),
    }
    seen, filled = ~np.isnan(series.values), np.nan_to_num(series.values)
    for last in (True,) if is_straight else (False, False, True):
        point |= {"paths": paths, "lengthscale_raw": _lengthscales(series, paths)}
        point = links.fit_weights(design, point, series, Noise.white(point["noise_raw"]).taps(series.lags, seen))
        residuals = series.values - links.evaluate(design, point, paths)
        point["noise_raw"] = np.maximum(np.nanstd(residuals, axis=0), max(model.noise_floor, 0.05))
        for k in [] if last else range(factors):
            cost = np.zeros((len(paths), len(grid)))
            for group in (group for group in design.groups if k in group.factors):
                curves = _along(group, point, paths, k, grid)
                for j, curve in zip(group.channels, curves):
                    cost += seen[:, j, None] * ((filled[:, j, None] - curve) / point["noise_raw"][j]) ** 2 / 2
            states = links.likeliest_states(cost + 0.02 * grid**2, grid[:, None], series, point["lengthscale_raw"][k])
            paths = np.where(np.arange(factors) == k, _smoothed(states, series), paths)
        paths = standardised(paths + 1e-3 * point["paths"])
    return point


def _along(group: Group, point: Point, paths: np.ndarray, k: int, grid: np.ndarray) -> np.ndarray:
    """Shape (channels, rows or 1, grid): the group's links as factor k runs over the grid."""
    weights = point["link_weights"][group.weights].reshape(len(group.channels), -1)
    rows = paths[:1] if len(group.factors) == 1 else paths
    curves = []
    for value in grid:
        moved = np.where(np.arange(paths.shape[1]) == k, value, rows)
        curves.append(weights @ group.basis.values(group.inputs(moved, point["index_raw"])).T)
    return np.stack(curves, axis=-1)


def _lengthscales(series: Series, paths: np.ndarray) -> np.ndarray:
    """A Matern 3/2 path of variance 1 has a mean squared slope of 3 / lengthscale^2."""
    within = np.diff(series.subject) == 0
    steps, changes = np.diff(series.time)[within], np.diff(paths, axis=0)[within]
    usual = (steps >= np.quantile(steps, 0.2)) & (steps <= np.quantile(steps, 0.8) * 1.001)
    return np.sqrt(3 * np.mean(steps[usual] ** 2) / (np.mean(changes[usual] ** 2, axis=0) + 1e-6))


def _index_directions(design: Design, series: Series, paths: np.ndarray) -> np.ndarray:
    """For each index, the best of many directions for a polynomial fit."""
    found = [np.zeros(0)]
    for group in (group for group in design.groups if group.mixture):
        seen = np.flatnonzero(~np.isnan(series.values[:, group.channels[0]]))
        seen = seen[:: 1 + len(seen) // 500]
        y, candidates = (
            series.values[seen, group.channels[0]],
            np.random.default_rng(0).normal(size=(40 * len(group.factors), len(group.factors))),
        )
        candidates /= np.linalg.norm(candidates, axis=1, keepdims=True)
        powers = (candidates @ paths[np.ix_(seen, group.factors)].T)[:, :, None] ** np.arange(7)
        found.append(candidates[np.argmax(np.sum((y @ np.linalg.qr(powers)[0]) ** 2, axis=1))])
    return np.concatenate(found)


def _rough_odds(paths: np.ndarray) -> np.ndarray:
    """A smooth path's steps follow one another, and a rough one's do not."""
    steps = standardised(np.diff(paths, axis=0))
    return (1 - np.mean(steps[1:] * steps[:-1], axis=0).clip(0, 0.8)) ** 3
