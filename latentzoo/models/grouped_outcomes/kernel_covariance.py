"""The outcomes' precision in every pattern of missing cells at once, by the Woodbury identity.

With D the present outcomes' error precisions, F the diagonal matrix L'DL and E = D L F^-1/2,

    precision = D - E (I - Q) E',    Q = (I + F^1/2 between F^1/2)^-1.

E has one entry a row, so a pattern costs outcomes^2, and `between` may be singular.
"""

from typing import NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined
from latentzoo.models.grouped_outcomes.packing import CompleteData, GroupedData
from latentzoo.numerics import batched, lanes
from latentzoo.numerics.batched import at
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store, total
from latentzoo.numerics.special import LOG_2PI


class Grouped(NamedTuple):
    loading: np.ndarray
    sigma: np.ndarray
    between: np.ndarray
    """The domains' covariance."""
    own_sd: np.ndarray
    """(regressors, outcomes): the prior sd of each coefficient, apart from what it has through its domain."""


class Parts(NamedTuple):
    d: np.ndarray
    e: np.ndarray
    root: np.ndarray
    """F^1/2"""
    q: np.ndarray


@inlined
def pattern_precisions(
    loading: np.ndarray, sigma: np.ndarray, between: np.ndarray, data: GroupedData | CompleteData
) -> tuple[Parts, np.ndarray, float]:
    """The parts, the precisions (pairs of outcomes, patterns), and the log-likelihood at zero coefficients."""
    domain, domains, width = data.domain, len(between), len(data.rows)
    d, e = lanes.empty(len(domain) * width), lanes.empty(len(domain) * width)
    root, log_determinant = lanes.zeros(domains * width), lanes.zeros(width)
    for j in range(len(domain)):
        own = 2 * np.log(sigma[j]) + LOG_2PI
        for g in range(0, width, WIDTH):
            present = load(data.present, j * width + g)
            store(d, j * width + g, present / (sigma[j] * sigma[j]))
            accumulate(root, domain[j] * width + g, load(d, j * width + g) * (loading[j] * loading[j]))
            accumulate(log_determinant, g, present * own)
    for g in range(0, len(root), WIDTH):
        store(root, g, lanes.sqrt(load(root, g) + 1e-200))
    q = batched.zeros(domains, domains, width)
    for a in range(domains):
        for b in range(a + 1):
            for g in range(0, width, WIDTH):
                entry = load(root, a * width + g) * load(root, b * width + g) * between[a, b]
                store(q, at(q, a, b) + g, entry + 1.0 * (a == b))
    batched.invert(q, log_determinant)

    precision, value = lanes.empty(data.yy.size).reshape(data.yy.shape), lanes.full(0.0)
    for j in range(len(domain)):
        for g in range(0, width, WIDTH):
            store(e, j * width + g, load(d, j * width + g) * loading[j] / load(root, domain[j] * width + g))
        for m in range(j + 1):
            cell, block, same = (
                data.pair[j, m] * width,
                at(q, domain[j], domain[m]),
                1.0 * (domain[j] == domain[m]),
            )
            for g in range(0, width, WIDTH):
                entry = load(e, j * width + g) * load(e, m * width + g) * (load(q, block + g) - same)
                if m == j:
                    entry += load(d, j * width + g)
                store(precision, cell + g, entry)
                value += entry * load(data.yy, cell + g) * (1.0 if m == j else 2.0)
    for g in range(0, width, WIDTH):
        value += load(data.rows, g) * load(log_determinant, g)
    return Parts(d, e, root, q), precision, -total(value) / 2


@inlined
def covariance_gradient(
    parts: Parts,
    sigma: np.ndarray,
    between: np.ndarray,
    products: np.ndarray,
    data: GroupedData | CompleteData,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In the loadings, the sigmas and `between`, from the residuals' cross-products R.

    All three are parts of (W R W - count W) / 2 for the precision W. Below, T = R E and C = E' T.
    """
    d, e, root, q = parts
    domain, domains, width = data.domain, len(between), len(data.rows)
    t, c = batched.zeros(len(domain), domains, width), batched.zeros(domains, domains, width)
    for j in range(len(domain)):
        for m in range(len(domain)):
            to, cell = at(t, j, domain[m]), data.pair[j, m] * width
            for g in range(0, width, WIDTH):
                accumulate(t, to + g, load(products, cell + g) * load(e, m * width + g))
        for a in range(domains):
            for g in range(0, width, WIDTH):
                accumulate(c, at(c, domain[j], a) + g, load(e, j * width + g) * load(t, at(t, j, a) + g))
    tq, cq = batched.product(t, q), batched.product(c, q)
    qcq = batched.product(q, cq)

    d_loading, d_sigma, d_between = np.empty(len(domain)), np.empty(len(domain)), np.empty((domains, domains))
    for a in range(domains):
        for b in range(domains):
            entry = lanes.full(0.0)
            for g in range(0, width, WIDTH):
                middle = load(qcq, at(q, a, b) + g) - load(data.rows, g) * load(q, at(q, a, b) + g)
                entry += load(root, a * width + g) * middle * load(root, b * width + g)
            d_between[a, b] = total(entry) / 2
    for j in range(len(domain)):
        k, on_loading, on_variance = domain[j], lanes.full(0.0), lanes.full(0.0)
        for g in range(0, width, WIDTH):
            own_d, own_e, count = load(d, j * width + g), load(e, j * width + g), load(data.rows, g)
            for a in range(domains):
                cell = at(q, k, a) + g
                inner = load(cq, cell) - load(qcq, cell) + count * load(q, cell)
                on_loading += (
                    (own_d * load(tq, at(t, j, a) + g) - own_e * inner) * load(root, a * width + g) * between[a, k]
                )
            cell, own = at(q, k, k) + g, at(t, j, k) + g
            inner = load(c, cell) - 2.0 * load(cq, cell) + load(qcq, cell) + count * (1.0 - load(q, cell))
            outer = own_d * load(products, data.pair[j, j] * width + g) - 2.0 * own_e * (load(t, own) - load(tq, own))
            on_variance += own_d * (outer - count) + own_e * own_e * inner
        d_loading[j], d_sigma[j] = total(on_loading), total(on_variance) * sigma[j]
    return d_loading, d_sigma, d_between
