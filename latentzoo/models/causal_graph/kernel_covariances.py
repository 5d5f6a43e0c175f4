"""The quasi-likelihood of the sample's regressions under a path model."""

import numpy as np

from latentzoo.kernels import inlined, kernel
from latentzoo.models.causal_graph.covariances import PathData
from latentzoo.models.causal_graph.kernel import total_effects


@kernel
def likelihood(values: tuple, data: PathData) -> tuple[float, tuple]:
    weights, coefs, sd = values
    columns, count, edges, pairs = data.sizes[0], data.sizes[1], data.edges, data.pairs
    paths = total_effects(weights, edges, count)
    mixing, scaled, kept = np.zeros((count, count)), np.zeros((count, count)), np.zeros((count, count))
    for i in range(count):
        mixing[i, i] = kept[i, i] = 1.0
        scaled[i, i] = sd[i] * sd[i] if i < columns else 1.0
    for k in range(len(coefs)):
        i, j = pairs[k, 0], pairs[k, 1]
        mixing[i, j], scaled[i, j], kept[i, j], kept[j, i] = coefs[k], coefs[k] * scaled[j, j], 1.0, 1.0
    true = np.dot(np.dot(paths, _masked(np.dot(scaled, mixing.T), kept)), paths.T)
    seen = true.copy()
    for k in range(len(data.errors)):
        seen[data.errors[k], data.errors[k]] += sd[columns + k] * sd[columns + k]

    value, d_seen = _regressions_density(seen, data)
    d_paths = np.dot(paths.T, d_seen)
    d_noise, d_edges = _masked(np.dot(d_paths, paths), kept), np.dot(d_paths, true)
    d_mixing = np.dot(d_noise, mixing)
    d_weights, d_coefs, d_sd = np.empty(len(weights)), np.empty(len(coefs)), np.zeros(len(sd))
    for e in range(len(weights)):
        d_weights[e] = 2 * d_edges[edges[e, 0], edges[e, 1]]
    for k in range(len(coefs)):
        d_coefs[k] = 2 * d_mixing[pairs[k, 0], pairs[k, 1]] * scaled[pairs[k, 1], pairs[k, 1]]
    for j in range(columns):
        for i in range(columns):
            d_sd[j] += 2 * sd[j] * mixing[i, j] * d_mixing[i, j]
    for k in range(len(data.errors)):
        d_sd[columns + k] = 2 * sd[columns + k] * d_seen[data.errors[k], data.errors[k]]
    return value, (d_weights, d_coefs, d_sd)


@inlined
def _masked(matrix: np.ndarray, kept: np.ndarray) -> np.ndarray:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] *= kept[i, j]
    return matrix


@inlined
def _regressions_density(covariance: np.ndarray, data: PathData) -> tuple[float, np.ndarray]:
    """The log-density, and its symmetric gradient in `covariance`, of which only the columns' block counts."""
    size, order, count = data.sizes[0], data.order, len(data.regressions)
    # Row i takes the variables to the residual of the i-th column in order on those before it.
    residual, variance, gap = np.zeros((size, len(covariance))), np.zeros(size), data.regressions.copy()
    for i in range(size):
        residual[i, order[i]] = 1.0
        variance[i] = covariance[order[i], order[i]]
        for k in range(i):
            shared = 0.0
            for j in range(size):
                shared += covariance[order[i], j] * residual[k, j]
            variance[i] -= shared * shared / variance[k]
            for j in range(size):
                residual[i, j] -= shared / variance[k] * residual[k, j]
        for j in range(i):
            gap[i * (i - 1) // 2 + j] += residual[i, order[j]]
        gap[count - size + i] -= np.log(variance[i])
    whitened = np.dot(gap, data.whitener)
    score, inner = np.dot(data.whitener, whitened), np.zeros((size, size))
    for i in range(size):
        inner[i, i] = score[count - size + i] / variance[i]
        for k in range(i):
            for j in range(i):
                inner[i, k] += score[i * (i - 1) // 2 + j] * residual[k, order[j]] / (2 * variance[k])
            inner[k, i] = inner[i, k]
    return -np.dot(whitened, whitened) / 2, np.dot(np.dot(residual.T, inner), residual)
