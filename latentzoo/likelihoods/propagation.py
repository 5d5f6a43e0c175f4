"""A row's latents integrated out by expectation propagation (Hall, Johnstone, Ormerod, Wand and Yu 2020).

Each cell's likelihood is replaced by a Gaussian *site* in its propensity, chosen so that the posterior keeps the mean
and variance that it has with the true likelihood in that site's place. The posterior without a site is its *cavity*.
This is exact for normal cells, and close for graded ones; `quadrature.py` measures the gap.
"""

from typing import Any, NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined, kernel
from latentzoo.likelihoods import cells, factors
from latentzoo.likelihoods.factors import SWEEPS, TILE, FactorData, Factors, Tile
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH, load, store
from latentzoo.numerics.special import log


class State(NamedTuple):
    """Flat arrays, with a tile's rows along the last axis."""

    mean: np.ndarray
    covariance: np.ndarray
    """(latents, latents, rows), of which the lower triangle is kept."""
    precision: np.ndarray
    shift: np.ndarray
    """(columns, rows): each site is exp(shift * s - precision * s^2 / 2)."""
    determinant: np.ndarray
    """Of the posterior's precision."""
    reach: np.ndarray
    """(latents, rows): their covariance with the propensity at hand."""


class Posterior(NamedTuple):
    """Rows run along the first axis."""

    log_likelihood: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    cavity_mean: np.ndarray
    cavity_variance: np.ndarray
    """Of each column's loading . latents, given the row's other cells."""


def pointwise(at: Factors, data: FactorData) -> np.ndarray:
    return likelihood(at, data, False)[2]


def posterior(at: Factors, data: FactorData) -> Posterior:
    _, columns, latents = at.loading.shape
    *_, each, details = likelihood(at, data, True)
    mean, lower, cavities = np.split(details.reshape(-1, len(each)).T, [latents, latents + latents**2], axis=1)
    lower = np.tril(lower.reshape(-1, latents, latents))
    return Posterior(each, mean, lower + np.tril(lower, -1).mT, cavities[:, :columns], cavities[:, columns:])


@kernel
def likelihood(at: Factors, data: FactorData, by_row: bool = False) -> tuple:
    """The value and its gradient, each row's value and, if `by_row`, what `posterior` unpacks."""
    (_, columns, latents), width = at.loading.shape, len(data.weight)
    tile, sums, d_loading = factors.new_tile(at), factors.new_sums(at), lanes.empty(latents * WIDTH)
    few, many = latents * TILE, columns * TILE
    s = State(
        lanes.empty(few),
        lanes.empty(latents * few),
        lanes.empty(many),
        lanes.empty(many),
        lanes.empty(TILE),
        lanes.empty(few),
    )
    each, details = np.zeros(width), np.empty(by_row * (latents + latents * latents + 2 * columns) * width)
    sweeps = 1
    for kind in data.kinds:
        sweeps = sweeps if kind == cells.NORMAL else SWEEPS
    for number in range(len(data.group)):
        factors.fill_tile(tile, number, at, data)
        _reset(s, latents)
        for _ in range(sweeps):
            for j in range(columns):
                _update_site(j, s, tile, at.sd[j], data.kinds[j])
        for j in range(columns):
            for t in range(0, TILE, WIDTH):
                row, cavity = number * TILE + t, _cavity(j, t, s, tile)
                own = _tilted(j, t, cavity, tile, at.sd[j], data.kinds[j])
                store(each, row, load(each, row) + own.value + _site_exponent(j, t, s, cavity))
                store(s.determinant, t, load(s.determinant, t) * cavity.narrowing)
                # At the fixed point, the derivative is that of each cell's term with its cavity held still.
                offset = (load(s.precision, j * TILE + t) * cavity.full_mean - load(s.shift, j * TILE + t)) * own.d_mean
                for k in range(latents):
                    reach = load(s.reach, k * TILE + t) * cavity.widening
                    store(
                        d_loading,
                        k * WIDTH,
                        own.d_mean * load(s.mean, k * TILE + t) + reach * (offset + 2.0 * own.d_variance),
                    )
                factors.add_cell(sums, j, row, own, d_loading, load(data.weight, row), at, data)
                if by_row:
                    store(details, (latents + latents * latents + j) * width + row, cavity.mean)
                    store(details, (latents + latents * latents + columns + j) * width + row, cavity.variance)
        for t in range(0, TILE, WIDTH):
            row = number * TILE + t
            store(each, row, load(each, row) - 0.5 * log(load(s.determinant, t)))
            if by_row:
                for k in range(latents):
                    store(details, k * width + row, load(s.mean, k * TILE + t))
                for k in range(latents * latents):
                    store(details, (latents + k) * width + row, load(s.covariance, k * TILE + t))
    return lanes.dot(each, 0, data.weight, 0, width), factors.gradient(sums, at), each, details


