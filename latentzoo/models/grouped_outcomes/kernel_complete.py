"""The same likelihood as in `kernel.py`, for rows that have every outcome. It needs no large matrix.

The residuals of least squares and its estimates are then independent. For outcome j in domain k, with S
the inverse of the regressors' cross-products,

    estimate[j] = loading[j] f[k] + e[j],    e[j] ~ N(0, M[j]),    M[j] = sigma[j]^2 S + own prior variances,
    f ~ N(0, between (x) S + domain effects' prior variances).

Each domain's outcomes reduce to one estimate of f[k], with precision F[k] = sum of loading^2 M^-1.
"""

from typing import NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined, kernel
from latentzoo.models.grouped_outcomes.kernel_covariance import Grouped, covariance_gradient, pattern_precisions
from latentzoo.models.grouped_outcomes.packing import CompleteData
from latentzoo.numerics import batched, lanes, lapack


class Solved(NamedTuple):
    value: float
    """The estimates' log-density, less a constant."""
    own: np.ndarray
    pooled: np.ndarray
    """M^-1 by outcome, and F^-1 by domain."""
    joint: np.ndarray
    solved: np.ndarray
    """The Cholesky factor of the covariance of the domains' estimates, and those estimates times its inverse."""
    mean: np.ndarray
    """Of f."""
    alpha: np.ndarray
    """The outcomes' estimates times their inverse covariance."""


@kernel
def solve(draws: Grouped, data: CompleteData, estimates: np.ndarray) -> None:
    """Multiply each draw's own estimates by their inverse covariance, in place."""
    for i, estimate in enumerate(estimates):
        at = Grouped(draws.loading[i], draws.sigma[i], draws.between[i], draws.own_sd[i])
        alpha = _solved(at, data, estimate).alpha
        for a in range(len(estimate)):
            for j in range(len(data.domain)):
                estimate[a, j] = alpha[a, 0, j]


@inlined
def _solved(m: Grouped, data: CompleteData, estimate: np.ndarray) -> Solved:
    domain, spread = data.domain, data.spread
    size, outcomes, domains = len(spread), len(domain), len(m.between)
    own, pooled, residual, score, value = _reduce(m, data, estimate)
    summary = batched.product(pooled, score)
    joint, solved = np.empty((domains * size, domains * size)), np.empty(domains * size)
    for k in range(domains):
        for a in range(size):
            solved[k * size + a] = summary[a, 0, k]
            for other in range(domains):
                for b in range(size):
                    joint[k * size + a, other * size + b] = (
                        m.between[k, other] * spread[a, b] + (k == other) * pooled[a, b, k]
                    )
            joint[k * size + a, k * size + a] += data.common_variance[a]
    value -= lapack.cholesky(joint) / 2
    lapack.solve_lower(joint, solved)
    lapack.solve_upper(joint, solved)

    # f's posterior mean, and what it leaves of each estimate.
    mean = np.empty((domains, size))
    for k in range(domains):
        for a in range(size):
            mean[k, a] = summary[a, 0, k]
            for b in range(size):
                mean[k, a] -= pooled[a, b, k] * solved[k * size + b]
    left = batched.zeros(size, 1, own.shape[2])
    for a in range(size):
        for j in range(outcomes):
            left[a, 0, j] = residual[a, 0, j] - m.loading[j] * mean[domain[j], a]
    alpha = batched.product(own, left)
    for a in range(size):
        for j in range(outcomes):
            value -= alpha[a, 0, j] * residual[a, 0, j] / 2
    return Solved(value, own, pooled, joint, solved, mean, alpha)


@kernel
def likelihood(m: Grouped, data: CompleteData) -> tuple[float, Grouped]:
    """The value and its gradient."""
    domain, spread = data.domain, data.spread
    size, outcomes, domains = len(spread), len(domain), len(m.between)
    value, own, pooled, joint, solved, mean, alpha = _solved(m, data, data.estimate)
    parts, _, from_residuals = pattern_precisions(m.loading, m.sigma, m.between, data)
    d_loading, d_sigma, d_between = covariance_gradient(parts, m.sigma, m.between, data.yy, data)
    inverse, blocks = lapack.inverse(joint), batched.zeros(size, size, pooled.shape[2])
    for k in range(domains):
        for a in range(size):
            for b in range(size):
                blocks[a, b, k] = inverse[k * size + a, k * size + b]
                for other in range(domains):
                    one, two = k * size + a, other * size + b
                    d_between[k, other] += (solved[one] * solved[two] - inverse[one, two]) * spread[a, b] / 2
    explained, left_over = (
        batched.product(batched.product(pooled, blocks), pooled),
        batched.zeros(size, size, own.shape[2]),
    )
    for a in range(size):
        for b in range(size):
            for j in range(outcomes):
                left_over[a, b, j] = pooled[a, b, domain[j]] - explained[a, b, domain[j]]
    half = batched.product(own, left_over)
    whole, d_own_sd = batched.product(half, own), np.empty(m.own_sd.shape)
    for j in range(outcomes):
        loading, on_variance = m.loading[j], 0.0
        for a in range(size):
            d_loading[j] += alpha[a, 0, j] * (mean[domain[j], a] + data.common_mean[a]) - loading * half[a, a, j]
            for b in range(size):
                twice = alpha[a, 0, j] * alpha[b, 0, j] + loading * loading * whole[a, b, j] - own[a, b, j]
                on_variance += twice * spread[a, b]
                if a == b:
                    d_own_sd[a, j] = twice * m.own_sd[a, j]
        d_sigma[j] += on_variance * m.sigma[j]
    return value + from_residuals + data.constant[0], Grouped(d_loading, d_sigma, d_between, d_own_sd)


@inlined
def _reduce(
    m: Grouped, data: CompleteData, estimate: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
    """M^-1 and the centred estimates by outcome, F^-1 and F times f's estimate by domain, and the log-determinants."""
    size, domain, loading = len(data.spread), data.domain, m.loading
    width, narrow = lanes.padded(len(domain)), lanes.padded(len(m.between))
    own, residual = batched.zeros(size, size, width), batched.zeros(size, 1, width)
    pooled, score = batched.zeros(size, size, narrow), batched.zeros(size, 1, narrow)
    for a in range(size):
        for j in range(len(domain)):
            for b in range(a + 1):
                own[a, b, j] = m.sigma[j] * m.sigma[j] * data.spread[a, b]
            own[a, a, j] += m.own_sd[a, j] * m.own_sd[a, j]
            residual[a, 0, j] = estimate[a, j] - loading[j] * data.common_mean[a]
        for j in range(len(domain), width):
            own[a, a, j] = 1.0
        for k in range(len(m.between), narrow):
            pooled[a, a, k] = 1.0
    log_determinant = lanes.zeros(width)
    batched.invert(own, log_determinant)
    weighted = batched.product(own, residual)
    for a in range(size):
        for j in range(len(domain)):
            score[a, 0, domain[j]] += loading[j] * weighted[a, 0, j]
            for b in range(a + 1):
                pooled[a, b, domain[j]] += loading[j] * loading[j] * own[a, b, j]
    batched.invert(pooled, log_determinant)
    value = 0.0
    for j in range(width):
        value -= log_determinant[j] / 2
    return own, pooled, residual, score, value
