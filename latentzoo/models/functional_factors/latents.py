"""Factor paths and channels, at the fitted rows, at new times and for new subjects."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy.linalg

from latentzoo.core.records import Point, Result, points, thin
from latentzoo.errors import InputError
from latentzoo.models.functional_factors import links
from latentzoo.models.functional_factors.design import Design, Series
from latentzoo.models.functional_factors.timing import following
from latentzoo.numerics.intervals import describe, interval_columns, mixture_columns
from latentzoo.priors.drift import Noise, whitened

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors

DRAWS = 400
# For new rows: this many draws of the links, each with several paths.
LINK_DRAWS = 40


def scores(
    model: FunctionalFactors, result: Result[FunctionalFactors, Design], data: pd.DataFrame | None
) -> pd.DataFrame:
    paths = (
        result.values("path") if data is None else np.array([path[rows] for _, _, path, rows in _paths(result, data)])
    )
    return interval_columns(result.design.factors, **describe(paths))


def predict(
    model: FunctionalFactors, result: Result[FunctionalFactors, Design], data: pd.DataFrame | None
) -> pd.DataFrame:
    """A new reading of each channel, given all cells of its series."""
    design, scaling = result.design, result.design.channels

    def normals() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for point, series, path, rows in _paths(result, result.data if data is None else data):
            noise, mean = links.noise(model.noise_floor, point), links.evaluate(design, point, path)
            mean += series.covariates @ point["coef_raw"]
            drift, variance = noise.drift_given(series.values - mean, series.gaps)
            yield scaling.restore(mean + drift)[rows], (scaling.scale**2 * (noise.sigma**2 + variance))[rows]

    return mixture_columns(scaling.names, normals())


def future_rows(model: FunctionalFactors, result: Result[FunctionalFactors, Design], steps: int) -> pd.DataFrame:
    if model.covariates:
        raise InputError(
            "A forecast needs the future `covariates`. Pass rows that hold them and their times to `predict`."
        )
    empty = dict.fromkeys(model.channels, np.nan)
    if not model.subject:
        return pd.DataFrame({model.time: following(result.data[model.time], steps)} | empty)
    each = result.data.groupby(model.subject, observed=True)[model.time]
    parts = [
        pd.DataFrame({model.subject: name, model.time: following(times, steps)} | empty)
        for name, times in each
        if len(times) > 1
    ]
    return pd.concat(parts, ignore_index=True)


def _paths(
    result: Result[FunctionalFactors, Design], data: pd.DataFrame
) -> Iterator[tuple[Point, Series, np.ndarray, np.ndarray]]:
    """Draws of the parameters, each with the whole series, the factors along it, and the places of the rows of
    `data`.
    """
    model, design = result.model, result.design
    merged, asked, fitted = _merge(result, data)
    series, rng = design.series(model, merged), result.rng()
    place, known = np.argsort(series.order)[asked], fitted[series.order] >= 0
    source = np.argsort(design.series(model, result.data).order)[fitted[series.order][known]]
    if known.all():
        yield from ((point, series, point["paths"][source], place) for point in points(thin(result.draws, DRAWS)))
        return

    has_readings = not np.isnan(series.values[~known]).all()
    sample = points(thin(result.draws, LINK_DRAWS if has_readings else DRAWS // 2))
    guess, sigma = (
        _search(result, sample, series) if has_readings else (np.zeros((len(known), len(design.factors))), None)
    )
    for point in sample:
        guess[known] = point["paths"][source]
        if sigma is None:
            mode, root = _between_known(point, series, guess, known)
        else:
            noise = links.noise(model.noise_floor, point)._replace(sigma=sigma)
            mode, root = _conditional_mode(design, point, series, noise, guess)
        normals = rng.standard_normal((guess.size, DRAWS // len(sample) // 2 or 1))
        for step in scipy.linalg.lapack.dtbtrs(root, normals, uplo="L", trans="T")[0].T:
            yield from ((point, series, mode + sign * step.reshape(guess.shape), place) for sign in (1, -1))


def _between_known(point: Point, series: Series, paths: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The prior's mean given the known rows, and the banded Cholesky factor of its precision."""
    center, held = links.prior_means(series, point), np.outer(known, np.full(paths.shape[1], 1e7))
    slopes = np.tile(np.eye(paths.shape[1]), (len(paths), 1, 1))
    root = scipy.linalg.cholesky_banded(
        links.path_precision(links.prior_precisions(series, point), slopes, held[None]), lower=True
    )
    step = scipy.linalg.cho_solve_banded((root, True), (held**2 * (paths - center)).ravel())
    return center + step.reshape(paths.shape), root


