"""Latent paths as functions of their parameters and of independent standard normals.

How closely the data and the prior hold a path depends on the noises and the lengthscales, so together they form a
funnel, whether the path is centred or not. If the readings were linear in the path, it would be normal given those
parameters, with a mean m and a banded precision L L'. The sampler therefore moves z, where

    path = m + L'^-1 z

and m and L follow the parameters (Kleppe 2019). The linear model only chooses the coordinates: the density is exact.

A *source* is a process that is seen through the paths: each channel's noise, and then each factor's own prior. A
*warp* is a smooth change of a factor that the links can undo, so the readings hold it far less than the linear model
says. Warps therefore have coordinates of their own.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from latentzoo.compiler.calls import call
from latentzoo.compiler.jit import inlined, kernel
from latentzoo.numerics import banded, lanes, lapack
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store
from latentzoo.numerics.special import log
from latentzoo.priors.neighbours import NEIGHBOURS, Lags, filters, process_gradient

REACH = NEIGHBOURS + 1


class Linearised(NamedTuple):
    """Each source, to first order around some paths."""

    paths: np.ndarray
    """(rows, factors)"""
    residuals: np.ndarray
    """(rows, sources), NaN where missing."""
    slopes: np.ndarray
    """(rows, sources, factors): how fast the residuals fall."""
    lags: Lags
    warps: np.ndarray
    """(rows, factors, warps)"""


class Whitened(NamedTuple):
    leading: np.ndarray
    """The other parameters, unconstrained."""
    warp: np.ndarray
    z: np.ndarray
    processes: np.ndarray
    """(sources, 4), as `neighbours.filters` takes them."""


class PathData(NamedTuple):
    """The paths are laid out flat, so that their precision has the narrowest band: see `first` and `stride`."""

    reference: np.ndarray
    order: np.ndarray
    """The place of each value among the paths, row by row."""
    warps: np.ndarray
    """Orthonormal columns, padded."""
    first: np.ndarray
    stride: np.ndarray
    """Factor k at row t lies at first[k] + t * stride[k]. Only factors that share a source lie between its values."""
    residuals: np.ndarray
    slopes: np.ndarray
    """Rows run along the last axis, with a lane of empty ones at either end."""
    factor: np.ndarray
    edges: np.ndarray
    """The slopes from edges[s] on are those of source s, each for one factor."""
    distances: np.ndarray
    kind: np.ndarray
    """As in `Lags`, for each source, and -1 where it is missing."""
    density: np.ndarray
    """The address and the table of the log-density of the other parameters and the paths."""


def pack(linearised: Linearised, address: int, table: np.ndarray) -> PathData:
    (rows, factors), used = linearised.paths.shape, linearised.slopes.any(axis=0)
    own = [linearised.lags.among(present) for present in ~np.isnan(linearised.residuals.T)]
    kinds, (source, factor) = max(each.distances.shape[1] for each in own), np.nonzero(used)
    part = connected_components(used.T @ used)[1]
    order = np.argsort(np.tile(part, rows), kind="stable")
    warps = np.linalg.qr(linearised.warps.reshape(len(order), -1)[order])[0]

    def with_empty_rows(values: np.ndarray) -> np.ndarray:
        return np.pad(lanes.padded_rows(np.nan_to_num(values)), ((0, 0), (WIDTH, WIDTH)))

    packed = PathData(
        linearised.paths.ravel()[order],
        order,
        lanes.padded_rows(warps.T),
        np.argsort(order)[:factors],
        np.bincount(part)[part],
        with_empty_rows(linearised.residuals),
        with_empty_rows(linearised.slopes[:, source, factor]),
        factor,
        np.searchsorted(source, np.arange(len(own) + 1)),
        np.array([np.pad(each.distances, ((0, 0), (0, kinds - each.distances.shape[1])), "edge") for each in own]),
        np.array([each.kind for each in own]),
        np.array([address, table.ctypes.data]),
    )
    return PathData(*map(np.ascontiguousarray, packed))


@inlined
def _spread_taps(taps: np.ndarray, kind: np.ndarray, by_row: np.ndarray) -> None:
    for t in range(len(kind)):
        for lag in range(REACH):
            by_row[lag, np.uint64(WIDTH + t)] = taps[lag, np.uint64(kind[t])] if kind[t] >= 0 else 0.0


@inlined
def _source_precision(by_row: np.ndarray, precision: np.ndarray) -> None:
    """Between each row and the one d before it."""
    width = by_row.shape[1]
    for t in range(WIDTH, width - WIDTH, WIDTH):
        for d in range(REACH):
            entry = lanes.full(0.0)
            for lag in range(REACH - d):
                entry += load(by_row, lag * width + t + lag) * load(by_row, (lag + d) * width + t + lag)
            store(precision, d * width + t, entry)


@inlined
def _by_factor(flat: np.ndarray, data: PathData) -> np.ndarray:
    found = np.zeros((len(data.first), data.slopes.shape[1]))
    for k in range(len(found)):
        for t in range(data.kind.shape[1]):
            found[k, WIDTH + t] = flat[np.uint64(data.first[k] + t * data.stride[k])]
    return found


@inlined
def _flat(by_factor: np.ndarray, data: PathData, padding: int = 0) -> np.ndarray:
    flat = np.zeros(padding + len(data.reference))
    for k in range(len(by_factor)):
        for t in range(data.kind.shape[1]):
            flat[np.uint64(padding + data.first[k] + t * data.stride[k])] = by_factor[k, WIDTH + t]
    return flat


@inlined
def _exchange(blocks: np.ndarray, band: np.ndarray, data: PathData, to_band: bool) -> None:
    """Between a matrix as (factors, factors, lags, rows) and as a band."""
    for k in range(len(blocks)):
        for other in range(len(blocks)):
            within = abs(data.first[k] - data.first[other]) < min(data.stride[k], data.stride[other])
            for d in range(REACH if within else 0):
                apart, own = d * data.stride[k] + data.first[k] - data.first[other], blocks[k, other, d]
                for t in range(data.kind.shape[1]):
                    row = np.uint64(band.shape[1] + data.first[k] + t * data.stride[k])
                    if not to_band:
                        own[WIDTH + t] = band[row, np.uint64(apart)] if apart >= 0 else 0.0
                    elif apart >= 0:
                        band[row, np.uint64(apart)] = own[WIDTH + t]


@inlined
def _normal_equations(processes: np.ndarray, data: PathData) -> tuple[np.ndarray, np.ndarray]:
    """The paths' precision (factors, factors, lags, rows), and its product with their mean (factors, rows)."""
    factors, width, residuals, slopes = len(data.first), data.slopes.shape[1], data.residuals, data.slopes
    blocks, score = np.zeros((factors, factors, REACH, width)), np.zeros((factors, width))
    by_row, precision = np.zeros((REACH, width)), np.zeros((REACH, width))
    for s in range(len(data.kind)):
        _spread_taps(filters(data.distances[s], processes[s])[0], data.kind[s], by_row)
        _source_precision(by_row, precision)
        for t in range(WIDTH, width - WIDTH, WIDTH):
            pull = load(precision, t) * load(residuals, s * width + t)
            for d in range(1, REACH):
                pull += load(precision, d * width + t) * load(residuals, s * width + t - d)
                pull += load(precision, d * width + t + d) * load(residuals, s * width + t + d)
            for one in range(data.edges[s], data.edges[s + 1]):
                slope = load(slopes, one * width + t)
                accumulate(score, data.factor[one] * width + t, slope * pull)
                for other in range(data.edges[s], data.edges[s + 1]):
                    block = (data.factor[one] * factors + data.factor[other]) * REACH * width + t
                    for d in range(REACH):
                        entry = slope * load(precision, d * width + t) * load(slopes, other * width + t - d)
                        accumulate(blocks, block + d * width, entry)
    return blocks, score


