"""The likelihood with the trait summed out on a grid. Curves over the nodes are rows of flat arrays."""

import math

import numpy as np

from latentzoo.kernels import inlined, kernel, lanes
from latentzoo.kernels.lanes import WIDTH, accumulate, load, store, total
from latentzoo.kernels.special import LOG_2PI, exp, log, normal_between, normal_tail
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


@kernel
def likelihood(values: tuple, data: GridData) -> tuple[float, tuple]:
    _, discrimination, item_intercept, gaps, raw, slope, coef, intercept, outcome_gaps, sigma = values
    x, first = lanes.empty(len(data.nodes)), data.first
    nodes, singles = len(x), first[-1]
    for q in range(nodes):
        x[q] = data.nodes[q]
    curves = lanes.empty((singles + 1 + len(data.factors)) * nodes)
    counts = lanes.zeros(len(curves))
    densities = _item_curves(discrimination, item_intercept, upper_cuts(gaps, first), first, x, curves)
    _multiply_out(data.factors, singles + 1, nodes, curves)

    outcome_first = one_column(outcome_gaps)
    upper, d_upper = upper_cuts(outcome_gaps, outcome_first), np.zeros(len(outcome_gaps) + 2)
    d_raw, d_coef = np.zeros(len(raw)), np.zeros(len(coef))
    d_slope, d_intercept, d_sigma = np.zeros(len(slope)), np.zeros(len(slope)), np.zeros(len(sigma))
    noise = trait_noise(raw, data.correlation)
    precision, d_noise = 1 / (noise * noise), 0.0
    b = slope[0] if len(slope) else 0.0
    error_precision = 1 / (sigma[0] * sigma[0]) if len(sigma) else 0.0
    log_prior = math.log((x[1] - x[0]) / noise) - LOG_2PI / 2
    log_error = (math.log(error_precision) - LOG_2PI) / 2 if len(sigma) else 0.0

    # The context's curve; one row's product; the context's posterior; a graded outcome's two derivatives.
    work = lanes.empty(5 * nodes)
    mass = lanes.empty(lanes.padded(len(data.weight)))
    store(mass, len(mass) - WIDTH, 1.0)
    offset = np.empty(len(data.weight))
    row = 0
    for context in range(len(data.outcome)):
        y = data.outcome[context]
        mean, level = 0.0, intercept[0] if len(intercept) else 0.0
        for a in range(len(raw)):
            mean += noise * raw[a] * data.covariates[context, a]
        for a in range(len(coef)):
            level += coef[a] * data.covariates[context, a]
        is_normal, is_graded = y == y and len(sigma) > 0, y == y and len(sigma) == 0

        # The trait's prior, times a normal outcome's density, is one Gaussian curve with its peak at 1.
        peak, sharpness, constant = mean, precision, log_prior
        if is_normal:
            sharpness += b * b * error_precision
            surprise = y - level - b * mean
            gain = surprise * error_precision / sharpness
            peak += b * gain
            constant += log_error - surprise * gain * precision / 2
        for q in range(0, nodes, WIDTH):
            distance = load(x, q) - peak
            store(work, q, exp(distance * distance * (-sharpness / 2)))
            store(work, 2 * nodes + q, 0.0)
        category = int(y) if is_graded else 0
        if is_graded:
            _graded_outcome(
                (upper[category - 1] if category else -FAR) - level, upper[category] - level, b, x, work
            )

        # Rows are handled here, as a call for each would cost more than its arithmetic.
        weight = 0.0
        while row < data.context_end[context]:
            groups, source, scale, summed = data.patterns.shape[1], 0, 1.0, 1.0
            offset[row] = constant
            for group in range(0, groups, RESCALE):
                if group:
                    offset[row] += math.log(summed)
                    source, scale = nodes, 1 / summed
                sums = lanes.full(0.0)
                for q in range(0, nodes, WIDTH):
                    product = load(work, source + q) * scale
                    for g in range(group, min(group + RESCALE, groups)):
                        product *= load(curves, data.patterns[row, np.uint64(g)] * nodes + q)
                    store(work, nodes + q, product)
                    sums += product
                summed = total(sums) + 1e-300
            mass[row] = summed
            scale = data.weight[row] / summed
            weight += data.weight[row]
            for q in range(0, nodes, WIDTH):
                share = load(work, nodes + q) * scale
                accumulate(work, 2 * nodes + q, share)
                for g in range(groups):
                    accumulate(counts, data.patterns[row, g] * nodes + q, share)
                if len(data.posterior):
                    accumulate(data.posterior, row * nodes + q, share)
            row += 1

        # Every derivative is the posterior expectation of the complete-data one.
        ones, twos = lanes.full(0.0), lanes.full(0.0)
        for q in range(0, nodes, WIDTH):
            distance = load(x, q) - mean
            share = load(work, 2 * nodes + q) * distance
            ones += share
            twos += share * distance
        linear, square, d_level = total(ones), total(twos), 0.0
        d_noise += square * precision - weight
        if is_normal:
            surprise = y - level - b * mean
            d_level = (weight * surprise - b * linear) * error_precision
            d_slope[0] += (surprise * linear - b * square) * error_precision + mean * d_level
            d_sigma[0] += (
                weight * surprise * surprise - 2 * b * surprise * linear + b * b * square
            ) * error_precision
            d_sigma[0] -= weight
        elif is_graded:
            d_low, d_high, d_b = _graded_derivatives(x, work)
            d_upper[max(category - 1, 0)] += d_low
            d_upper[category] += d_high
            d_level = -d_low - d_high
            d_slope[0] += d_b
        for a in range(len(raw)):
            d_raw[a] += linear * precision * data.covariates[context, a]
        for a in range(len(coef)):
            d_coef[a] += d_level * data.covariates[context, a]
        if len(intercept):
            d_intercept[0] += d_level

    for start in range(0, len(mass), WIDTH):
        store(mass, start, log(load(mass, start)))
    value = 0.0
    for row in range(len(offset)):
        value += data.weight[row] * (mass[row] + offset[row])
    for row in range(len(data.pointwise)):
        data.pointwise[row] = mass[row] + offset[row]

    if len(sigma):
        d_sigma[0] /= sigma[0]
    to_raw_gradient(d_raw, d_noise / noise, raw, data.correlation, noise)
    _hand_down(data.factors, singles + 1, nodes, counts)
    d_discrimination, d_item_intercept, d_cuts = _item_gradients(first, x, curves, densities, counts)
    return value, (
        np.zeros(1),
        d_discrimination,
        d_item_intercept,
        gap_gradient(d_cuts, first, len(gaps)),
        d_raw,
        d_slope,
        d_coef,
        d_intercept,
        gap_gradient(d_upper, outcome_first, len(outcome_gaps)),
        d_sigma,
    )


