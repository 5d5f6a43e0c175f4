"""From the sampler's parameters to loadings, sigmas and the domains' covariance, and back for the gradient."""

from typing import Any, NamedTuple

import numpy as np

from latentzoo.kernels import inlined
from latentzoo.models.grouped_outcomes.pairs import fold_gradient, unfolded
from latentzoo.priors.correlation import lkj_factor, lkj_gradient


class Assembled(NamedTuple):
    loading: np.ndarray
    sigma: np.ndarray
    between: np.ndarray
    log_prior: float
    """Of the correlations."""
    raw_loading: np.ndarray
    raw_sigma: np.ndarray
    sd: np.ndarray
    factor: np.ndarray


@inlined
def assemble(values: tuple, data: Any) -> Assembled:
    free_loading, free_sigma, free_sd, shared_sd, free_correlation, _ = values
    raw_loading, raw_sigma = _fill(data.fixed[0], free_loading), _fill(data.fixed[1], free_sigma)
    loading, sigma = unfolded(raw_loading, raw_sigma, data.pairs)
    domains, sd = data.domain[-1] + 1, _fill(data.fixed[2], free_sd)
    factor, log_prior = lkj_factor(free_correlation, domains, data.eta[0])
    between = np.empty((domains, domains))
    for a in range(domains):
        for b in range(domains):
            between[a, b] = shared_sd[0] * shared_sd[0] if len(shared_sd) else 0.0
            for c in range(domains):
                between[a, b] += sd[a] * factor[a, c] * factor[b, c] * sd[b]
    return Assembled(loading, sigma, between, log_prior, raw_loading, raw_sigma, sd, factor)


@inlined
def pull_back(
    values: tuple,
    data: Any,
    m: Assembled,
    d_loading: np.ndarray,
    d_sigma: np.ndarray,
    d_between: np.ndarray,
    d_direct_sd: np.ndarray,
) -> tuple:
    free_loading, free_sigma, free_sd, shared_sd, free_correlation, _ = values
    fold_gradient(m.raw_loading, m.raw_sigma, data.pairs, d_loading, d_sigma)
    domains, sd, factor = len(m.between), m.sd, m.factor
    d_sd, d_shared, d_factor = np.zeros(len(sd)), np.zeros(len(shared_sd)), np.zeros((domains, domains))
    for a in range(domains):
        for b in range(domains):
            for c in range(domains):
                pull = 2 * d_between[a, b] * factor[b, c] * sd[b]
                d_sd[a] += pull * factor[a, c]
                d_factor[a, c] += pull * sd[a]
            if len(shared_sd):
                d_shared[0] += 2 * shared_sd[0] * d_between[a, b]
    return (
        _take(data.fixed[0], d_loading, len(free_loading)),
        _take(data.fixed[1], d_sigma, len(free_sigma)),
        _take(data.fixed[2], d_sd, len(free_sd)),
        d_shared,
        lkj_gradient(factor, d_factor, len(free_correlation), data.eta[0]),
        d_direct_sd,
    )


@inlined
def _fill(fixed: np.ndarray, free: np.ndarray) -> np.ndarray:
    whole, taken = fixed.copy(), 0
    for i in range(len(fixed)):
        if np.isnan(fixed[i]):
            whole[i], taken = free[taken], taken + 1
    return whole


@inlined
def _take(fixed: np.ndarray, whole: np.ndarray, count: int) -> np.ndarray:
    free, taken = np.empty(count), 0
    for i in range(len(fixed)):
        if np.isnan(fixed[i]):
            free[taken], taken = whole[i], taken + 1
    return free
