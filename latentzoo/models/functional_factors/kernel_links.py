"""One group of channels given its inputs: a Bayesian linear regression on a shared basis."""

import math
from typing import NamedTuple

import numpy as np

from latentzoo.kernels import inlined, lanes, lapack
from latentzoo.kernels.lanes import WIDTH, accumulate, load, store
from latentzoo.kernels.special import LOG_2PI
from latentzoo.models.functional_factors.packing import FunctionalData


class Links(NamedTuple):
    noise: np.ndarray
    amplitude: np.ndarray
    lengthscale: np.ndarray


@inlined
def basis_values(inputs: np.ndarray, orders: np.ndarray, boundary: float, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each input's functions and their slopes (2, inputs, orders, rows), and their products (functions, rows)."""
    count, width = inputs.shape
    most, rate = 3, math.pi / (2 * boundary)
    for b in range(len(orders)):
        most = max(most, orders[b, 0] + 1)
    tables = lanes.zeros(2 * count * most * width).reshape(2, count, most, width)
    for d in range(count):
        own, slope = tables[0, d], tables[1, d]
        for t in range(rows):
            angle = (inputs[d, t] + boundary) * rate
            own[0, t], own[1, t], own[2, t] = 1.0, inputs[d, t], math.sin(angle)
            slope[1, t], slope[2, t] = 1.0, math.cos(angle)
        for t in range(0, width, WIDTH):
            first_sine, first_cosine = load(own, 2 * width + t), load(slope, 2 * width + t)
            sine, cosine = first_sine, first_cosine
            for order in range(2, most):
                store(own, order * width + t, sine)
                store(slope, order * width + t, cosine * ((order - 1) * rate))
                sine, cosine = (
                    sine * first_cosine + cosine * first_sine,
                    cosine * first_cosine - sine * first_sine,
                )
    basis = lanes.empty(len(orders) * width).reshape(len(orders), width)
    for b in range(len(orders)):
        for d in range(count):
            at = (d * most + orders[b, d]) * width
            for t in range(0, width, WIDTH):
                factor = load(tables, at + t)
                store(basis, b * width + t, factor * load(basis, b * width + t) if d else factor)
    return tables, basis


@inlined
def basis_gradient(tables: np.ndarray, orders: np.ndarray, d_basis: np.ndarray) -> np.ndarray:
    _, count, most, width = tables.shape
    d_inputs = np.zeros((count, width))
    for b in range(len(orders)):
        for d in range(count):
            for t in range(0, width, WIDTH):
                term = load(d_basis, b * width + t)
                for e in range(count):
                    term *= load(tables, (((e == d) * count + e) * most + orders[b, e]) * width + t)
                accumulate(d_inputs, d * width + t, term)
    return d_inputs


@inlined
def group_likelihood(
    basis: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    links: Links,
    d_links: Links,
    data: FunctionalData,
    drawn: int,
) -> tuple[float, np.ndarray]:
    """The log-likelihood and its gradient in the basis. A channel with gaps takes their rows back out of the
    shared Gram matrix, so the cost grows with the missing cells and not with channels times rows.
    """
    size, width = basis.shape
    y, present = data.values[start[0] : end[0]], data.present[start[0] : end[0]]
    frequency, rows = data.squared_frequency[start[1] : end[1]], len(data.kind)
    shared, projections = np.dot(basis, basis.T), np.dot(y, basis.T)
    value, sd, matrix = 0.0, np.empty(size), np.empty((size, size))
    spread, means = np.zeros((size, size)), np.empty((len(y), size))
    d_basis, precisions, doubts = np.zeros((size, width)), np.empty(len(y)), np.zeros(len(y))
    for c in range(len(y)):
        j, mean = data.channel[start[0] + c], means[c]
        precision = precisions[c] = 1 / (data.constants[1] * data.constants[1] + links.noise[j] * links.noise[j])
        _prior_sd(links.amplitude[j], links.lengthscale[j], frequency, start[4], data.constants[0], sd)
        gaps, at_gaps = _gaps(present[c], rows, basis)
        lost = np.dot(at_gaps.T, at_gaps) if len(gaps) else shared
        for a in range(size):
            scale, share = sd[a] * precision, 1.0 * (len(gaps) > 0)
            for b in range(size):
                matrix[a, b] = (shared[a, b] - share * lost[a, b]) * scale * sd[b]
            matrix[a, a] += 1.0
            mean[a] = projections[c, a] * scale
        value += ((rows - len(gaps)) * (math.log(precision) - LOG_2PI) - lapack.cholesky(matrix)) / 2
        lapack.solve_lower(matrix, mean)
        for a in range(size if len(data.noise) else 0):
            mean[a] += data.noise[drawn + c * size + a]
        lapack.solve_upper(matrix, mean)
        if len(data.noise):
            for a in range(size):
                data.noise[drawn + c * size + a] = mean[a] * sd[a]
            continue

        covariance, scale = lapack.inverse(matrix), links.lengthscale[j]
        doubts[c] = size - rows + len(gaps)
        for a in range(size):
            value -= mean[a] * mean[a] / 2
            doubts[c] -= covariance[a, a]
            d_log_sd = (mean[a] * mean[a] + covariance[a, a] - 1) * (frequency[a] > 0)
            d_links.amplitude[j] += d_log_sd / links.amplitude[j]
            d_links.lengthscale[j] += d_log_sd * (start[4] / scale - scale * frequency[a]) / 2
            mean[a] *= sd[a]
            weight = sd[a] * precision
            for b in range(size):
                matrix[a, b] = covariance[a, b] * weight * sd[b]
                spread[a, b] += matrix[a, b]
        if len(gaps):
            restored = np.dot(at_gaps, matrix)
            for i in range(len(gaps)):
                for a in range(size):
                    d_basis[a, np.uint64(gaps[i])] += restored[i, a]
    if len(data.noise):
        return value, d_basis

    pulls = np.dot(means, basis)
    for c in range(len(y)):
        j, square, precision = data.channel[start[0] + c], 0.0, precisions[c]
        for t in range(width):
            residual = (y[c, t] - pulls[c, t]) * present[c, t]
            square += residual * residual
            pulls[c, t] = residual * precision
        value -= square * precision / 2
        d_links.noise[j] = (square * precision + doubts[c]) * precision * links.noise[j]
    fitted, doubted = np.dot(means.T, pulls), np.dot(spread, basis)
    for at in range(0, size * width, WIDTH):
        accumulate(d_basis, at, load(fitted, at) - load(doubted, at))
    return value, d_basis


@inlined
def _prior_sd(
    amplitude: float, lengthscale: float, frequency: np.ndarray, inputs: int, boundary: float, out: np.ndarray
) -> None:
    """As `Basis.prior_sd`, kept above the numbers that processors handle slowly."""
    peak = amplitude * math.exp(inputs / 2 * (LOG_2PI / 2 + math.log(lengthscale / boundary)))
    for a in range(len(out)):
        out[a] = peak * math.exp(-min(lengthscale * lengthscale * frequency[a] / 4, 60.0)) if frequency[a] else 1.0


@inlined
def _gaps(present: np.ndarray, rows: int, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that a channel misses, and the basis there: (gaps, functions)."""
    gaps, count = np.empty(rows, np.int64), 0
    for t in range(rows):
        gaps[np.uint64(count)] = t
        count += present[t] == 0
    values = np.empty((count, len(basis)))
    for i in range(count):
        for a in range(len(basis)):
            values[i, a] = basis[a, np.uint64(gaps[i])]
    return gaps[:count], values
