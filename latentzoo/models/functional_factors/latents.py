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
from latentzoo.numerics.intervals import describe, interval_columns, mixture_columns

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors

DRAWS = 400
# For new rows: this many draws of the links, each with several paths.
LINK_DRAWS = 40


def scores(
    model: FunctionalFactors, result: Result[FunctionalFactors, Design], data: pd.DataFrame | None
) -> pd.DataFrame:
    paths = result.values("path") if data is None else np.array([path for _, path in _paths(result, data)])
    return interval_columns(result.design.factors, **describe(paths))


def predict(
    model: FunctionalFactors, result: Result[FunctionalFactors, Design], data: pd.DataFrame | None
) -> pd.DataFrame:
    """A new reading of each channel, given all cells of its series."""
    design, scaling = result.design, result.design.channels
    normals = (
        (
            scaling.restore(links.evaluate(design, point, path)),
            (scaling.scale * links.sigma(model.noise_floor, point)) ** 2,
        )
        for point, path in _paths(result, result.data if data is None else data)
    )
    return mixture_columns(scaling.names, normals)


def _paths(result: Result[FunctionalFactors, Design], data: pd.DataFrame) -> Iterator[tuple[Point, np.ndarray]]:
    """Draws of the parameters, each with the factors at the rows of `data`."""
    model, design = result.model, result.design
    merged, asked, fitted = _merge(result, data)
    own = design.series(model, result.data)
    if (fitted >= 0).all():
        place = np.argsort(own.order)[fitted[asked]]
        yield from ((point, point["paths"][place]) for point in points(thin(result.draws, DRAWS)))
        return

    series, rng, sample = design.series(model, merged), result.rng(), points(thin(result.draws, LINK_DRAWS))
    place, known = np.argsort(series.order)[asked], fitted[series.order] >= 0
    source = np.argsort(own.order)[fitted[series.order][known]]
    guess, sigma = _search(result, sample, series)
    for point in sample:
        guess[known] = point["paths"][source]
        mode, root = _conditional_mode(design, point, series, sigma, guess)
        noise = rng.standard_normal((guess.size, DRAWS // LINK_DRAWS // 2))
        for step in scipy.linalg.lapack.dtbtrs(root, noise, uplo="L", trans="T")[0].T:
            yield from ((point, (mode + sign * step.reshape(guess.shape))[place]) for sign in (1, -1))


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
    states = np.vstack(
        [seen, np.clip(1.6 * rng.standard_normal((400, seen.shape[1])), -design.boundary, design.boundary)]
    )
    values = np.array([links.evaluate(design, point, states) for point in sample])
    noise = links.sigma(result.model.noise_floor, result.draws).mean(axis=0) ** 2
    mean, variance = values.mean(axis=0), values.var(axis=0) + noise + 0.2**2
    present, cells = ~np.isnan(series.values), np.nan_to_num(series.values)
    cost = (
        cells**2 @ (1 / variance).T
        - 2 * cells @ (mean / variance).T
        + present @ (mean**2 / variance + np.log(variance)).T
    )
    step = np.median(series.lags.distances[1, series.lags.kind])
    scale, priors = np.minimum(sample[0]["lengthscale_raw"], 8 * step), links.prior_precisions(series, sample[0])

    def settle(stiffness: float) -> tuple[float, np.ndarray, np.ndarray]:
        """Viterbi's random walk forgives sharp turns that the prior does not, so the prior picks among its paths."""
        path = links.likeliest_states(cost / 2, states, series, stiffness * scale, cap=np.inf)
        sigma = np.sqrt(noise + 2 * np.var([links.evaluate(design, point, path) for point in sample[::4]], axis=0))
        path = _conditional_mode(design, sample[0], series, sigma, path)[0]
        values = np.array([links.evaluate(design, point, path) for point in sample])
        variance = values.var(axis=0) + noise
        misfit = np.sum(present * ((cells - values.mean(axis=0)) ** 2 / variance + np.log(variance)))
        return misfit + sum(own @ prior @ own for prior, own in zip(priors, path.T)), path, sigma

    return min(map(settle, (1.0, 2.0, 4.0)), key=lambda found: found[0])[1:]


def _conditional_mode(
    design: Design, point: Point, series: Series, sigma: np.ndarray, paths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By Gauss-Newton, given the links. Also the banded Cholesky factor of the precision there."""
    priors, weight = links.prior_precisions(series, point), ~np.isnan(series.values) / sigma
    center = -point["path_mean"] / np.exp(point["path_log_sd"])

    def misfit(paths: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        residuals = np.nan_to_num(series.values - links.evaluate(design, point, paths)) * weight
        pull = np.column_stack([prior @ path for prior, path in zip(priors, (paths - center).T)])
        return np.sum(residuals**2) + np.sum(pull * (paths - center)), residuals, pull

    current, residuals, pull = misfit(paths)
    for _ in range(30):
        slopes = links.slopes(design, point, paths) * weight[:, :, None]
        root = scipy.linalg.cholesky_banded(links.path_precision(priors, slopes), lower=True)
        gradient = np.einsum("tj,tjk->tk", residuals, slopes) - pull
        step = scipy.linalg.cho_solve_banded((root, True), gradient.ravel()).reshape(paths.shape)
        if np.sum(step * gradient) < 1e-3 * len(paths):
            break
        while (trial := misfit(paths + step))[0] > current and abs(step).max() > 1e-6:
            step /= 2
        paths, (current, residuals, pull) = paths + step, trial
    return paths, root
