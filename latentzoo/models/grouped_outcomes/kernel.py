"""The likelihood with the rows' domains and all regression coefficients integrated out.

Given the covariance, the coefficients' posterior is normal. The gradient is the expectation, under it,
of the gradient with the coefficients known.
"""

import numpy as np

from latentzoo.kernels import borrowing, inlined, kernel, lanes, lapack
from latentzoo.kernels.lanes import WIDTH, accumulate, load, total
from latentzoo.models.grouped_outcomes.kernel_covariance import covariance_gradient, pattern_precisions
from latentzoo.models.grouped_outcomes.kernel_parameters import assemble, pull_back
from latentzoo.models.grouped_outcomes.packing import GroupedData


@kernel
def likelihood(values: tuple, data: GroupedData) -> tuple[float, tuple]:
    assembled, direct_sd = assemble(values, data), values[5]
    loading, sigma, between, value = assembled[:4]
    parts, precision, without_coefficients = pattern_precisions(loading, sigma, between, data)

    outcome, _, own, common, varying = (
        data.layout[0],
        data.layout[1],
        data.layout[2],
        data.layout[3],
        data.layout[4],
    )
    weights = np.empty((2, len(outcome)))
    for n in range(len(outcome)):
        weights[0, n] = data.scales[0, n] * (direct_sd[varying[n]] if varying[n] >= 0 else 1.0)
        weights[1, n] = data.scales[1, n] * loading[outcome[n]]
    information, pull = _normal_equations(precision, data)
    mixed = lapack.transpose(_to_units(information, weights, own, common, len(data.prior_mean)))
    covariance = _to_units(mixed, weights, own, common, len(data.prior_mean))
    mean = data.prior_mean.copy()
    for n in range(len(outcome)):
        mean[own[n]] += weights[0, n] * pull[n]
        mean[common[n]] += weights[1, n] * pull[n]
    for u in range(len(mean)):
        covariance[u, u] += 1.0
    value += without_coefficients - lapack.cholesky(covariance) / 2
    lapack.solve_lower(covariance, mean)
    for u in range(len(mean)):
        value += (mean[u] * mean[u] - data.prior_mean[u] * data.prior_mean[u]) / 2
    if len(data.noise):
        for u in range(len(mean)):
            data.noise[u] += mean[u]
        lapack.solve_upper(covariance, data.noise)
        return value, values
    lapack.solve_upper(covariance, mean)
    covariance = lapack.inverse(covariance)

    coefficients, moments = _coefficient_moments(mean, covariance, weights, own, common)
    d_loading, d_sigma, d_between = covariance_gradient(
        parts, sigma, between, _residual_products(coefficients, moments, data), data
    )
    d_direct_sd = np.zeros(len(direct_sd))
    for n in range(len(outcome)):
        left, on_own, on_common = pull[n], 0.0, 0.0
        for m in range(len(outcome)):
            left -= information[n, m] * coefficients[m]
        for u in range(len(mean)):
            on_own += mixed[n, u] * covariance[own[n], u]
            on_common += mixed[n, u] * covariance[common[n], u]
        d_loading[outcome[n]] += (left * mean[common[n]] - on_common) * data.scales[1, n]
        if varying[n] >= 0:
            d_direct_sd[varying[n]] += (left * mean[own[n]] - on_own) * data.scales[0, n]

    return value, pull_back(values, data, assembled, d_loading, d_sigma, d_between, d_direct_sd)


@borrowing
def _dot(left: np.ndarray, i: int, right: np.ndarray, j: int, width: int) -> float:
    """Of two rows that run over the patterns."""
    products = lanes.full(0.0)
    for g in range(0, width, WIDTH):
        products += load(left, i * width + g) * load(right, j * width + g)
    return total(products)


@inlined
def _normal_equations(precision: np.ndarray, data: GroupedData) -> tuple[np.ndarray, np.ndarray]:
    """Generalised least squares for the coefficients: (coefficients, coefficients) and (coefficients)."""
    outcome, regressor, pair, zy = data.layout[0], data.layout[1], data.pair, data.zy
    table = np.dot(data.zz, precision.T)
    information, pull = np.empty((len(outcome), len(outcome))), np.zeros(len(outcome))
    for n in range(len(outcome)):
        regressors, outcomes = pair[regressor[n]], pair[outcome[n]]
        for m in range(len(outcome)):
            information[n, m] = table[
                np.uint64(regressors[np.uint64(regressor[m])]), np.uint64(outcomes[np.uint64(outcome[m])])
            ]
        for j in range(zy.shape[1]):
            pull[n] += _dot(precision, outcomes[j], zy, regressor[n] * zy.shape[1] + j, zy.shape[2])
    return information, pull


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
    outcome, regressor, pair, zy = data.layout[0], data.layout[1], data.pair, data.zy
    table, width = np.zeros((len(data.yy), len(data.zz))), zy.shape[2]
    for n in range(len(outcome)):
        regressors, outcomes = pair[regressor[n]], pair[outcome[n]]
        for m in range(n + 1):
            twice = 2.0 if outcome[m] == outcome[n] and m != n else 1.0
            table[np.uint64(outcomes[np.uint64(outcome[m])]), np.uint64(regressors[np.uint64(regressor[m])])] += (
                twice * second[n, m]
            )
    products = np.dot(table, data.zz)
    for at in range(0, products.size, WIDTH):
        accumulate(products, at, load(data.yy, at))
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