class Cavity(NamedTuple):
    """Of one cell's loading . latents."""

    mean: Any
    variance: Any
    full_mean: Any
    full_variance: Any
    """With the cell's site."""
    widening: Any
    narrowing: Any
    """The ratio of the two variances, and its reciprocal."""


@inlined
def _reset(s: State, latents: int) -> None:
    for i in range(0, len(s.precision), WIDTH):
        store(s.precision, i, 0.0)
        store(s.shift, i, 0.0)
    for t in range(0, TILE, WIDTH):
        store(s.determinant, t, 1.0)
        for k in range(latents):
            store(s.mean, k * TILE + t, 0.0)
            for m in range(latents):
                store(s.covariance, (k * latents + m) * TILE + t, 1.0 * (k == m))


@inlined
def _cavity(j: int, t: int, s: State, tile: Tile) -> Cavity:
    """Also fills in `s.reach`."""
    latents, mean, variance = len(s.mean) // TILE, lanes.full(0.0), lanes.full(0.0)
    first = j * latents * TILE + t
    for k in range(latents):
        reach = lanes.full(0.0)
        for m in range(k):
            reach += load(s.covariance, (k * latents + m) * TILE + t) * load(tile.loading, first + m * TILE)
        for m in range(k, latents):
            reach += load(s.covariance, (m * latents + k) * TILE + t) * load(tile.loading, first + m * TILE)
        store(s.reach, k * TILE + t, reach)
        mean += load(tile.loading, first + k * TILE) * load(s.mean, k * TILE + t)
        variance += load(tile.loading, first + k * TILE) * reach
    narrowing = 1.0 - load(s.precision, j * TILE + t) * variance
    widening, center = 1.0 / narrowing, mean - load(s.shift, j * TILE + t) * variance
    return Cavity(center * widening, variance * widening, mean, variance, widening, narrowing)


@inlined
def _tilted(j: int, t: int, cavity: Cavity, tile: Tile, sd: float, kind: int) -> cells.Terms:
    low, high = load(tile.low, j * TILE + t) - cavity.mean, load(tile.high, j * TILE + t) - cavity.mean
    return cells.terms(low, high, 1.0 / lanes.sqrt(cavity.variance + sd * sd), kind)


@inlined
def _update_site(j: int, s: State, tile: Tile, sd: float, kind: int) -> None:
    latents = len(s.mean) // TILE
    for t in range(0, TILE, WIDTH):
        cavity, site = _cavity(j, t, s, tile), j * TILE + t
        own = _tilted(j, t, cavity, tile, sd, kind)
        curvature = lanes.maximum(own.d_mean * own.d_mean - 2.0 * own.d_variance, 0.0)
        scale = 1.0 / (1.0 - cavity.variance * curvature)
        precision, shift = curvature * scale, (own.d_mean + cavity.mean * curvature) * scale
        change = precision - load(s.precision, site)
        growth = 1.0 + change * cavity.full_variance
        inverse = 1.0 / growth
        move = (shift - load(s.shift, site) - change * cavity.full_mean) * inverse
        store(s.precision, site, precision)
        store(s.shift, site, shift)
        store(s.determinant, t, load(s.determinant, t) * growth)
        for k in range(latents):
            reach = load(s.reach, k * TILE + t)
            lanes.accumulate(s.mean, k * TILE + t, reach * move)
            reach *= -change * inverse
            for m in range(k + 1):
                lanes.accumulate(s.covariance, (k * latents + m) * TILE + t, reach * load(s.reach, m * TILE + t))


@inlined
def _site_exponent(j: int, t: int, s: State, cavity: Cavity) -> Any:
    """The site's part in the Gaussian's normaliser, less the logarithm of its integral over the cavity.

    That integral also has the root of `narrowing` as a factor, which joins the determinant to spare a logarithm.
    """
    precision, shift = load(s.precision, j * TILE + t), load(s.shift, j * TILE + t)
    exponent = shift * (shift * cavity.variance + 2.0 * cavity.mean) - precision * cavity.mean * cavity.mean
    return 0.5 * (shift * cavity.full_mean - exponent * cavity.narrowing)
