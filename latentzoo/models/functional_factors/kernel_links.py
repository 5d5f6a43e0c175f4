"""One group of channels given its inputs: a Bayesian linear regression on a shared basis."""

import math
from typing import NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined
from latentzoo.models.functional_factors.packing import FunctionalData
from latentzoo.numerics import lanes, lapack
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store
from latentzoo.numerics.special import LOG_2PI


class Links(NamedTuple):
    """By channel, in the order of the groups."""

    variance: np.ndarray
    """Of the noise."""
    weight_sd: np.ndarray
    """The prior's, of each channel's weights in turn."""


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
    basis: np.ndarray, g: int, links: Links, d_links: Links, data: FunctionalData, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The log-likelihood and its gradient in the basis. A channel with gaps takes their rows back out of the
    shared Gram matrix, so the cost grows with the missing cells and not with channels times rows.

    If `weights` holds standard normals, it only turns the group's into a draw of its links' weights.
    """
    (size, width), first, end, rows = basis.shape, data.channel_edges[g], data.channel_edges[g + 1], len(data.kind)
    y, present = data.values[first:end], data.present[first:end]
    shared, projections = np.dot(basis, basis.T), np.dot(y, basis.T)
    value, matrix = 0.0, np.empty((size, size))
    uncertainty, means = np.zeros((size, size)), np.empty((len(y), size))
    d_basis, precisions, freedom = np.zeros((size, width)), np.empty(len(y)), np.zeros(len(y))
    for c in range(len(y)):
        mean, place = means[c], data.weight_edges[g] + c * size
        precision = precisions[c] = 1 / links.variance[first + c]
        sd = links.weight_sd[place : place + size]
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
        if len(weights):
            for a in range(size):
                mean[a] += weights[place + a]
        lapack.solve_upper(matrix, mean)
        if len(weights):
            for a in range(size):
                weights[place + a] = mean[a] * sd[a]
            continue

        covariance = lapack.inverse(matrix)
        freedom[c] = size - rows + len(gaps)
        for a in range(size):
            value -= mean[a] * mean[a] / 2
            freedom[c] -= covariance[a, a]
            d_links.weight_sd[place + a] = (mean[a] * mean[a] + covariance[a, a] - 1) / sd[a]
            mean[a] *= sd[a]
            weight = sd[a] * precision
            for b in range(size):
                matrix[a, b] = covariance[a, b] * weight * sd[b]
                uncertainty[a, b] += matrix[a, b]
        if len(gaps):
            restored = np.dot(at_gaps, matrix)
            for i in range(len(gaps)):
                for a in range(size):
                    d_basis[a, np.uint64(gaps[i])] += restored[i, a]
    if len(weights):
        return value, d_basis

    scores = np.dot(means, basis)
    for c in range(len(y)):
        square, precision = 0.0, precisions[c]
        for t in range(width):
            residual = (y[c, t] - scores[c, t]) * present[c, t]
            square += residual * residual
            scores[c, t] = residual * precision
        value -= square * precision / 2
        d_links.variance[first + c] = (square * precision + freedom[c]) * precision / 2
    fitted, uncertain = np.dot(means.T, scores), np.dot(uncertainty, basis)
    for at in range(0, size * width, WIDTH):
        accumulate(d_basis, at, load(fitted, at) - load(uncertain, at))
    return value, d_basis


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