@inlined
def _item_curves(
    discrimination: np.ndarray,
    intercept: np.ndarray,
    upper: np.ndarray,
    first: np.ndarray,
    x: np.ndarray,
    curves: np.ndarray,
) -> np.ndarray:
    """Fill in the curves of single answers. Returns the normal density at each category's upper cut."""
    nodes = len(x)
    densities = lanes.empty(first[-1] * nodes)
    for j in range(len(intercept)):
        top = first[j + 1] - 1
        for q in range(0, nodes, WIDTH):
            propensity = load(x, q) * discrimination[j] + intercept[j]
            low, low_tail = lanes.full(-FAR), lanes.full(0.0)
            for k in range(first[j], top):
                high = upper[k] - propensity
                high_tail, density = normal_tail(high)
                store(curves, k * nodes + q, normal_between(low, low_tail, high, high_tail))
                store(densities, k * nodes + q, density)
                low, low_tail = high, high_tail
            store(curves, top * nodes + q, normal_between(low, low_tail, lanes.full(FAR), lanes.full(0.0)))
    for q in range(0, nodes, WIDTH):
        store(curves, first[-1] * nodes + q, 1.0)
    return densities


@inlined
def _multiply_out(factors: np.ndarray, start: int, nodes: int, curves: np.ndarray) -> None:
    for p in range(len(factors)):
        left, right = factors[p, 0] * nodes, factors[p, 1] * nodes
        for q in range(0, nodes, WIDTH):
            store(curves, (start + p) * nodes + q, load(curves, left + q) * load(curves, right + q))


@inlined
def _hand_down(factors: np.ndarray, start: int, nodes: int, counts: np.ndarray) -> None:
    """Add each pattern's expected counts to those of its two parts."""
    for p in range(len(factors) - 1, -1, -1):
        left, right = factors[p, 0] * nodes, factors[p, 1] * nodes
        for q in range(0, nodes, WIDTH):
            count = load(counts, (start + p) * nodes + q)
            accumulate(counts, left + q, count)
            accumulate(counts, right + q, count)


@inlined
def _item_gradients(
    first: np.ndarray, x: np.ndarray, curves: np.ndarray, densities: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    nodes, items = len(x), len(first) - 1
    d_discrimination, d_intercept, d_upper = np.zeros(items), np.zeros(items), np.zeros(first[-1])
    for j in range(items):
        for k in range(first[j], first[j + 1] - 1):
            plain, tilted = lanes.full(0.0), lanes.full(0.0)
            for q in range(0, nodes, WIDTH):
                below, above = k * nodes + q, (k + 1) * nodes + q
                pull = load(counts, below) / load(curves, below) - load(counts, above) / load(curves, above)
                pull *= load(densities, below)
                plain += pull
                tilted += pull * load(x, q)
            d_upper[k] = total(plain)
            d_intercept[j] -= d_upper[k]
            d_discrimination[j] -= total(tilted)
    return d_discrimination, d_intercept, d_upper


@inlined
def _graded_outcome(lower: float, upper: float, slope: float, x: np.ndarray, work: np.ndarray) -> None:
    """Multiply the context's curve by the outcome's probability, and keep its log-derivatives in both cuts."""
    nodes = len(x)
    for q in range(0, nodes, WIDTH):
        low, high = lower - load(x, q) * slope, upper - load(x, q) * slope
        low_tail = high_tail = low_density = high_density = lanes.full(0.0)
        if lower > -FAR / 2:
            low_tail, low_density = normal_tail(low)
        if upper < FAR / 2:
            high_tail, high_density = normal_tail(high)
        probability = normal_between(low, low_tail, high, high_tail)
        inverse = 1.0 / probability
        store(work, q, load(work, q) * probability)
        store(work, 3 * nodes + q, -low_density * inverse)
        store(work, 4 * nodes + q, high_density * inverse)


@inlined
def _graded_derivatives(x: np.ndarray, work: np.ndarray) -> tuple[float, float, float]:
    """In the lower cut, the upper cut and the slope."""
    nodes = len(x)
    d_low = d_high = d_slope = lanes.full(0.0)
    for q in range(0, nodes, WIDTH):
        share = load(work, 2 * nodes + q)
        low, high = share * load(work, 3 * nodes + q), share * load(work, 4 * nodes + q)
        d_low += low
        d_high += high
        d_slope -= (low + high) * load(x, q)
    return total(d_low), total(d_high), total(d_slope)