@inlined
def _process_gradients(processes: np.ndarray, data: PathData, d_blocks: np.ndarray, d_score: np.ndarray) -> np.ndarray:
    """From the gradients in what `_normal_equations` returns."""
    (factors, width), residuals, slopes = d_score.shape, data.residuals, data.slopes
    by_row, d_precision = np.zeros((REACH, width)), np.zeros((REACH, width))
    d_processes, d_pull = np.empty(processes.shape), np.zeros(width)
    for s in range(len(data.kind)):
        taps, inverse = filters(data.distances[s], processes[s])
        _spread_taps(taps, data.kind[s], by_row)
        for t in range(WIDTH, width - WIDTH, WIDTH):
            entry = lanes.full(0.0)
            for one in range(data.edges[s], data.edges[s + 1]):
                entry += load(slopes, one * width + t) * load(d_score, data.factor[one] * width + t)
            store(d_pull, t, entry)
        for t in range(WIDTH, width - WIDTH, WIDTH):
            for d in range(REACH):
                entry = load(d_pull, t) * load(residuals, s * width + t - d)
                if d:
                    entry += load(d_pull, t - d) * load(residuals, s * width + t)
                for one in range(data.edges[s], data.edges[s + 1]):
                    for other in range(data.edges[s], data.edges[s + 1]):
                        block = ((data.factor[one] * factors + data.factor[other]) * REACH + d) * width + t
                        pair = load(slopes, one * width + t) * load(slopes, other * width + t - d)
                        entry += load(d_blocks, block) * pair
                store(d_precision, d * width + t, entry)
        d_taps = _tap_gradient(taps, data.kind[s], by_row, d_precision)
        process_gradient(data.distances[s], processes[s], inverse, d_taps, d_processes[s])
    return d_processes


