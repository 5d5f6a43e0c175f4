"""One group of channels given its inputs: a Bayesian linear regression on a shared basis."""

import math
from typing import NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined
from latentzoo.models.functional_factors import kernel_drift
from latentzoo.models.functional_factors.packing import FunctionalData
from latentzoo.numerics import batched, lanes, lapack
from latentzoo.numerics.batched import at
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store
from latentzoo.numerics.special import log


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
            start = (d * most + orders[b, d]) * width
            for t in range(0, width, WIDTH):
                factor = load(tables, start + t)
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
    regressors, filtered = np.empty((width, size)), kernel_drift.new_filtered(width, size)
    for t in range(width):
        for a in range(size):
            regressors[t, a] = basis[a, t] if a < functions else data.covariates[a - functions, t]
    value, columns = 0.0, filtered.innovations.shape[1]
    d_regressors, own = np.zeros((width, columns)), np.ones((3 + size + 1, WIDTH))
    for batch in range(data.batch_edges[g], data.batch_edges[g + 1]):
        first = data.channel_edges[g] + (batch - data.batch_edges[g]) * WIDTH
        count, place = (
            min(WIDTH, data.channel_edges[g + 1] - first),
            data.weight_edges[g] + (first - data.channel_edges[g]) * size,
        )
        sd = own[3:]
        for j in range(count):
            own[0, j], own[1, j], own[2, j] = (
                links.variance[first + j],
                links.drift_variance[first + j],
                links.timescale[first + j],
            )
            for a in range(size):
                sd[a, j] = links.weight_sd[place + j * size + a]
        noise, values = (load(own, 0), load(own, WIDTH), load(own, 2 * WIDTH)), data.values[batch]
        part, gram = kernel_drift.cross_products(filtered, regressors, values, data.present[batch], data.gaps, noise)
        # The readings come last. Their pivot is the residual sum of squares, plus the 1 that keeps it positive.
        matrix, log_determinant = batched.zeros(size + 1, size + 1, WIDTH), lanes.zeros(WIDTH)
        for a in range(size + 1):
            for b in range(a + 1):
                entry = load(gram, at(gram, a, b)) * load(sd, a * WIDTH) * load(sd, b * WIDTH)
                store(matrix, at(matrix, a, b), entry + 1.0 * (a == b))
        if len(weights):
            for j in range(count):
                _draw(matrix[:, :, j], sd[:, j], weights[place + j * size : place + (j + 1) * size])
            continue
        batched.invert(matrix, log_determinant)
        pivot = 1.0 / load(matrix, at(matrix, size, size))
        value += lanes.total(part - (load(log_determinant, 0) - log(pivot) + pivot - 1.0) * 0.5)

        # The residuals are the columns times (-weights, 1), and `moment` is that vector's second moment.
        moment = gram
        for a in range(size + 1):
            along = load(matrix, at(matrix, size, a)) * pivot * (pivot - 1.0)
            for b in range(size + 1):
                entry = load(matrix, at(matrix, a, b)) + along * load(matrix, at(matrix, size, b))
                store(moment, at(moment, a, b), entry * load(sd, a * WIDTH) * load(sd, b * WIDTH))
        d_noise = kernel_drift.gradient(filtered, regressors, values, data.gaps, noise, moment, d_regressors)
        for k, slope in enumerate(d_noise):
            store(own, k * WIDTH, slope)
        for j in range(count):
            d_links.variance[first + j], d_links.drift_variance[first + j] = own[0, j], own[1, j]
            d_links.timescale[first + j] = own[2, j]
            for a in range(size):
                d_links.weight_sd[place + j * size + a] = (moment[a, a, j] / sd[a, j] ** 2 - 1) / sd[a, j]
        for k in range(3):
            store(own, k * WIDTH, 1.0)
    d_basis = np.empty((functions, width))
    for t in range(width):
        for a in range(functions):
            d_basis[a, t] = d_regressors[t, a]
    return value, d_basis


@inlined
def _draw(augmented: np.ndarray, sd: np.ndarray, normals: np.ndarray) -> None:
    """Turn standard normals into one channel's weights, from the lower triangle of its regression."""
    size = len(normals)
    precision, mean = np.empty((size, size)), np.empty(size)
    for a in range(size):
        mean[a] = augmented[size, a]
        for b in range(a + 1):
            precision[b, a] = augmented[a, b]
    lapack.cholesky(precision)
    lapack.solve_lower(precision, mean)
    for a in range(size):
        mean[a] += normals[a]
    lapack.solve_upper(precision, mean)
    for a in range(size):
        normals[a] = mean[a] * sd[a]
