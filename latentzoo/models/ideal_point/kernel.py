"""The likelihood with the trait summed out on a grid. Curves over the nodes are rows of flat arrays."""

import math
from typing import Any, NamedTuple

import numpy as np

from latentzoo.kernels import borrowing, inlined, kernel, lanes
from latentzoo.kernels.lanes import WIDTH, accumulate, load, store, total
from latentzoo.kernels.special import LOG_2PI, exp, log, normal_between, normal_tail
from latentzoo.models.ideal_point.kernel_curves import hand_down, item_curves, item_gradients, multiply_out
from latentzoo.models.ideal_point.kernel_parts import (
    FAR,
    gap_gradient,
    one_column,
    to_raw_gradient,
    trait_noise,
    upper_cuts,
)
from latentzoo.models.ideal_point.packing import GridData

# A row's running product is rescaled after this many groups, that is, 64 items at most.
RESCALE = 8
# Contexts pass through each step this many at a time, so that the processor can overlap them.
TILE = 16


class Structure(NamedTuple):
    """The trait's regression, and the outcome's. `error_precision` is 0 unless the outcome is normal."""

    noise: float
    slope: float
    error_precision: float
    upper: np.ndarray
    mean: np.ndarray
    """(contexts): the trait's prior mean."""
    level: np.ndarray
    """(contexts): the outcome's mean at trait 0."""


class Tile(NamedTuple):
    """Curves for each of a few contexts."""

    weight: np.ndarray
    """The trait's prior times the outcome's likelihood."""
    posterior: np.ndarray
    """Summed over the context's rows."""
    d_lower: np.ndarray
    d_upper: np.ndarray
    """A graded outcome's log-derivatives in its two cuts."""
    product: np.ndarray
    """One curve, for the row at hand."""


@kernel
def likelihood(values: tuple, data: GridData) -> tuple[float, tuple]:
    _, discrimination, item_intercept, gaps, raw, slope, coef, intercept, outcome_gaps, sigma = values
    x, first, contexts = data.nodes, data.first, len(data.outcome)
    nodes, singles = len(x), first[-1]
    curves = lanes.empty((singles + 1 + len(data.factors)) * nodes)
    densities = item_curves(discrimination, item_intercept, upper_cuts(gaps, first), first, x, curves)
    multiply_out(data.factors, singles + 1, nodes, curves)

    outcome_first, noise = one_column(outcome_gaps), trait_noise(raw, data.correlation)
    structure = Structure(
        noise,
        slope[0] if len(slope) else 0.0,
        1 / (sigma[0] * sigma[0]) if len(sigma) else 0.0,
        upper_cuts(outcome_gaps, outcome_first),
        _linear(data.covariates, raw, noise, 0.0),
        _linear(data.covariates, coef, 1.0, intercept[0] if len(slope) else 0.0),
    )
    size = TILE * nodes
    tile = Tile(lanes.empty(size), lanes.empty(size), lanes.empty(size), lanes.empty(size), lanes.empty(nodes))
    counts, constant = lanes.zeros(len(curves)), np.empty(contexts)
    mass, rescaled = lanes.zeros(lanes.padded(len(data.weight))), np.zeros(len(data.weight))
    d_structure, d_upper = np.zeros(3), np.zeros(len(structure.upper))
    for start in range(0, contexts, TILE):
        end = min(start + TILE, contexts)
        _context_curves(structure, data, start, end, tile, constant)
        _sum_rows(data, start, end, curves, tile, counts, mass, rescaled)
        _context_gradients(structure, data, start, end, tile, d_structure, d_upper)
    value = _total(data, mass, rescaled, constant)

    d_raw, d_coef = _transposed(data.covariates, structure.mean, len(raw)), np.zeros(0)
    d_slope, d_intercept, d_sigma = np.zeros(len(slope)), np.zeros(len(slope)), np.zeros(len(sigma))
    to_raw_gradient(d_raw, d_structure[0] / noise, raw, data.correlation, noise)
    if len(slope):
        d_slope[0], d_coef = d_structure[1], _transposed(data.covariates, structure.level, len(coef))
        for context in range(contexts):
            d_intercept[0] += structure.level[context]
    if len(sigma):
        d_sigma[0] = d_structure[2] / sigma[0]
    hand_down(data.factors, singles + 1, nodes, counts)
    d_discrimination, d_item_intercept, d_cuts = item_gradients(first, x, curves, densities, counts)
    d_gaps = gap_gradient(d_cuts, first, len(gaps))
    d_outcome_gaps = gap_gradient(d_upper, outcome_first, len(outcome_gaps))
    items = np.zeros(1), d_discrimination, d_item_intercept, d_gaps
    return value, (*items, d_raw, d_slope, d_coef, d_intercept, d_outcome_gaps, d_sigma)