def _merge(
    result: Result[FunctionalFactors, Design], data: pd.DataFrame
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The new rows, joined by the fitted rows of the same subjects. A new row with readings replaces its namesake.

    Also returns where each new row went, and for each row the fitted row that it equals, or -1.
    """
    model, old = result.model, result.data
    if data[model.time].dtype.kind != old[model.time].dtype.kind:
        raise InputError(
            f"The time {model.time!r} must hold dates in both the fit and the new data, or numbers in both."
        )
    result.design.series(model, data)
    keys = [model.time, *([model.subject] if model.subject else [])]
    old, data = (frame.astype(dict.fromkeys(keys[1:], str)) for frame in (old, data))
    if model.subject:
        old = old[old[model.subject].isin(data[model.subject])]
    namesake = pd.MultiIndex.from_frame(old[keys]).get_indexer(pd.MultiIndex.from_frame(data[keys]))
    before, now = (result.design.channels.matrix(frame) for frame in (old, data))
    same = namesake >= 0
    same[same] = np.isnan(now[same]).all(axis=1) | np.isclose(now[same], before[namesake[same]], equal_nan=True).all(
        axis=1
    )
    kept = ~np.isin(np.arange(len(old)), namesake[~same])
    asked = np.cumsum(~same) - 1 + kept.sum()
    asked[same] = (np.cumsum(kept) - 1)[namesake[same]]
    fitted = np.concatenate([old.index[kept], np.full(np.sum(~same), -1)]).astype(int)
    return pd.concat([old[kept], data[~same]], ignore_index=True), asked, fitted


def _search(
    result: Result[FunctionalFactors, Design], sample: list[Point], series: Series
) -> tuple[np.ndarray, np.ndarray]:
    """A path on the links' right branches, and each cell's sd about one draw of the links there.

    Beyond the values that the fit has seen, the links are uncertain. Allowing for that lets a path go
    there, with wide intervals, rather than jump to some known place that fits less badly.
    """
    design, rng, seen = result.design, result.rng(), sample[0]["paths"][:: 1 + len(sample[0]["paths"]) // 200]
    reach = min(design.boundaries)
    states = np.vstack([seen, np.clip(1.6 * rng.standard_normal((400, seen.shape[1])), -reach, reach)])
    values = np.array([links.evaluate(design, point, states) for point in sample])
    noise = Noise(*(part.mean(axis=0) for part in links.noise(result.model.noise_floor, result.draws)))
    total = noise.sigma**2 + noise.drift_sd**2
    mean, variance = values.mean(axis=0), values.var(axis=0) + total + 0.2**2
    present = ~np.isnan(series.values)
    cells = np.nan_to_num(series.values - series.covariates @ result.draws["coef_raw"].mean(axis=0))
    cost = (
        cells**2 @ (1 / variance).T
        - 2 * cells @ (mean / variance).T
        + present @ (mean**2 / variance + np.log(variance)).T
    )
    step = np.median(series.gaps)
    scale, priors = np.minimum(sample[0]["lengthscale_raw"], 8 * step), links.prior_precisions(series, sample[0])

    def settle(stiffness: float) -> tuple[float, np.ndarray, np.ndarray]:
        """Viterbi's random walk forgives sharp turns that the prior does not, so the prior picks among its paths."""
        path = links.likeliest_states(cost / 2, states, series, stiffness * scale, cap=np.inf)
        sigma = np.sqrt(
            noise.sigma**2 + 2 * np.var([links.evaluate(design, point, path) for point in sample[::4]], axis=0)
        )
        path = _conditional_mode(design, sample[0], series, noise._replace(sigma=sigma), path)[0]
        values = np.array([links.evaluate(design, point, path) for point in sample])
        variance = values.var(axis=0) + total
        misfit = np.sum(present * ((cells - values.mean(axis=0)) ** 2 / variance + np.log(variance)))
        return (
            misfit
            + sum(own @ prior @ own for prior, own in zip(priors, (path - links.prior_means(series, sample[0])).T)),
            path,
            sigma,
        )

    return min(map(settle, (1.0, 2.0, 4.0)), key=lambda found: found[0])[1:]


def _conditional_mode(
    design: Design, point: Point, series: Series, noise: Noise, paths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By Gauss-Newton, given the links. Also the banded Cholesky factor of the precision there."""
    priors, center = links.prior_precisions(series, point), links.prior_means(series, point)
    taps = noise.taps(series.lags, ~np.isnan(series.values))

    def misfit(paths: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        residuals = whitened(taps, np.nan_to_num(links.residuals(design, point, series, paths)))
        pull = np.column_stack([prior @ path for prior, path in zip(priors, (paths - center).T)])
        return np.sum(residuals**2) + np.sum(pull * (paths - center)), residuals, pull

    current, residuals, pull = misfit(paths)
    for _ in range(30):
        slopes = links.slopes(design, point, paths)
        root = scipy.linalg.cholesky_banded(links.path_precision(priors, slopes, taps), lower=True)
        scores = sum(np.roll(tap * residuals, -lag, axis=0) for lag, tap in enumerate(taps))
        gradient = np.einsum("tj,tjk->tk", scores, slopes) - pull
        step = scipy.linalg.cho_solve_banded((root, True), gradient.ravel()).reshape(paths.shape)
        if np.sum(step * gradient) < 1e-3 * len(paths):
            break
        while (trial := misfit(paths + step))[0] > current and abs(step).max() > 1e-6:
            step /= 2
        paths, (current, residuals, pull) = paths + step, trial
    return paths, root
