"""The likelihood with the factors summed out: over their components if linear, over a grid if monotone."""

import numpy as np

from latentzoo.kernels import borrowing, inlined, kernel, lapack
from latentzoo.kernels.special import LOG_2PI
from latentzoo.models.multivariate_measurement.packing import MeasurementData
from latentzoo.priors.correlation import lkj_factor, lkj_gradient
from latentzoo.priors.sources import Law, law_gradient, law_values
from latentzoo.priors.summed import Rows, summed_likelihood


@kernel
def likelihood(values: tuple, data: MeasurementData) -> tuple[float, tuple]:
    flat_loading, intercept, error_sd, error_free, odds, gaps, factor_free, slopes = values
    columns, edges, law = len(intercept), data.block_edges, law_values(odds, gaps)
    factors, is_linear = len(law.spread), len(data.nodes) == 0
    loading = flat_loading.reshape(columns, factors)

    # The covariance is root root': the errors and, if linear, the noise within the factors' components.
    root, value, used = np.zeros((columns, columns + factors)), 0.0, 0
    blocks = np.zeros((columns, columns))
    for b in range(len(edges) - 1):
        low, size = edges[b], edges[b + 1] - edges[b]
        own, log_prior = lkj_factor(error_free[used : used + size * (size - 1) // 2], size, data.eta[0])
        value, used = value + log_prior, used + size * (size - 1) // 2
        for i in range(size):
            for j in range(size):
                blocks[low + i, low + j], root[low + i, low + j] = own[i, j], error_sd[low + i] * own[i, j]
    tie, log_prior = lkj_factor(factor_free, factors, data.eta[1])
    for i in range(columns if is_linear else 0):
        for k in range(factors):
            for m in range(factors):
                root[i, columns + m] += loading[i, k] * law.spread[k] * tie[k, m]

    seen, log_weight = _nodes(law, slopes, data)
    nodes = log_weight.shape[1]
    shifts = np.empty((factors * nodes, columns))
    for k in range(factors):
        for b in range(len(edges) - 1):
            for a in range(nodes):
                for i in range(edges[b], edges[b + 1]):
                    shifts[k * nodes + a, i] = loading[i, k] * seen[b, k, a] + intercept[i] * (k == 0)
    rows = Rows(data.values, data.weight, data.edges, data.present, data.cross, data.pointwise)
    summed, d_covariance, d_shifts, d_log_weight = summed_likelihood(
        np.dot(root, lapack.transpose(root)), shifts, log_weight, rows
    )
    d_root = np.dot(d_covariance, root)

    d_flat, d_intercept, d_seen = np.zeros(len(flat_loading)), np.zeros(columns), np.zeros(seen.shape)
    d_loading = d_flat.reshape(columns, factors)
    for k in range(factors):
        for b in range(len(edges) - 1):
            for a in range(nodes):
                for i in range(edges[b], edges[b + 1]):
                    d_loading[i, k] += d_shifts[k * nodes + a, i] * seen[b, k, a]
                    d_seen[b, k, a] += d_shifts[k * nodes + a, i] * loading[i, k]
                    d_intercept[i] += d_shifts[k * nodes + a, i] * (k == 0)
    d_law, d_slopes = _nodes_gradient(law, slopes, data, seen, d_seen, d_log_weight)
    d_tie = np.zeros((factors, factors))
    for i in range(columns if is_linear else 0):
        for k in range(factors):
            for m in range(factors):
                pull = 2 * d_root[i, columns + m]
                d_loading[i, k] += pull * law.spread[k] * tie[k, m]
                d_law.spread[k] += pull * loading[i, k] * tie[k, m]
                d_tie[k, m] += pull * loading[i, k] * law.spread[k]
    d_sd, d_free, used = np.zeros(columns), np.empty(len(error_free)), 0
    for b in range(len(edges) - 1):
        low, size = edges[b], edges[b + 1] - edges[b]
        own, d_own = np.empty((size, size)), np.empty((size, size))
        for i in range(size):
            for j in range(size):
                own[i, j], d_own[i, j] = (
                    blocks[low + i, low + j],
                    2 * d_root[low + i, low + j] * error_sd[low + i],
                )
                d_sd[low + i] += 2 * d_root[low + i, low + j] * own[i, j]
        for entry in lkj_gradient(own, d_own, size * (size - 1) // 2, data.eta[0]):
            d_free[used], used = entry, used + 1
    value += summed + log_prior + _hold_rotation(loading, data.pinned, d_loading)
    d_odds, d_gaps = law_gradient(law, d_law)
    d_factor_free = lkj_gradient(tie, d_tie, len(factor_free), data.eta[1])
    return value, (d_flat, d_intercept, d_sd, d_free, d_odds, d_gaps, d_factor_free, d_slopes)


@inlined
def _nodes(law: Law, slopes: np.ndarray, data: MeasurementData) -> tuple[np.ndarray, np.ndarray]:
    """What each block sees at each factor's nodes (blocks, factors, nodes), and the nodes' log weights."""
    factors, count = len(law.spread), len(data.nodes) or law.weight.shape[1]
    seen, log_weight = np.zeros((len(data.block_edges) - 1, factors, count)), np.empty((factors, count))
    for k in range(factors):
        for a in range(count):
            if len(data.nodes):
                x, weight = data.nodes[a], _density(law, k, data.nodes[a]) * (data.nodes[1] - data.nodes[0])
            else:
                x, weight = law.location[k, a], law.weight[k, a]
            log_weight[k, a] = np.log(weight)
            for b in range(len(seen)):
                seen[b, k, a] = x
                if b and len(slopes):
                    at, rise, mean = ((b - 1) * factors + k) * 4, 0.0, 0.0
                    for r in range(4):
                        rise, mean = rise + slopes[at + r] * data.ramps[a, r], mean + slopes[at + r] / 4
                    seen[b, k, a] = rise / mean
    return seen, log_weight


@borrowing
def _component(law: Law, k: int, c: int, x: float) -> float:
    z = (x - law.location[k, c]) / law.spread[k]
    return law.weight[k, c] * np.exp(-(z * z + LOG_2PI) / 2) / law.spread[k]


@borrowing
def _density(law: Law, k: int, x: float) -> float:
    density = 1e-200
    for c in range(law.weight.shape[1]):
        density += _component(law, k, c, x)
    return density


@inlined
def _nodes_gradient(
    law: Law,
    slopes: np.ndarray,
    data: MeasurementData,
    seen: np.ndarray,
    d_seen: np.ndarray,
    d_log_weight: np.ndarray,
) -> tuple[Law, np.ndarray]:
    blocks, factors, count = seen.shape
    d, d_slopes = (
        Law(np.zeros(law.weight.shape), np.zeros(law.weight.shape), np.zeros(factors)),
        np.zeros(len(slopes)),
    )
    for k in range(factors):
        for a in range(count):
            if not len(data.nodes):
                d.weight[k, a] = d_log_weight[k, a]
                for b in range(blocks):
                    d.location[k, a] += d_seen[b, k, a]
                continue
            x = data.nodes[a]
            pull = d_log_weight[k, a] / _density(law, k, x)
            for c in range(law.weight.shape[1]):
                share = pull * _component(law, k, c, x)
                z = (x - law.location[k, c]) / law.spread[k]
                d.weight[k, c] += share
                d.location[k, c] += share * z / law.spread[k]
                d.spread[k] += share * (z * z - 1) / law.spread[k]
            for b in range(1, blocks):
                at = ((b - 1) * factors + k) * 4
                mean = (slopes[at] + slopes[at + 1] + slopes[at + 2] + slopes[at + 3]) / 4
                for r in range(4):
                    d_slopes[at + r] += d_seen[b, k, a] * (data.ramps[a, r] - seen[b, k, a] / 4) / mean
    return d, d_slopes


@inlined
def _hold_rotation(loading: np.ndarray, pinned: np.ndarray, d_loading: np.ndarray) -> float:
    """Factors without skew can turn into each other freely. Nothing reported depends on that, so hold it still."""
    value = 0.0
    for k in range(len(pinned)):
        for m in range(k if pinned[k, 0] else 0):
            turn = 0.0
            for i in range(len(loading) if pinned[m, 0] else 0):
                turn += pinned[k, i] * loading[i, m] - pinned[m, i] * loading[i, k]
            value -= turn * turn / 2
            for i in range(len(loading)):
                d_loading[i, m] -= turn * pinned[k, i]
                d_loading[i, k] += turn * pinned[m, i]
    return value
