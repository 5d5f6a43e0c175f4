"""The density of the paths, and of the channels given them, with the links' weights integrated out.

A path is sampled as its mean, its log sd and its standardised shape. The links see only the shape, and
the ridge between the sd and the lengthscale becomes a straight line.
"""

import numpy as np

from latentzoo.kernels import inlined, kernel, lanes
from latentzoo.kernels.standardise import loosen, standardise
from latentzoo.models.functional_factors.kernel_links import (
    Links,
    basis_gradient,
    basis_values,
    group_likelihood,
)
from latentzoo.models.functional_factors.packing import FunctionalData
from latentzoo.priors.neighbours import path_density

# Only an index's direction matters. Its length gets a prior of this sd around 1.
INDEX_LENGTH_SD = 0.2


@kernel
def likelihood(values: tuple, data: FunctionalData) -> tuple[float, tuple]:
    lengthscale, noise, amplitude, link_lengthscale, index, path_mean, path_log_sd, loose = values
    factors, rows, width = len(lengthscale), len(data.kind), data.values.shape[1]
    shape, d_shape = np.zeros((factors, width)), np.zeros((factors, width))
    moments = np.empty((factors, 2))
    for k in range(factors):
        moments[k, 0], moments[k, 1] = standardise(loose[k::factors], shape[k])

    links = Links(noise, amplitude, link_lengthscale)
    d_links = Links(np.zeros(len(noise)), np.zeros(len(noise)), np.zeros(len(noise)))
    value, drawn, d_index = 0.0, 0, np.zeros(len(index))
    for g in range(len(data.groups) - 1):
        start, end = data.groups[g], data.groups[g + 1]
        own, weights = data.factors[start[2] : end[2]], index[start[3] : end[3]]
        mixing, length = _mixing(own, weights, factors)
        orders = data.orders[start[1] : end[1]]
        tables, basis = basis_values(np.dot(mixing, shape), orders, data.constants[0], rows)
        part, d_basis = group_likelihood(basis, start, end, links, d_links, data, drawn)
        value, drawn = value + part, drawn + len(orders) * (end[0] - start[0])
        if len(data.noise):
            continue
        d_inputs = basis_gradient(tables, orders, d_basis)
        for d in range(len(mixing)):
            for k in own:
                for t in range(rows):
                    d_shape[k, t] += mixing[d, k] * d_inputs[d, t]
        if len(weights):
            value += _index_gradient(mixing[0], length, own, shape, d_inputs[0], d_index[start[3] : end[3]])
    if len(data.noise):
        return value, values

    d_lengthscale, d_mean, d_log_sd = np.empty(factors), np.zeros(factors), np.empty(factors)
    d_loose, path = np.empty(len(loose)), lanes.empty(rows)
    for k in range(factors):
        sd, d_path = np.exp(path_log_sd[k]), np.zeros(rows)
        for t in range(rows):
            path[t] = path_mean[k] + sd * shape[k, t]
        part, d_log = path_density(path, lengthscale[k], data.distances, data.kind, d_path)
        # The Jacobian of these polar coordinates is sd^(rows - 1).
        value += part + (rows - 1) * path_log_sd[k]
        d_lengthscale[k], d_log_sd[k] = d_log / lengthscale[k], rows - 1
        for t in range(rows):
            d_mean[k] += d_path[t]
            d_log_sd[k] += d_path[t] * sd * shape[k, t]
            d_shape[k, t] += d_path[t] * sd
        value += loosen(shape[k], moments[k, 0], moments[k, 1], d_shape[k], d_loose[k::factors])
    return value, (d_lengthscale, d_links[0], d_links[1], d_links[2], d_index, d_mean, d_log_sd, d_loose)


@inlined
def _mixing(own: np.ndarray, weights: np.ndarray, factors: int) -> tuple[np.ndarray, float]:
    """(inputs, factors): a group's inputs from the factors. Also the length of its index's weights."""
    mixing, square = np.zeros((1 if len(weights) else len(own), factors)), 0.0
    for weight in weights:
        square += weight * weight
    for d in range(len(own)):
        if len(weights):
            mixing[0, own[d]] = weights[d] / np.sqrt(square)
        else:
            mixing[d, own[d]] = 1.0
    return mixing, np.sqrt(square)


@inlined
def _index_gradient(
    direction: np.ndarray,
    length: float,
    own: np.ndarray,
    shape: np.ndarray,
    d_input: np.ndarray,
    d_weights: np.ndarray,
) -> float:
    """Returns the log prior of the index's length."""
    along, excess = 0.0, (length - 1) / INDEX_LENGTH_SD
    for d in range(len(own)):
        dot = 0.0
        for t in range(len(d_input)):
            dot += d_input[t] * shape[own[d], t]
        d_weights[d], along = dot, along + dot * direction[own[d]]
    for d in range(len(own)):
        d_weights[d] = (d_weights[d] - along * direction[own[d]]) / length - excess / INDEX_LENGTH_SD * direction[
            own[d]
        ]
    return -excess * excess / 2
