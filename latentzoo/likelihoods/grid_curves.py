"""The likelihood of each pattern of answers along the grid, and the way back to the items' gradients."""

import numpy as np

from latentzoo.compiler.jit import inlined
from latentzoo.likelihoods.cells import FAR
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store, total
from latentzoo.numerics.special import normal_between, normal_tail


@inlined
def item_curves(
    discrimination: np.ndarray, cuts: np.ndarray, first: np.ndarray, x: np.ndarray, curves: np.ndarray
) -> np.ndarray:
    """Fill in the curves of single answers. Returns the normal density at each category's upper cut."""
    nodes = len(x)
    densities = lanes.empty(first[-1] * nodes)
    for j in range(len(discrimination)):
        top = first[j + 1] - 1
        for q in range(0, nodes, WIDTH):
            propensity = load(x, q) * discrimination[j]
            low, low_tail = lanes.full(-FAR), lanes.full(0.0)
            for k in range(first[j], top):
                high = cuts[k - j] - propensity
                high_tail, density = normal_tail(high)
                store(curves, k * nodes + q, normal_between(low, low_tail, high, high_tail))
                store(densities, k * nodes + q, density)
                low, low_tail = high, high_tail
            store(curves, top * nodes + q, normal_between(low, low_tail, lanes.full(FAR), lanes.full(0.0)))
    for q in range(0, nodes, WIDTH):
        store(curves, first[-1] * nodes + q, 1.0)
    return densities


@inlined
def multiply_out(factors: np.ndarray, start: int, nodes: int, curves: np.ndarray) -> None:
    for p in range(len(factors)):
        left, right = factors[p, 0] * nodes, factors[p, 1] * nodes
        for q in range(0, nodes, WIDTH):
            store(curves, (start + p) * nodes + q, load(curves, left + q) * load(curves, right + q))


@inlined
def hand_down(factors: np.ndarray, start: int, nodes: int, counts: np.ndarray) -> None:
    """Add each pattern's expected counts to those of its two parts."""
    for p in range(len(factors) - 1, -1, -1):
        left, right = factors[p, 0] * nodes, factors[p, 1] * nodes
        for q in range(0, nodes, WIDTH):
            count = load(counts, (start + p) * nodes + q)
            accumulate(counts, left + q, count)
            accumulate(counts, right + q, count)


@inlined
def item_gradients(
    first: np.ndarray, x: np.ndarray, curves: np.ndarray, densities: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    nodes, items = len(x), len(first) - 1
    d_discrimination, d_cuts = np.zeros(items), np.empty(first[-1] - items)
    for j in range(items):
        for k in range(first[j], first[j + 1] - 1):
            plain, tilted = lanes.full(0.0), lanes.full(0.0)
            for q in range(0, nodes, WIDTH):
                below, above = k * nodes + q, (k + 1) * nodes + q
                score = load(counts, below) / load(curves, below) - load(counts, above) / load(curves, above)
                score *= load(densities, below)
                plain += score
                tilted += score * load(x, q)
            d_cuts[k - j] = total(plain)
            d_discrimination[j] -= total(tilted)
    return d_discrimination, d_cuts
