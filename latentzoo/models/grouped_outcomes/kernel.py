"""The likelihood with the rows' domains and all regression coefficients integrated out.

Given the covariance, the coefficients' posterior is normal. The gradient is the expectation, under it,
of the gradient with the coefficients known.
"""

import numpy as np

from latentzoo.compiler.jit import inlined, kernel
from latentzoo.models.grouped_outcomes.kernel_covariance import Grouped, covariance_gradient, pattern_precisions
from latentzoo.models.grouped_outcomes.packing import GroupedData
from latentzoo.numerics import lanes, lapack
from latentzoo.numerics.lanes import WIDTH, accumulate, load

NO_NOISE = np.zeros(0)


def draw_units(at: Grouped, data: GroupedData, noise: np.ndarray) -> np.ndarray:
    """From their posterior, given standard normals."""
    return likelihood(at, data, noise)[2]


@kernel
def likelihood(at: Grouped, data: GroupedData, noise: np.ndarray = NO_NOISE) -> tuple[float, Grouped, np.ndarray]:
    """The value, its gradient, and the units' posterior mean. Given `noise`, it stops at a draw of them."""
    outcome, regressor, own, common = data.outcome, data.regressor, data.own, data.common
    parts, precision, value = pattern_precisions(at.loading, at.sigma, at.between, data)
    weights = np.empty((2, len(outcome)))
    for n in range(len(outcome)):
        weights[0, n], weights[1, n] = at.own_sd[regressor[n], outcome[n]], data.common_sd[n] * at.loading[outcome[n]]
    information, score = _normal_equations(precision, data)
    mixed = lapack.transpose(_to_units(information, weights, own, common, len(data.prior_mean)))
    covariance = _to_units(mixed, weights, own, common, len(data.prior_mean))
    mean = data.prior_mean.copy()
    for n in range(len(outcome)):
        mean[own[n]] += weights[0, n] * score[n]
        mean[common[n]] += weights[1, n] * score[n]
    for u in range(len(mean)):
        covariance[u, u] += 1.0
    value -= lapack.cholesky(covariance) / 2
    lapack.solve_lower(covariance, mean)
    for u in range(len(mean)):
        value += (mean[u] * mean[u] - data.prior_mean[u] * data.prior_mean[u]) / 2
    for u in range(len(noise)):
        mean[u] += noise[u]
    lapack.solve_upper(covariance, mean)
    if len(noise):
        return value, at, mean
    covariance = lapack.inverse(covariance)

    coefficients, moments = _coefficient_moments(mean, covariance, weights, own, common)
    d_loading, d_sigma, d_between = covariance_gradient(
        parts, at.sigma, at.between, _residual_products(coefficients, moments, data), data
    )
    d_own_sd = np.zeros(at.own_sd.shape)
    for n in range(len(outcome)):
        left, on_own, on_common = score[n], 0.0, 0.0
        for m in range(len(outcome)):
            left -= information[n, m] * coefficients[m]
        for u in range(len(mean)):
            on_own += mixed[n, u] * covariance[own[n], u]
            on_common += mixed[n, u] * covariance[common[n], u]
        d_loading[outcome[n]] += (left * mean[common[n]] - on_common) * data.common_sd[n]
        d_own_sd[regressor[n], outcome[n]] = (left * mean[own[n]] - on_own) * (weights[0, n] != 0)
    return value, Grouped(d_loading, d_sigma, d_between, d_own_sd), mean


@inlined
def _normal_equations(precision: np.ndarray, data: GroupedData) -> tuple[np.ndarray, np.ndarray]:
    """Generalised least squares for the coefficients: (coefficients, coefficients) and (coefficients)."""
    outcome, regressor, pair, zy = data.outcome, data.regressor, data.pair, data.zy
    table, width = np.dot(data.zz, precision.T), zy.shape[2]
    information, score = np.empty((len(outcome), len(outcome))), np.zeros(len(outcome))
    for n in range(len(outcome)):
        regressors, outcomes = pair[regressor[n]], pair[outcome[n]]
        for m in range(len(outcome)):
            information[n, m] = table[
                np.uint64(regressors[np.uint64(regressor[m])]), np.uint64(outcomes[np.uint64(outcome[m])])
            ]
        for j in range(zy.shape[1]):
            score[n] += lanes.dot(precision, outcomes[j] * width, zy, (regressor[n] * zy.shape[1] + j) * width, width)
    return information, score


@inlined
def _to_units(matrix: np.ndarray, weights: np.ndarray, own: np.ndarray, common: np.ndarray, units: int) -> np.ndarray:
    """G' matrix, where coefficients = G units."""
    result = np.zeros((units, matrix.shape[1]))
    for n in range(len(own)):
        for unit, weight in ((own[n], weights[0, n]), (common[n], weights[1, n])):
            for m in range(matrix.shape[1] if weight else 0):
                result[unit, m] += weight * matrix[n, m]
    return result


@inlined
def _coefficient_moments(
    mean: np.ndarray, covariance: np.ndarray, weights: np.ndarray, own: np.ndarray, common: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """E[b], and the lower triangle of E[b b']."""
    first, second, row = np.empty(len(own)), np.empty((len(own), len(own))), np.empty(len(mean))
    for n in range(len(own)):
        one, two, first[n] = own[n], common[n], weights[0, n] * mean[own[n]] + weights[1, n] * mean[common[n]]
        for u in range(len(mean)):
            row[u] = weights[0, n] * covariance[one, u] + weights[1, n] * covariance[two, u] + first[n] * mean[u]
        for m in range(n + 1):
            second[n, m] = weights[0, m] * row[np.uint64(own[m])] + weights[1, m] * row[np.uint64(common[m])]
    return first, second


@inlined
def _residual_products(first: np.ndarray, second: np.ndarray, data: GroupedData) -> np.ndarray:
    """(pairs of outcomes, patterns): the expected cross-products of the residuals."""
    outcome, regressor, pair, zy = data.outcome, data.regressor, data.pair, data.zy
    table, width = np.zeros((len(data.yy), len(data.zz))), zy.shape[2]
    for n in range(len(outcome)):
        regressors, outcomes = pair[regressor[n]], pair[outcome[n]]
        for m in range(n + 1):
            twice = 2.0 if outcome[m] == outcome[n] and m != n else 1.0
            table[np.uint64(outcomes[np.uint64(outcome[m])]), np.uint64(regressors[np.uint64(regressor[m])])] += (
                twice * second[n, m]
            )
    products = np.dot(table, data.zz)
    for cell in range(0, products.size, WIDTH):
        accumulate(products, cell, load(data.yy, cell))
    for n in range(len(outcome)):
        for j in range(zy.shape[1]):
            weight, to, source = (
                -first[n] * (2.0 if j == outcome[n] else 1.0),
                pair[outcome[n], j],
                regressor[n] * zy.shape[1] + j,
            )
            for g in range(0, width, WIDTH):
                accumulate(products, to * width + g, load(zy, source * width + g) * weight)
    return products
