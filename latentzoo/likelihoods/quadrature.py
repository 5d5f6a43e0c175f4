"""A row's latents integrated out on weighted nodes, which are placed by its Gaussian from expectation propagation.

Each row turns its nodes at random, so that the errors of many rows cancel instead of adding up.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from latentzoo.compiler.jit import kernel
from latentzoo.likelihoods import cells, factors, propagation
from latentzoo.likelihoods.factors import TILE, FactorData, Factors
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store
from latentzoo.numerics.special import exp, log

NODES = 300
# With more latents than this, a product of Gauss-Hermite rules is too coarse, and the nodes are quasi-random.
MOST_HERMITE = 4


class QuadratureData(NamedTuple):
    """`FactorData`, then the nodes."""

    cells: np.ndarray
    side: np.ndarray
    kinds: np.ndarray
    cut_edges: np.ndarray
    regressors: np.ndarray
    moderators: np.ndarray
    weight: np.ndarray
    group: np.ndarray
    nodes: np.ndarray
    """(nodes, latents): a row's latents at one are center + root @ node."""
    log_weight: np.ndarray
    center: np.ndarray
    root: np.ndarray
    log_volume: np.ndarray
    guess: np.ndarray
    """Each row's log-likelihood, roughly, which keeps the weights in range."""

    def latents(self) -> np.ndarray:
        """Shape (rows, latents, nodes)."""
        return self.center.T[:, :, None] + np.moveaxis(self.root, -1, 0) @ self.nodes.T


def place(
    at: Factors, data: FactorData, rng: np.random.Generator, most: int = NODES, random: bool = False
) -> QuadratureData:
    """`random` nodes suit drawing latents, where a rule's few distinct values would show."""
    gaussian, latents = propagation.posterior(at, data), at.loading.shape[2]
    nodes, log_weight = (
        _random_nodes(latents, most, rng) if random or latents > MOST_HERMITE else _hermite_nodes(latents, most)
    )
    factor = np.linalg.cholesky(gaussian.covariance + 1e-12 * np.eye(latents))
    turn, triangle = np.linalg.qr(rng.standard_normal(factor.shape))
    root = factor @ (turn * np.sign(np.diagonal(triangle, axis1=1, axis2=2))[:, None])
    log_volume = np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
    each = gaussian.mean.T.copy(), np.moveaxis(root, 0, -1).copy(), log_volume, gaussian.log_likelihood
    return QuadratureData._make([*data, nodes, log_weight, *each])


@cache
def _hermite_nodes(latents: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The finest product rule that has at most so many nodes, once its corners of no weight are dropped."""
    for order in range(min(round(1.7 * most ** (1 / latents)), 6 + most // 20), 1, -1):
        x, weight = np.polynomial.hermite_e.hermegauss(order)
        chosen = np.indices([order] * latents).reshape(latents, -1).T
        log_weight = np.log(weight / weight.sum())[chosen].sum(axis=1)
        if (kept := log_weight > -2.4 * np.log(most)).sum() <= most:
            break
    log_weight -= np.log(np.exp(log_weight[kept]).sum())
    return x[chosen[kept]], log_weight[kept] + np.sum(x[chosen[kept]] ** 2, axis=1) / 2


def _random_nodes(latents: int, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Mirrored pairs with exactly the right covariance, a little wider than the Gaussian to reach its skewed tails."""
    from scipy.stats.qmc import Sobol

    half, width = (
        ndtri(Sobol(latents, rng=rng).random_base2(int(np.log2(most)) - 1).clip(1e-9)),
        1 + 0.5 / max(latents, 3),
    )
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    nodes = np.vstack([half, -half])
    return width * nodes, np.sum(nodes**2, axis=1) / 2 + latents * np.log(width) - np.log(len(nodes))


def node_weights(at: Factors, data: QuadratureData) -> np.ndarray:
    """Shape (rows, nodes): each row's posterior."""
    weights = likelihood(at, data, True)[3].reshape(len(data.nodes), -1).T
    return weights / weights.sum(axis=1, keepdims=True)


@kernel
def likelihood(at: Factors, data: QuadratureData, by_node: bool = False) -> tuple:
    """The value and its gradient, each row's value and, if `by_node`, each node's weight in each row."""
    (_, columns, latents), width = at.loading.shape, len(data.weight)
    tile, sums, each = factors.new_tile(at), factors.new_sums(at), np.empty(width)
    weights, z, stride = (
        np.empty(by_node * len(data.nodes) * width),
        lanes.empty(latents * WIDTH),
        (4 + latents) * WIDTH,
    )
    # For each column: its four derivatives at one node, and their weighted sums followed by those in its loadings.
    own, summed = lanes.empty(columns * 4 * WIDTH), lanes.empty(columns * stride)
    for row in range(0, width, WIDTH):
        t, mass = row % TILE, lanes.full(0.0)
        if t == 0:
            factors.fill_tile(tile, row // TILE, at, data)
        for i in range(0, len(summed), WIDTH):
            store(summed, i, 0.0)
        for r in range(len(data.nodes)):
            log_weight = load(data.log_volume, row) - load(data.guess, row) + data.log_weight[r]
            for k in range(latents):
                value = load(data.center, k * width + row)
                for m in range(latents):
                    value += load(data.root, (k * latents + m) * width + row) * data.nodes[r, m]
                store(z, k * WIDTH, value)
                log_weight -= 0.5 * value * value
            for j in range(columns):
                mean = lanes.full(0.0)
                for k in range(latents):
                    mean += load(tile.loading, (j * latents + k) * TILE + t) * load(z, k * WIDTH)
                low, high = load(tile.low, j * TILE + t) - mean, load(tile.high, j * TILE + t) - mean
                terms = cells.terms(low, high, 1 / at.sd[j], data.kinds[j])
                log_weight += terms.value
                for i, slope in enumerate((terms.d_mean, terms.d_variance, terms.d_low, terms.d_high)):
                    store(own, (4 * j + i) * WIDTH, slope)
            weight = exp(lanes.maximum(log_weight, -200.0))
            mass += weight
            if by_node:
                store(weights, r * width + row, weight)
            for j in range(columns):
                for i in range(4):
                    accumulate(summed, j * stride + i * WIDTH, weight * load(own, (4 * j + i) * WIDTH))
                for k in range(latents):
                    accumulate(
                        summed, j * stride + (4 + k) * WIDTH, weight * load(own, 4 * j * WIDTH) * load(z, k * WIDTH)
                    )
        store(each, row, log(mass) + load(data.guess, row))
        for j in range(columns):
            first = j * stride
            terms = cells.Terms(
                mass,
                load(summed, first),
                load(summed, first + WIDTH),
                load(summed, first + 2 * WIDTH),
                load(summed, first + 3 * WIDTH),
            )
            factors.add_cell(sums, j, row, terms, summed[first + 4 * WIDTH :], load(data.weight, row) / mass, at, data)
    return lanes.dot(each, 0, data.weight, 0, width), factors.gradient(sums, at), each, weights
