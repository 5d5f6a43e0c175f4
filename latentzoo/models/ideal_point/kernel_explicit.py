"""The likelihood for many items and few rows, with each row's trait as a parameter.

The trait is standardised before use. That removes the two directions, a shift and a stretch of all
rows against all items, along which the data say nothing and the sampler would crawl.
"""

import math

import numpy as np

from latentzoo.kernels import borrowing, kernel, lanes
from latentzoo.kernels.lanes import WIDTH, accumulate, load, store, total, where_positive
from latentzoo.kernels.special import LOG_2PI, log, normal_between, normal_tail
from latentzoo.kernels.standardise import loosen, standardise
from latentzoo.models.ideal_point.kernel_parts import (
    FAR,
    gap_gradient,
    one_column,
    to_raw_gradient,
    trait_noise,
    upper_cuts,
)
from latentzoo.models.ideal_point.packing import ExplicitData


@kernel
def likelihood(values: tuple, data: ExplicitData) -> tuple[float, tuple]:
    _, discrimination, item_intercept, gaps, raw, slope, coef, intercept, outcome_gaps, sigma, loose = values
    rows, width, first = len(loose), len(data.outcome), data.first
    trait, d_trait = lanes.zeros(width), lanes.zeros(width)
    center, spread = standardise(loose, trait)

    value = 0.0
    propensity, pull = lanes.zeros(width), lanes.zeros(width)
    upper, d_upper = upper_cuts(gaps, first), np.zeros(first[-1])
    d_discrimination, d_item_intercept = np.empty(len(discrimination)), np.empty(len(discrimination))
    for j in range(len(discrimination)):
        for i in range(0, width, WIDTH):
            store(propensity, i, load(trait, i) * discrimination[j] + item_intercept[j])
        own = slice(first[j], first[j + 1])
        value += _graded(data.answers[j], propensity, upper[own], pull, d_upper[own])
        d_item_intercept[j], d_discrimination[j] = _pass_back(pull, discrimination[j], trait, d_trait)

    outcome_first, d_outcome_upper = one_column(outcome_gaps), np.zeros(len(outcome_gaps) + 2)
    d_slope, d_intercept = np.zeros(len(slope)), np.zeros(len(slope))
    d_coef, d_sigma = np.zeros(len(coef)), np.zeros(len(sigma))
    if len(slope):
        for i in range(rows):
            propensity[i] = intercept[0] + slope[0] * trait[i]
            for a in range(len(coef)):
                propensity[i] += coef[a] * data.covariates[a, i]
        if len(sigma):
            for i in range(rows):
                z = (data.outcome[i] - propensity[i]) / sigma[0]
                pull[i] = z / sigma[0] if z == z else 0.0
                if z == z:
                    value -= (z * z + LOG_2PI) / 2 + math.log(sigma[0])
                    d_sigma[0] += (z * z - 1) / sigma[0]
        else:
            value += _graded(data.outcome, propensity, upper_cuts(outcome_gaps, outcome_first), pull, d_outcome_upper)
        d_intercept[0], d_slope[0] = _pass_back(pull, slope[0], trait, d_trait)
        for a in range(len(coef)):
            for i in range(rows):
                d_coef[a] += pull[i] * data.covariates[a, i]

    noise, d_noise, d_raw = trait_noise(raw, data.correlation), 0.0, np.zeros(len(raw))
    for i in range(rows):
        z = trait[i] / noise
        for a in range(len(raw)):
            z -= raw[a] * data.covariates[a, i]
        value -= (z * z + LOG_2PI) / 2 + math.log(noise)
        d_trait[i] -= z / noise
        d_noise += (z * z - 1) / noise
        for a in range(len(raw)):
            d_raw[a] += z / noise * data.covariates[a, i]
    to_raw_gradient(d_raw, d_noise, raw, data.correlation, noise)

    d_loose = np.empty(rows)
    value += loosen(trait, center, spread, d_trait, d_loose)
    return value, (
        np.zeros(1),
        d_discrimination,
        d_item_intercept,
        gap_gradient(d_upper, first, len(gaps)),
        d_raw,
        d_slope,
        d_coef,
        d_intercept,
        gap_gradient(d_outcome_upper, outcome_first, len(outcome_gaps)),
        d_sigma,
        d_loose,
    )


@borrowing
def _graded(
    answers: np.ndarray, propensity: np.ndarray, upper: np.ndarray, pull: np.ndarray, d_upper: np.ndarray
) -> float:
    """One column's log-likelihood. `pull` receives its derivative in each row's propensity."""
    value = lanes.full(0.0)
    if len(upper) == 2:
        for i in range(0, len(answers), WIDTH):
            answer = load(answers, i)
            sign = where_positive(answer + 0.5, 2.0 * answer - 1.0, 0.0)
            z = sign * load(propensity, i)
            tail, density = normal_tail(z)
            probability = where_positive(z, 1.0 - tail, lanes.maximum(tail, 1e-290))
            value += abs(sign) * log(probability)
            store(pull, i, sign * density / probability)
        return total(value)
    for i in range(0, len(answers), WIDTH):
        answer = load(answers, i)
        low, high = lanes.full(-FAR), lanes.full(FAR)
        for k in range(len(upper)):
            chosen = 0.5 - abs(answer - k)
            low = where_positive(chosen, upper[k - 1] if k else -FAR, low)
            high = where_positive(chosen, upper[k], high)
        low, high = low - load(propensity, i), high - load(propensity, i)
        (low_tail, low_density), (high_tail, high_density) = normal_tail(low), normal_tail(high)
        probability = normal_between(low, low_tail, high, high_tail)
        value += log(probability)
        d_low, d_high = -low_density / probability, high_density / probability
        store(pull, i, -d_low - d_high)
        for k in range(len(upper) - 1):
            below = where_positive(0.5 - abs(answer - k), d_high, 0.0)
            d_upper[k] += total(where_positive(0.5 - abs(answer - (k + 1)), d_low, below))
    return total(value)


@borrowing
def _pass_back(pull: np.ndarray, slope: float, trait: np.ndarray, d_trait: np.ndarray) -> tuple[float, float]:
    """Through propensity = intercept + slope * trait. Returns the derivatives in intercept and slope."""
    plain = tilted = lanes.full(0.0)
    for i in range(0, len(trait), WIDTH):
        plain += load(pull, i)
        tilted += load(pull, i) * load(trait, i)
        accumulate(d_trait, i, load(pull, i) * slope)
    return total(plain), total(tilted)
