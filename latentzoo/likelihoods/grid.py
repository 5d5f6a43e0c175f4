"""The likelihood of graded items and one outcome, with one trait summed out on an even grid.

Curves over the nodes are rows of flat arrays.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined, kernel
from latentzoo.likelihoods import cells
from latentzoo.likelihoods.grid_curves import hand_down, item_curves, item_gradients, multiply_out
from latentzoo.likelihoods.grid_packing import GridData
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store, total
from latentzoo.numerics.special import LOG_2PI, exp, log

# A row's running product is rescaled after this many groups, that is, 64 items at most.
RESCALE = 8
# Contexts pass through each step this many at a time, so that the processor can overlap them.
TILE = 16


class OneTrait(NamedTuple):
    """P(item > k) = Phi(discrimination * trait - cut[k]),   trait ~ Normal(trait_coef . covariates, trait_sd)

    The outcome's mean is intercept + slope * trait + coef . covariates. Single numbers are arrays of one.
    """

    discrimination: np.ndarray
    cuts: np.ndarray
    trait_coef: np.ndarray
    trait_sd: np.ndarray
    intercept: np.ndarray
    slope: np.ndarray
    coef: np.ndarray
    sigma: np.ndarray
    """Of a normal outcome."""
    outcome_cuts: np.ndarray
    """Of a graded one."""


class Linear(NamedTuple):
    """For each context: the trait's prior mean, and the outcome's mean at trait 0."""

    trait: np.ndarray
    outcome: np.ndarray


class Tile(NamedTuple):
    """Curves for each of a few contexts."""

    weight: np.ndarray
    """The trait's prior times the outcome's likelihood."""
    posterior: np.ndarray
    """Summed over the context's rows."""
    d_low: np.ndarray
    d_high: np.ndarray
    """A graded outcome's log-derivatives in its two cuts."""
    product: np.ndarray
    """One curve, for the row at hand."""


def pointwise(at: OneTrait, data: GridData) -> np.ndarray:
    """Each distinct row's log-likelihood."""
    return likelihood(at, data, False)[2]


def posterior(at: OneTrait, data: GridData) -> np.ndarray:
    """Shape (distinct rows, nodes): each one's posterior, times its weight."""
    return likelihood(at, data, True)[3].reshape(len(data.weight), -1)


@kernel
def likelihood(at: OneTrait, data: GridData, by_row: bool = False) -> tuple:
    """The value and its gradient, each row's value and, if `by_row`, each row's posterior."""
    x, first, contexts, rows = data.nodes, data.first, len(data.outcome), len(data.weight)
    nodes, singles = len(x), first[-1]
    curves = lanes.empty((singles + 1 + len(data.factors)) * nodes)
    densities = item_curves(at.discrimination, at.cuts, first, x, curves)
    multiply_out(data.factors, singles + 1, nodes, curves)

    mean = Linear(_linear(data.covariates, at.trait_coef, 0.0), _linear(data.covariates, at.coef, at.intercept[0]))
    size, d_mean = TILE * nodes, Linear(np.empty(contexts), np.empty(contexts))
    tile = Tile(lanes.empty(size), lanes.empty(size), lanes.empty(size), lanes.empty(size), lanes.empty(nodes))
    counts, constant, posterior = lanes.zeros(len(curves)), np.empty(contexts), np.zeros(by_row * rows * nodes)
    mass, each = lanes.zeros(lanes.padded(rows)), np.zeros(rows)
    d_trait_sd, d_intercept, d_slope, d_sigma = np.zeros(1), np.zeros(1), np.zeros(1), np.zeros(1)
    d_outcome_cuts = np.zeros(len(at.outcome_cuts))
    for start in range(0, contexts, TILE):
        end = min(start + TILE, contexts)
        _context_curves(at, mean, data, start, end, tile, constant)
        _sum_rows(data, start, end, curves, tile, counts, mass, each, posterior)
        on_sd, on_slope, on_sigma = _context_gradients(at, mean, data, start, end, tile, d_mean, d_outcome_cuts)
        d_trait_sd[0], d_slope[0], d_sigma[0] = d_trait_sd[0] + on_sd, d_slope[0] + on_slope, d_sigma[0] + on_sigma
    value = _total(data, mass, constant, each)

    for context in range(contexts):
        d_intercept[0] += d_mean.outcome[context]
    hand_down(data.factors, singles + 1, nodes, counts)
    d_discrimination, d_cuts = item_gradients(first, x, curves, densities, counts)
    d_trait_coef, d_coef = _transposed(data.covariates, d_mean.trait), _transposed(data.covariates, d_mean.outcome)
    gradient = OneTrait(
        d_discrimination, d_cuts, d_trait_coef, d_trait_sd, d_intercept, d_slope, d_coef, d_sigma, d_outcome_cuts
    )
    return value, gradient, each, posterior


