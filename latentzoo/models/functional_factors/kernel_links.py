"""One group of channels given its inputs: a Bayesian linear regression on a shared basis."""

import math
from typing import NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined
from latentzoo.models.functional_factors import kernel_drift
from latentzoo.models.functional_factors.packing import FunctionalData
from latentzoo.numerics import lanes, lapack
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store


class Links(NamedTuple):
    """By channel, in the order of the groups."""

    variance: np.ndarray
    drift_variance: np.ndarray
    timescale: np.ndarray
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
    """The log-likelihood and its gradient in the basis. The covariates join the basis.

    If `weights` holds standard normals, it only turns the group's into a draw of its links' weights.
    """
    functions, width = basis.shape
    size = functions + len(data.covariates)
    # A channel's readings are the last column, so that one pass of the smoother serves them and the regressors.
    wide = lanes.padded(size + 1)
    columns, d_columns = lanes.zeros(width * wide).reshape(width, wide), lanes.zeros(width * wide).reshape(width, wide)
    for t in range(width):
        for a in range(size):
            columns[t, a] = basis[a, t] if a < functions else data.covariates[a - functions, t]
    drift, other_drift = lanes.empty(width * wide).reshape(width, wide), np.empty((width, wide))
    scores, other_scores = lanes.empty(width * wide).reshape(width, wide), np.empty((width, wide))
    value, smoother = 0.0, kernel_drift.new_smoother(width)
    matrix, mean, moment = np.empty((size, size)), np.empty(size), np.zeros((wide, wide))
    for j in range(data.channel_edges[g], data.channel_edges[g + 1]):
        place = data.weight_edges[g] + (j - data.channel_edges[g]) * size
        sd, noise = (
            links.weight_sd[place : place + size],
            (links.variance[j], links.drift_variance[j], links.timescale[j]),
        )
        for t in range(width):
            columns[t, size] = data.values[j, t]
        value += kernel_drift.factorise(smoother, data.present[j], data.gaps, noise[0], noise[1], noise[2])
        kernel_drift.smooth(smoother, columns, drift, scores)
        gram = np.dot(columns.T, scores)
        for a in range(size):
            for b in range(size):
                matrix[a, b] = gram[a, b] * sd[a] * sd[b]
            matrix[a, a] += 1.0
            mean[a] = gram[a, size] * sd[a]
        value -= (lapack.cholesky(matrix) + gram[size, size]) / 2
        lapack.solve_lower(matrix, mean)
        for a in range(size):
            value += mean[a] * mean[a] / 2
            mean[a] += weights[place + a] if len(weights) else 0.0
        lapack.solve_upper(matrix, mean)
        if len(weights):
            for a in range(size):
                weights[place + a] = mean[a] * sd[a]
            continue

        # The residuals are the columns times (-weights, 1), and `moment` is that vector's second moment.
        covariance = lapack.inverse(matrix)
        for a in range(size):
            d_links.weight_sd[place + a] = (mean[a] * mean[a] + covariance[a, a] - 1) / sd[a]
            moment[a, size] = moment[size, a] = -mean[a] * sd[a]
            for b in range(size):
                moment[a, b] = (covariance[a, b] + mean[a] * mean[b]) * sd[a] * sd[b]
        moment[size, size] = 1.0
        kernel_drift.smooth(smoother, np.dot(columns, moment), other_drift, other_scores)
        for at in range(0, width * wide, WIDTH):
            accumulate(d_columns, at, -load(other_scores, at))
        d_noise = kernel_drift.noise_gradient(smoother, data.gaps, (drift, other_drift), (scores, other_scores))
        d_links.variance[j], d_links.drift_variance[j] = d_noise[0] / noise[0], d_noise[1] / noise[1]
        d_links.timescale[j] = d_noise[2] / (noise[2] * noise[2])
    return value, lapack.transpose(d_columns)