@borrowing
def _context_curves(s: Structure, data: GridData, start: int, end: int, tile: Tile, constant: np.ndarray) -> None:
    """The trait's prior times a normal outcome's density is one Gaussian curve. Its log peak is `constant`."""
    x, outcome, nodes = data.nodes, data.outcome, len(data.nodes)
    precision = 1 / (s.noise * s.noise)
    joint_precision = precision + s.slope * s.slope * s.error_precision
    log_prior = math.log((x[1] - x[0]) / s.noise) - LOG_2PI / 2
    log_error = (math.log(s.error_precision + 1e-300) - LOG_2PI) / 2
    for context in range(start, end):
        y, at = outcome[context], (context - start) * nodes
        peak, sharpness, constant[context] = s.mean[context], precision, log_prior
        if y == y and s.error_precision:
            surprise = y - s.level[context] - s.slope * peak
            gain = surprise * s.error_precision / joint_precision
            peak, sharpness = peak + s.slope * gain, joint_precision
            constant[context] += log_error - surprise * gain * precision / 2
        for q in range(0, nodes, WIDTH):
            distance = load(x, q) - peak
            store(tile.weight, at + q, exp(distance * distance * (-sharpness / 2)))
            store(tile.posterior, at + q, 0.0)
    for context in range(start, start if s.error_precision else end):
        y, at = outcome[context], (context - start) * nodes
        for q in range(0, nodes if y == y else 0, WIDTH):
            propensity = load(x, q) * s.slope + s.level[context]
            low, high = (s.upper[int(y) - 1] if y else -FAR) - propensity, s.upper[int(y)] - propensity
            low_tail = high_tail = low_density = high_density = lanes.full(0.0)
            if y:
                low_tail, low_density = normal_tail(low)
            if y < len(s.upper) - 1:
                high_tail, high_density = normal_tail(high)
            probability = normal_between(low, low_tail, high, high_tail)
            inverse = 1.0 / probability
            store(tile.weight, at + q, load(tile.weight, at + q) * probability)
            store(tile.d_lower, at + q, -low_density * inverse)
            store(tile.d_upper, at + q, high_density * inverse)


@borrowing
def _sum_rows(
    data: GridData,
    start: int,
    end: int,
    curves: np.ndarray,
    tile: Tile,
    counts: np.ndarray,
    mass: np.ndarray,
    rescaled: np.ndarray,
) -> None:
    """Sum each row over the nodes, and add its posterior to the counts of its patterns and its context."""
    patterns, weights, edges, posterior = data.patterns, data.weight, data.context_edges, data.posterior
    nodes, groups = len(data.nodes), patterns.shape[1]
    product = tile.product
    for context in range(start, end):
        at = (context - start) * nodes
        for row in range(edges[context], edges[context + 1]):
            summed = 1.0
            for group in range(0, groups, RESCALE):
                if group:
                    rescaled[row] += math.log(summed)
                sums = lanes.full(0.0)
                # Nodes come in pairs of lanes, which halves the cost of looking up patterns.
                for q in range(0, nodes, 2 * WIDTH):
                    one, two = load(tile.weight, at + q), load(tile.weight, at + q + WIDTH)
                    if group:
                        one, two = load(product, q) / summed, load(product, q + WIDTH) / summed
                    for g in range(group, min(group + RESCALE, groups)):
                        curve = patterns[np.uint64(row), np.uint64(g)] * nodes + q
                        one, two = one * load(curves, curve), two * load(curves, curve + WIDTH)
                    store(product, q, one)
                    store(product, q + WIDTH, two)
                    sums += one + two
                summed = total(sums) + 1e-300
            mass[np.uint64(row)] = summed
            scale = weights[np.uint64(row)] / summed
            for q in range(0, nodes, 2 * WIDTH):
                one, two = load(product, q) * scale, load(product, q + WIDTH) * scale
                _add_pair(tile.posterior, at + q, one, two)
                for g in range(groups):
                    _add_pair(counts, patterns[np.uint64(row), np.uint64(g)] * nodes + q, one, two)
                if len(posterior):
                    _add_pair(posterior, row * nodes + q, one, two)