@inlined
def _context_curves(
    at: OneTrait, mean: Linear, data: GridData, start: int, end: int, tile: Tile, constant: np.ndarray
) -> None:
    """The trait's prior times a normal outcome's density is one Gaussian curve. Its log peak is `constant`."""
    x, nodes, slope, cuts = data.nodes, len(data.nodes), at.slope[0], at.outcome_cuts
    precision, error_precision = 1 / (at.trait_sd[0] * at.trait_sd[0]), 1 / (at.sigma[0] * at.sigma[0])
    joint_precision = precision + slope * slope * error_precision
    log_prior = math.log((x[1] - x[0]) / at.trait_sd[0]) - LOG_2PI / 2
    log_error, kind = (math.log(error_precision) - LOG_2PI) / 2, cells.ORDINAL if len(cuts) > 1 else cells.BINARY
    for context in range(start, end):
        y, place = data.outcome[context], (context - start) * nodes
        peak, sharpness, constant[context] = mean.trait[context], precision, log_prior
        if y == y and not len(cuts):
            surprise = y - mean.outcome[context] - slope * peak
            gain = surprise * error_precision / joint_precision
            peak, sharpness = peak + slope * gain, joint_precision
            constant[context] += log_error - surprise * gain * precision / 2
        for q in range(0, nodes, WIDTH):
            distance = load(x, q) - peak
            store(tile.weight, place + q, exp(distance * distance * (-sharpness / 2)))
            store(tile.posterior, place + q, 0.0)
    if not len(cuts):
        return
    for context in range(start, end):
        place = (context - start) * nodes
        low, high = cells.bounds(lanes.full(data.outcome[context]), cuts, 0, len(cuts))
        for q in range(0, nodes, WIDTH):
            propensity = load(x, q) * slope + mean.outcome[context]
            probability, low_density, high_density = cells.between(low - propensity, high - propensity, kind)
            inverse = 1.0 / probability
            store(tile.weight, place + q, load(tile.weight, place + q) * probability)
            store(tile.d_low, place + q, -low_density * inverse)
            store(tile.d_high, place + q, high_density * inverse)


@inlined
def _sum_rows(
    data: GridData,
    start: int,
    end: int,
    curves: np.ndarray,
    tile: Tile,
    counts: np.ndarray,
    mass: np.ndarray,
    rescaled: np.ndarray,
    posterior: np.ndarray,
) -> None:
    """Sum each row over the nodes, and add its posterior to the counts of its patterns and its context."""
    patterns, weights, edges = data.patterns, data.weight, data.context_edges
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


@inlined
def _add_pair(array: np.ndarray, at: int, one: Any, two: Any) -> None:
    accumulate(array, at, one)
    accumulate(array, at + WIDTH, two)


@inlined
def _context_gradients(
    at: OneTrait, mean: Linear, data: GridData, start: int, end: int, tile: Tile, d_mean: Linear, d_cuts: np.ndarray
) -> tuple[float, float, float]:
    """Every derivative is the posterior expectation of the one with the trait known.

    Fills in `d_mean` and adds to `d_cuts`. Returns the derivatives in the trait's sd, the slope and sigma.
    """
    x, nodes, slope, is_graded = data.nodes, len(data.nodes), at.slope[0], len(d_cuts) > 0
    precision, error_precision = 1 / (at.trait_sd[0] * at.trait_sd[0]), 1 / (at.sigma[0] * at.sigma[0])
    d_sd = d_slope = d_sigma = lanes.full(0.0)
    for context in range(start, end):
        y, center, level, place = (
            data.outcome[context],
            mean.trait[context],
            mean.outcome[context],
            (context - start) * nodes,
        )
        d_center = d_level = d_low = d_high = lanes.full(0.0)
        for q in range(0, nodes, WIDTH):
            share, trait = load(tile.posterior, place + q), load(x, q)
            score = share * (trait - center) * precision
            d_center += score
            d_sd += score * (trait - center) - share
            if y != y:
                continue
            if is_graded:
                low, high = share * load(tile.d_low, place + q), share * load(tile.d_high, place + q)
                d_low, d_high, score = d_low + low, d_high + high, -low - high
            else:
                residual = y - level - trait * slope
                score = share * residual * error_precision
                d_sigma += score * residual - share
            d_level += score
            d_slope += score * trait
        d_mean.trait[context], d_mean.outcome[context] = total(d_center), total(d_level)
        if is_graded and y > 0:
            d_cuts[int(y) - 1] += total(d_low)
        if is_graded and y < len(d_cuts):
            d_cuts[int(y)] += total(d_high)
    return total(d_sd) / at.trait_sd[0], total(d_slope), total(d_sigma) / at.sigma[0]


@inlined
def _total(data: GridData, mass: np.ndarray, constant: np.ndarray, each: np.ndarray) -> float:
    """Completes each row's log-likelihood, and returns their weighted sum."""
    for row in range(0, len(mass), WIDTH):
        store(mass, row, log(lanes.maximum(load(mass, row), 1e-300)))
    value, weights, edges = 0.0, data.weight, data.context_edges
    for context in range(len(constant)):
        for row in range(np.uint64(edges[context]), np.uint64(edges[context + 1])):
            each[row] += mass[row] + constant[context]
            value += weights[row] * each[row]
    return value


@inlined
def _linear(covariates: np.ndarray, coef: np.ndarray, offset: float) -> np.ndarray:
    """offset + coef @ covariates"""
    result = np.full(covariates.shape[1], offset)
    for a in range(len(coef)):
        for i in range(len(result)):
            result[i] += coef[a] * covariates[a, i]
    return result


@inlined
def _transposed(covariates: np.ndarray, scores: np.ndarray) -> np.ndarray:
    result = np.zeros(len(covariates))
    for a in range(len(result)):
        dot = 0.0
        for i in range(len(scores)):
            dot += covariates[a, i] * scores[i]
        result[a] = dot
    return result
