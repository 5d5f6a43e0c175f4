"""The density of the paths, and of the channels given them, with the links' weights integrated out.

A path is sampled as its mean, its log sd and its standardised shape. The links see only the shape, and
the ridge between the sd and the lengthscale becomes a straight line.
"""

from typing import NamedTuple

import numpy as np

from latentzoo.compiler.jit import kernel
from latentzoo.models.functional_factors.kernel_links import (
    Links,
    basis_gradient,
    basis_values,
    group_likelihood,
)
from latentzoo.models.functional_factors.packing import FunctionalData
from latentzoo.numerics import lanes
from latentzoo.numerics.standardise import loosen, standardise
from latentzoo.priors.neighbours import path_density

NO_NOISE = np.zeros(0)


class Functional(NamedTuple):
    lengthscale: np.ndarray
    roughness: np.ndarray
    path_mean: np.ndarray
    path_log_sd: np.ndarray
    loose: np.ndarray
    """The paths before they are standardised, row by row."""
    pattern: np.ndarray
    """(factors, waves): the trend and the seasons of the standardised paths."""
    mixing: np.ndarray
    """(each group's inputs in turn, factors)"""
    variance: np.ndarray
    drift_variance: np.ndarray
    timescale: np.ndarray
    weight_sd: np.ndarray
    """As in `Links`."""


def draw_weights(at: Functional, data: FunctionalData, noise: np.ndarray) -> np.ndarray:
    """The links' weights from their posterior, given standard normals."""
    return likelihood(at, data, noise)[2]


@kernel
def likelihood(at: Functional, data: FunctionalData, noise: np.ndarray = NO_NOISE) -> tuple:
    """The value and its gradient. Given `noise`, it stops at a draw of the links' weights."""
    lengthscale, path_mean, path_log_sd, loose = at.lengthscale, at.path_mean, at.path_log_sd, at.loose
    factors, rows, width = len(lengthscale), len(data.kind), data.values.shape[1]
    shape, d_shape = np.zeros((factors, width)), np.zeros((factors, width))
    moments = np.empty((factors, 2))
    for k in range(factors):
        moments[k, 0], moments[k, 1] = standardise(loose[k::factors], shape[k])

    links, channels = Links(at.variance, at.drift_variance, at.timescale, at.weight_sd), len(at.variance)
    d_links = Links(np.empty(channels), np.empty(channels), np.empty(channels), np.empty(len(at.weight_sd)))
    value, weights, d_mixing = 0.0, noise.copy(), np.zeros(at.mixing.shape)
    for g in range(len(data.channel_edges) - 1):
        first, orders = data.input_edges[g], data.orders[data.basis_edges[g] : data.basis_edges[g + 1]]
        mixing = at.mixing[first : data.input_edges[g + 1]]
        tables, basis = basis_values(np.dot(mixing, shape), orders, data.boundaries[g], rows)
        part, d_basis = group_likelihood(basis, g, links, d_links, data, weights)
        value += part
        if len(noise):
            continue
        d_inputs = basis_gradient(tables, orders, d_basis)
        for d in range(len(mixing)):
            for k in range(factors):
                d_mixing[first + d, k] = lanes.dot(d_inputs, d * width, shape, k * width, width)
                for t in range(rows):
                    d_shape[k, t] += mixing[d, k] * d_inputs[d, t]
    if len(noise):
        return value, at, weights

    d_lengthscale, d_roughness, d_log_sd = np.empty(factors), np.empty(factors), np.empty(factors)
    d_mean = np.zeros(factors)
    d_loose, d_pattern, path = np.empty(len(loose)), np.empty(at.pattern.shape), lanes.empty(rows)
    regular = np.dot(at.pattern, data.waves)
    for k in range(factors):
        sd, d_path = np.exp(path_log_sd[k]), np.zeros(width)
        for t in range(rows):
            path[t] = path_mean[k] + sd * (shape[k, t] - regular[k, t])
        part, d_lengthscale[k], d_roughness[k] = path_density(
            path, lengthscale[k], at.roughness[k], data.distances, data.kind, d_path
        )
        # The Jacobian of these polar coordinates is sd^(rows - 1).
        value += part + (rows - 1) * path_log_sd[k]
        d_log_sd[k] = rows - 1
        for t in range(rows):
            d_mean[k] += d_path[t]
            d_log_sd[k] += d_path[t] * (path[t] - path_mean[k])
            d_shape[k, t] += d_path[t] * sd
        for a in range(len(data.waves)):
            d_pattern[k, a] = -sd * lanes.dot(d_path, 0, data.waves, a * width, width)
        value += loosen(shape[k], moments[k, 0], moments[k, 1], d_shape[k], d_loose[k::factors])
    return (
        value,
        Functional(
            d_lengthscale,
            d_roughness,
            d_mean,
            d_log_sd,
            d_loose,
            d_pattern,
            d_mixing,
            d_links.variance,
            d_links.drift_variance,
            d_links.timescale,
            d_links.weight_sd,
        ),
        weights,
    )