@borrowing
def _add_pair(array: np.ndarray, at: int, one: Any, two: Any) -> None:
    accumulate(array, at, one)
    accumulate(array, at + WIDTH, two)


@borrowing
def _context_gradients(
    s: Structure,
    data: GridData,
    start: int,
    end: int,
    tile: Tile,
    d_structure: np.ndarray,
    d_upper: np.ndarray,
) -> None:
    """Every derivative is the posterior expectation of the one with the trait known.

    `s.mean` and `s.level` are replaced by the derivatives in them. `d_structure` gains those in
    log(noise), the slope and log(sigma).
    """
    x, outcome, nodes, precision = data.nodes, data.outcome, len(data.nodes), 1 / (s.noise * s.noise)
    d_noise = d_slope = d_sigma = lanes.full(0.0)
    for context in range(start, end):
        y, mean, at = outcome[context], s.mean[context], (context - start) * nodes
        d_mean = d_level = d_low = d_high = lanes.full(0.0)
        for q in range(0, nodes, WIDTH):
            share, trait = load(tile.posterior, at + q), load(x, q)
            pull = share * (trait - mean) * precision
            d_mean += pull
            d_noise += pull * (trait - mean) - share
            if y != y:
                continue
            if s.error_precision:
                residual = y - s.level[context] - trait * s.slope
                pull = share * residual * s.error_precision
                d_sigma += pull * residual - share
            else:
                low, high = share * load(tile.d_lower, at + q), share * load(tile.d_upper, at + q)
                d_low, d_high, pull = d_low + low, d_high + high, -low - high
            d_level += pull
            d_slope += pull * trait
        s.mean[context], s.level[context] = total(d_mean), total(d_level)
        if y == y and len(d_upper) > 2:
            d_upper[max(int(y) - 1, 0)] += total(d_low)
            d_upper[int(y)] += total(d_high)
    d_structure[0] += total(d_noise)
    d_structure[1] += total(d_slope)
    d_structure[2] += total(d_sigma)


@borrowing
def _total(data: GridData, mass: np.ndarray, rescaled: np.ndarray, constant: np.ndarray) -> float:
    for row in range(0, len(mass), WIDTH):
        store(mass, row, log(lanes.maximum(load(mass, row), 1e-300)))
    value, weights, edges, pointwise = 0.0, data.weight, data.context_edges, data.pointwise
    for context in range(len(constant)):
        for row in range(edges[context], edges[context + 1]):
            own = mass[row] + rescaled[row] + constant[context]
            value += weights[row] * own
            if len(pointwise):
                pointwise[row] = own
    return value


@inlined
def _linear(covariates: np.ndarray, coef: np.ndarray, factor: float, offset: float) -> np.ndarray:
    """offset + factor * coef @ covariates"""
    result = np.full(covariates.shape[1], offset)
    for a in range(len(coef)):
        for i in range(len(result)):
            result[i] += factor * coef[a] * covariates[a, i]
    return result


@inlined
def _transposed(covariates: np.ndarray, pull: np.ndarray, terms: int) -> np.ndarray:
    result = np.zeros(terms)
    for a in range(terms):
        dot = 0.0
        for i in range(len(pull)):
            dot += covariates[a, i] * pull[i]
        result[a] = dot
    return result
