"""The quasi-likelihood of sample cumulants, with the sources' skews and kurtoses integrated out.

A cumulant is a sum over sources of the product of its columns' loadings, times the source's own cumulant:
1, its skew or its kurtosis. Those enter linearly and have normal priors, so they integrate out exactly.
"""

from typing import NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined, kernel
from latentzoo.core.records import Point
from latentzoo.models.causal_graph.packing import GraphData
from latentzoo.numerics import lapack


class Weights(NamedTuple):
    weights: np.ndarray
    sd: np.ndarray


class Solved(NamedTuple):
    paths: np.ndarray
    """(I - weights)^-1"""
    true: np.ndarray
    """(variables, sources)"""
    seen: np.ndarray
    """(columns + 1, sources); the last row is ones, for the cumulants' padding."""
    features: np.ndarray
    """(2 sources, cumulants): the whitened effect of each skew and kurtosis, in its prior sds."""
    factor: np.ndarray
    """Cholesky's, of their posterior precision."""
    shapes: np.ndarray
    """Their posterior mean."""
    residual: np.ndarray
    misfit: float
    log_determinant: float


@inlined
def total_effects(weights: np.ndarray, edges: np.ndarray, count: int) -> np.ndarray:
    """(I - weights)^-1. In an acyclic graph, repeated substitution reaches it in at most `count` rounds."""
    paths = np.zeros((count, count))
    for _ in range(count):
        previous, paths = paths, np.zeros((count, count))
        for i in range(count):
            paths[i, i] = 1.0
        for e in range(len(weights)):
            for j in range(count):
                paths[edges[e, 0], j] += weights[e] * previous[edges[e, 1], j]
    return paths


@inlined
def solve(weights: np.ndarray, sd: np.ndarray, data: GraphData) -> Solved:
    columns, count, indices = data.sizes[0], data.sizes[1], data.indices
    sources, paths = count + len(data.errors), total_effects(weights, data.edges, count)
    true, seen = np.zeros((count, sources)), np.zeros((columns + 1, sources))
    for s in range(sources):
        for i in range(count if s < count else 0):
            true[i, s] = paths[i, s] * (sd[s] if s < columns else 1.0)
        for i in range(columns):
            seen[i, s] = true[i, s]
        if s >= count:
            seen[data.errors[s - count], s] = sd[columns + s - count]
        seen[columns, s] = 1.0

    raw = np.zeros((2 * sources + 1, len(indices)))
    for m in range(len(indices)):
        a, b, c, d, order = indices[m, 0], indices[m, 1], indices[m, 2], indices[m, 3], data.order[m]
        for s in range(sources):
            term = seen[a, s] * seen[b, s] * seen[c, s] * seen[d, s]
            if order == 2:
                raw[2 * sources, m] += term
            else:
                raw[(order - 3) * sources + s, m] = term * data.shape_sd[order - 3]
    whitened = np.dot(raw, data.whitener)
    features, residual = whitened[: 2 * sources], whitened[2 * sources]
    for m in range(len(residual)):
        residual[m] = data.whitened[m] - residual[m]
    products = np.dot(whitened, whitened.T)
    factor, shapes = np.empty((2 * sources, 2 * sources)), np.empty(2 * sources)
    for k in range(len(shapes)):
        shapes[k] = products[k, 2 * sources]
        for j in range(len(shapes)):
            factor[k, j] = products[k, j] + (k == j)
    log_determinant, misfit = lapack.cholesky(factor), 0.0
    lapack.solve_lower(factor, shapes)
    lapack.solve_upper(factor, shapes)
    for k in range(len(shapes)):
        misfit += shapes[k] * shapes[k]
        for m in range(len(residual)):
            residual[m] -= shapes[k] * features[k, m]
    for m in range(len(residual)):
        misfit += residual[m] * residual[m]
    return Solved(paths, true, seen, features, factor, shapes, residual, misfit, log_determinant)