@inlined
def _tap_gradient(taps: np.ndarray, kind: np.ndarray, by_row: np.ndarray, d_precision: np.ndarray) -> np.ndarray:
    width, d_taps, own = by_row.shape[1], np.zeros(taps.shape), np.empty((REACH, WIDTH))
    for t in range(WIDTH, width - WIDTH, WIDTH):
        for lag in range(REACH):
            entry = load(by_row, lag * width + t) * load(d_precision, t - lag)
            for other in range(REACH):
                between = abs(lag - other) * width + t - min(lag, other)
                entry += load(by_row, other * width + t) * load(d_precision, between)
            store(own, lag * WIDTH, entry)
        for row in range(t - WIDTH, min(t, len(kind))):
            if kind[row] >= 0:
                for lag in range(REACH):
                    d_taps[lag, np.uint64(kind[row])] += own[lag, np.uint64(row % WIDTH)]
    return d_taps


@inlined
def _idle_density(
    root: np.ndarray, warps: np.ndarray, count: int, z: np.ndarray, d_root: np.ndarray, d_z: np.ndarray
) -> float:
    """The part of z that would move the paths along the warps has no effect. It gets a standard normal density."""
    band, (size, width) = root.shape[1], warps.shape
    whitened = np.zeros((band + size, width))
    for i in range(size):
        for d in range(band):
            entry = root[band + i, d] if d else 1 / root[band + i, 0]
            for a in range(0, width, WIDTH):
                accumulate(whitened, (band + i - d) * width + a, load(warps, i * width + a) * entry)
    whitened = whitened[band:]
    gram, along = np.dot(whitened.T, whitened), np.dot(z, whitened)
    for a in range(count, width):
        gram[a, a] = 1.0
    value = lapack.cholesky(gram) / 2
    solved = along.copy()
    lapack.solve_lower(gram, solved)
    lapack.solve_upper(gram, solved)
    inverse, moment = lapack.inverse(gram), np.empty((width, width))
    for a in range(width):
        value -= along[a] * solved[a] / 2
        for b in range(width):
            moment[a, b] = inverse[a, b] + solved[a] * solved[b]
    d_whitened, projection = np.dot(whitened, moment), np.dot(whitened, solved)
    for i in range(size):
        d_z[i] -= projection[i]
        for a in range(0, width, WIDTH):
            accumulate(d_whitened, i * width + a, load(solved, a) * -z[i])
        for d in range(min(band, i + 1)):
            d_root[band + i, d] += lanes.dot(warps, i * width, d_whitened, (i - d) * width, width)
    return value


@kernel
def likelihood(at: Whitened, data: PathData, only_theta: bool = False) -> tuple:
    """The log-density with its Jacobian, its gradient, and all parameters with the paths in place of z."""
    first, size, band = len(at.leading), len(data.reference), REACH * max(data.stride)
    blocks, score = _normal_equations(at.processes, data)
    root, mean = np.zeros((band + size, band)), _flat(score, data, band)
    for i in range(band):
        root[i, 0] = 1.0
    _exchange(blocks, root, data, True)
    banded.cholesky(root)
    banded.solve_lower(root, mean)
    step, diagonal = np.zeros(band + size), np.ones(lanes.padded(size))
    for i in range(size):
        step[band + i], diagonal[i] = mean[band + i] + at.z[i], root[band + i, 0]
    banded.solve_upper(root, step)
    along = np.dot(step[band:], data.warps)
    for a in range(len(at.warp)):
        along[a] -= at.warp[a]
    theta, gradient, excess = np.empty(first + size), np.empty(first + size + 1), np.dot(data.warps, along)
    for i in range(first):
        theta[i] = at.leading[i]
    for i in range(size):
        theta[first + data.order[i]] = data.reference[i] + step[band + i] - excess[i]
    if only_theta:
        return 0.0, at, theta

    start, log_jacobian = np.int64(gradient.ctypes.data), lanes.full(0.0)
    failed = call(data.density[0], len(theta), theta.ctypes.data, start, start + 8 * len(theta), data.density[1])
    for i in range(0, len(diagonal), WIDTH):
        log_jacobian += log(load(diagonal, i))
    d_z = np.zeros(band + size)
    for i in range(size):
        d_z[band + i] = gradient[first + data.order[i]]
    along = np.dot(d_z[band:], data.warps)
    excess = np.dot(data.warps, along)
    for i in range(size):
        d_z[band + i] -= excess[i]
    banded.solve_lower(root, d_z)
    d_score, d_root = d_z.copy(), np.zeros(root.shape)
    banded.solve_upper(root, d_score)
    for i in range(band, band + size):
        for d in range(band):
            d_root[i, d] = -step[i] * d_z[np.uint64(i - d)] - d_score[i] * mean[np.uint64(i - d)]
        d_root[i, 0] -= root[i, 0]
    idle = _idle_density(root, data.warps, len(at.warp), at.z, d_root, d_z[band:])
    banded.cholesky_gradient(root, d_root)
    _exchange(blocks, d_root, data, False)
    d_processes = _process_gradients(at.processes, data, blocks, _by_factor(d_score[band:], data))
    value = np.nan if failed else gradient[-1] + lanes.total(log_jacobian) + idle
    slope = Whitened(gradient[:first].copy(), along[: len(at.warp)].copy(), d_z[band:].copy(), d_processes)
    return value, slope, theta
