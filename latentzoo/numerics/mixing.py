"""Rank-normalised split R-hat, bulk ESS and tail ESS (Vehtari et al. 2021) for many values at once.

ArviZ computes the same numbers one value at a time, which takes as long as a collapsed model's sampling.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import scipy.fft
import xarray as xr
from scipy.special import ndtri

from latentzoo.compiler.jit import inlined, kernel

MOST_RHAT = 1.01
LEAST_ESS = 400


def chain_diagnostics(posterior: xr.Dataset, spread: Callable = map) -> xr.Dataset:
    """R-hat, bulk and tail ESS of every value, along the dimension `diagnostic`. NaN for constants."""
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    flat = [x.to_numpy().reshape(chains, draws, -1) for x in posterior.values()]

    def of(part: np.ndarray) -> np.ndarray:
        series, found = np.ascontiguousarray(part.transpose(2, 0, 1)), np.full((3, part.shape[2]), np.nan)
        if (varying := np.ptp(series, axis=(1, 2)) > 1e-12 * abs(series).max(axis=(1, 2))).any():
            found[:, varying] = r_hat_and_ess(series[varying])
        return found

    found = np.hstack(list(spread(of, [x[..., k : k + 16] for x in flat for k in range(0, x.shape[-1], 16)])))
    pieces = np.split(found, np.cumsum([x.shape[-1] for x in flat])[:-1], axis=1)
    variables = {
        name: (("diagnostic", *x.dims[2:]), piece.reshape(3, *x.shape[2:]))
        for (name, x), piece in zip(posterior.items(), pieces)
    }
    coords = {name: labels for name, labels in posterior.coords.items() if name not in ("chain", "draw")}
    return xr.Dataset(variables, {**coords, "diagnostic": ["r_hat", "ess_bulk", "ess_tail"]})


def shortfall(values: xr.DataArray) -> np.ndarray:
    r_hat, bulk, tail = values.to_numpy()
    return np.asarray(np.fmax((r_hat - 1) / (MOST_RHAT - 1), LEAST_ESS / np.fmin(bulk, tail)))


def r_hat_and_ess(series: np.ndarray) -> np.ndarray:
    """Shape (values, chains, draws) to (3, values)."""
    half = series.shape[2] // 2
    split = np.concatenate([series[..., :half], series[..., -half:]], axis=1)
    flat = split.reshape(len(split), -1).astype(float, copy=False)
    size, scores, folded = flat.shape[1], np.empty(flat.shape), np.empty(flat.shape)
    order = np.argsort(flat, axis=1)
    _normal_scores(flat, order, _quantiles(size), scores, folded)
    tails = (flat <= np.take_along_axis(flat, order[:, int(share * (size - 1)), None], 1) for share in (0.05, 0.95))
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.fmax(*(_r_hat(x.reshape(split.shape)) for x in (scores, folded)))
        tail = np.fmin(*(_ess(x.reshape(split.shape)) for x in tails))
        return np.array([r_hat, _ess(scores.reshape(split.shape)), tail])


@cache
def _quantiles(size: int) -> np.ndarray:
    """For the ranks 1, 1.5, 2 and so on."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


@kernel
def _normal_scores(
    flat: np.ndarray, orders: np.ndarray, quantiles: np.ndarray, scores: np.ndarray, folded: np.ndarray
) -> None:
    """Fill in those of the values, and those of their distances from the median."""
    size = flat.shape[1]
    ordered, distances, outward = np.empty(size), np.empty(size), np.empty(size, np.int64)
    for row in range(len(flat)):
        order, below, above = orders[row], size // 2 - 1, size // 2
        for i in range(size):
            ordered[i] = flat[row, order[i]]
        median = (ordered[below] + ordered[above]) / 2
        for i in range(size):
            is_below = above == size or (below >= 0 and median - ordered[below] < ordered[above] - median)
            nearest = below if is_below else above
            distances[i], outward[i] = abs(ordered[nearest] - median), order[nearest]
            below, above = below - is_below, above + 1 - is_below
        _score(ordered, order, quantiles, scores[row])
        _score(distances, outward, quantiles, folded[row])


@inlined
def _score(ordered: np.ndarray, order: np.ndarray, quantiles: np.ndarray, scores: np.ndarray) -> None:
    """Tied values share the mean of their ranks."""
    first = 0
    for last in range(len(order)):
        if last + 1 == len(order) or ordered[last + 1] != ordered[last]:
            for i in range(first, last + 1):
                scores[order[i]] = quantiles[first + last]
            first = last + 1


def _r_hat(chains: np.ndarray) -> np.ndarray:
    between, within = chains.mean(axis=2).var(axis=1, ddof=1), chains.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + 1 - 1 / chains.shape[2])


def _ess(chains: np.ndarray) -> np.ndarray:
    """With Geyer's initial monotone sequence."""
    chains = chains.astype(np.float32)
    draws, means = chains.shape[2], chains.mean(axis=2, keepdims=True)
    length = scipy.fft.next_fast_len(2 * draws, real=True)
    power = (abs(scipy.fft.rfft(chains - means, length)) ** 2).mean(axis=1)
    covariance = scipy.fft.irfft(power, length)[:, :draws].astype(float) / draws
    within = covariance[:, :1] * draws / (draws - 1)
    correlation = 1 - (within - covariance) / (covariance[:, :1] + means.var(axis=1, ddof=1))
    correlation[:, 0] = 1

    count = (draws - 1) // 2
    even = correlation[:, : 2 * count : 2]
    pairs = even + correlation[:, 1 : 2 * count : 2]
    positive = np.logical_and.accumulate(pairs > 0, axis=1)
    positive[:, -1] = False
    last = np.take_along_axis(even, positive.sum(axis=1, keepdims=True), axis=1)[:, 0]
    time = 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=positive) - 1 + np.maximum(last, 0)
    size = chains.shape[1] * draws
    return size / np.maximum(time, 1 / np.log10(size))