@inlined
def loading_slopes(at: Solved, data: GraphData, scales: np.ndarray) -> np.ndarray:
    """(columns + 1, sources, cumulants): the slope in each loading of its source's products times `scales`."""
    seen, indices = at.seen, data.indices
    slopes = np.zeros((len(seen), seen.shape[1], len(indices)))
    for m in range(len(indices)):
        a, b, c, d = indices[m, 0], indices[m, 1], indices[m, 2], indices[m, 3]
        for s in range(seen.shape[1]):
            left, right = seen[a, s] * seen[b, s] * scales[s, m], seen[c, s] * seen[d, s] * scales[s, m]
            slopes[a, s, m] += seen[b, s] * right
            slopes[b, s, m] += seen[a, s] * right
            slopes[c, s, m] += seen[d, s] * left
            slopes[d, s, m] += seen[c, s] * left
    return slopes


@inlined
def parameter_slopes(at: Solved, data: GraphData, sds: int) -> np.ndarray:
    """(parameters, (columns + 1) x sources): the slope of each loading in each weight and sd."""
    columns, count, sources, edges = data.sizes[0], data.sizes[1], at.seen.shape[1], data.edges
    slopes = np.zeros((len(edges) + sds, at.seen.size))
    for i in range(columns):
        for e in range(len(edges)):
            for s in range(sources):
                slopes[e, i * sources + s] = at.paths[i, edges[e, 0]] * at.true[edges[e, 1], s]
        for s in range(columns):
            slopes[len(edges) + s, i * sources + s] = at.paths[i, s]
    for k in range(len(data.errors)):
        slopes[len(edges) + columns + k, data.errors[k] * sources + count + k] = 1.0
    return slopes


def drawn_shapes(point: Point, data: GraphData, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A draw of the skews and kurtoses, in their prior sds, and the whitened cumulants that it leaves unexplained."""
    noise = rng.standard_normal(2 * (data.sizes[1] + len(data.errors)))
    return _shapes_from(point["weight_raw"].copy(), point["noise_sd_raw"].copy(), data, noise)


@kernel
def _shapes_from(weights: np.ndarray, sd: np.ndarray, data: GraphData, noise: np.ndarray) -> tuple:
    at = solve(weights, sd, data)
    lapack.solve_upper(at.factor, noise)
    for k in range(len(noise)):
        at.shapes[k] += noise[k]
        for m in range(len(at.residual)):
            at.residual[m] -= noise[k] * at.features[k, m]
    return at.shapes, at.residual


@kernel
def likelihood(values: Weights, data: GraphData) -> tuple[float, Weights]:
    weights, sd = values
    at = solve(weights, sd, data)
    sources, count, covariance = at.seen.shape[1], len(at.shapes), lapack.inverse(at.factor)
    scores = np.zeros((count + 1, len(at.residual)))
    for k in range(count + 1):
        for m in range(len(at.residual)):
            scores[k, m] = at.residual[m] * (at.shapes[k] if k < count else 1.0)
        for j in range(count if k < count else 0):
            for m in range(len(at.residual)):
                scores[k, m] -= covariance[k, j] * at.features[j, m]
    scores, scales = np.dot(scores, data.whitener.T), np.empty((sources, len(at.residual)))
    for m in range(len(at.residual)):
        higher = data.order[m] - 3
        for s in range(sources):
            scales[s, m] = scores[count, m] if higher < 0 else scores[higher * sources + s, m] * data.shape_sd[higher]
    by_cumulant = loading_slopes(at, data, scales).reshape(at.seen.size, len(at.residual))
    chain, gradient = parameter_slopes(at, data, len(sd)), np.zeros(len(weights) + len(sd))
    for n in range(len(by_cumulant)):
        summed = 0.0
        for m in range(len(at.residual)):
            summed += by_cumulant[n, m]
        for k in range(len(gradient)):
            gradient[k] += chain[k, n] * summed
    return -(at.misfit + at.log_determinant) / 2, Weights(gradient[: len(weights)], gradient[len(weights) :])
