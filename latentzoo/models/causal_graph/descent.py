"""The best fit of one graph to the cumulants. A search needs thousands, so the whole descent is compiled."""

from typing import NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined, kernel
from latentzoo.models.causal_graph.kernel import Solved, loading_slopes, parameter_slopes, solve
from latentzoo.models.causal_graph.layout import Layout
from latentzoo.models.causal_graph.packing import Evidence, GraphData
from latentzoo.numerics import lapack

# A weak pull of the standardised parameters toward zero keeps what is not identified finite.
RIDGE = 0.25


class Solution(NamedTuple):
    misfit: float
    """About chi-square, if the graph is right."""
    weights: np.ndarray
    """(variables, variables)"""
    sd: np.ndarray
    """Each column's noise, then its measurement error or 0."""
    shapes: np.ndarray
    """(2, sources): skews and excess kurtoses."""


def best_fit(
    evidence: Evidence, layout: Layout, starts: list[tuple[np.ndarray, np.ndarray]], steps: int = 40
) -> Solution:
    """From pairs like a solution's `weights` and `sd`."""
    data, columns = GraphData(*evidence, *layout), layout.sizes[0]
    own = np.concatenate([np.arange(columns), columns + layout.errors])
    runs = (_descend(np.concatenate([weights[*layout.edges.T], sd[own]]), data, steps) for weights, sd in starts)
    misfit, at, shapes = min(runs, key=lambda run: run[0] if np.isfinite(run[0]) else np.inf)
    sd = np.zeros(2 * columns)
    sd[own] = abs(at[len(layout.edges) :])
    flips = np.insert(np.sign(at[len(layout.edges) :]), columns, np.ones(layout.sizes[1] - columns))
    shapes = shapes.reshape(2, -1) * evidence.shape_sd[:, None] * [flips, np.ones(len(flips))]
    return Solution(misfit, layout.weights(at[: len(layout.edges)]), sd, shapes)


def random_start(edges: np.ndarray, correlation: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random shares for hidden causes and errors, and regressions on the covariance that those leave."""
    columns = len(correlation)
    weights, sd = rng.normal(0, 0.4, edges.shape) * edges, np.tile(rng.uniform(0.15, 0.6, columns), 2)
    left = (
        correlation
        - rng.random() * weights[:columns, columns:] @ weights[:columns, columns:].T
        + 0.05 * np.eye(columns)
    )
    for child in range(columns):
        parents = np.flatnonzero(edges[child, :columns])
        fitted = np.linalg.solve(left[np.ix_(parents, parents)], left[parents, child]).clip(-1.5, 1.5)
        weights[child, parents] = fitted + weights[child, parents] * rng.random()
        sd[child] = np.sqrt(np.clip(left[child, child] - fitted @ left[parents, child], 0.05, 1)) * rng.uniform(0.6, 1)
    return weights, sd


@kernel
def _descend(start: np.ndarray, data: GraphData, steps: int) -> tuple[float, np.ndarray, np.ndarray]:
    """Levenberg-Marquardt in the weights and sds, with the skews and kurtoses solved out at each step."""
    split, at, damping = len(data.edges), start.copy(), 1e-2
    solved = solve(at[:split], at[split:], data)
    current, (normal, pull) = _penalised(solved, at), _normal_equations(solved, at, data)
    for _ in range(steps):
        damped, step, trial = normal.copy(), pull.copy(), at.copy()
        for k in range(len(at)):
            damped[k, k] += damping * (normal[k, k] + 10.0)
        lapack.cholesky(damped)
        lapack.solve_lower(damped, step)
        lapack.solve_upper(damped, step)
        for k in range(len(at)):
            trial[k] += step[k]
        attempt = solve(trial[:split], trial[split:], data)
        gain = current - _penalised(attempt, trial)
        if not gain > 0:
            damping *= 8
            continue
        at, solved, current, damping = trial, attempt, current - gain, damping / 6
        if gain < 0.02 + 2e-3 * current and damping < 1e-3:
            break
        normal, pull = _normal_equations(solved, at, data)
    return current, at, solved.shapes


@inlined
def _penalised(solved: Solved, at: np.ndarray) -> float:
    value = solved.misfit
    for x in at:
        value += RIDGE * x * x
    return value


@inlined
def _normal_equations(solved: Solved, at: np.ndarray, data: GraphData) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Newton's, for the parameters and then the shapes."""
    sources, size = solved.seen.shape[1], len(solved.residual)
    scales = np.ones((sources, size))
    for m in range(size):
        higher = data.order[m] - 3
        for s in range(sources if higher >= 0 else 0):
            scales[s, m] = solved.shapes[higher * sources + s] * data.shape_sd[higher]
    by_loading = loading_slopes(solved, data, scales).reshape(solved.seen.size, size)
    own = np.dot(np.dot(parameter_slopes(solved, data, len(at) - len(data.edges)), by_loading), data.whitener)
    jacobian, pull = np.empty((len(at) + 2 * sources, size)), np.zeros(len(at) + 2 * sources)
    for k in range(len(jacobian)):
        row = own[k] if k < len(at) else solved.features[k - len(at)]
        for m in range(size):
            jacobian[k, m] = row[m]
    for k in range(len(at)):
        pull[k] = -RIDGE * at[k]
        for m in range(size):
            pull[k] += own[k, m] * solved.residual[m]
    normal = np.dot(jacobian, jacobian.T)
    for k in range(len(normal)):
        normal[k, k] += RIDGE if k < len(at) else 1.0
    return normal, pull
