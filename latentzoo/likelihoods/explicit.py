"""The likelihood for many columns and few rows, with each row's latents among the parameters."""

from typing import NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined, kernel
from latentzoo.likelihoods import cells
from latentzoo.likelihoods.responses import Responses
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store, total
from latentzoo.numerics.special import LOG_2, log


class Explicit(NamedTuple):
    """propensity = intercept + loading . latents + coef . regressors + sd * error"""

    latents: np.ndarray
    """(latents, rows)"""
    intercept: np.ndarray
    loading: np.ndarray
    """(columns, latents)"""
    coef: np.ndarray
    """(last columns, regressors). The columns before them have none."""
    sd: np.ndarray
    cuts: np.ndarray


class ExplicitData(NamedTuple):
    """Rows run along the last axis, padded with missing cells."""

    cells: np.ndarray
    kinds: np.ndarray
    cut_edges: np.ndarray
    regressors: np.ndarray
    span: np.ndarray
    """(columns, 2): the lanes from a column's first cell that is present to its last."""


def pack(responses: Responses, encoded: np.ndarray, regressors: np.ndarray) -> ExplicitData:
    present = ~np.isnan(encoded)
    span = np.column_stack(
        [present.argmax(axis=0) // WIDTH * WIDTH, lanes.padded(len(present) - present[::-1].argmax(axis=0))]
    )
    padded = (
        lanes.padded_rows(encoded, np.nan),
        cells.kinds(responses),
        responses.cut_edges,
        lanes.padded_rows(regressors),
    )
    return ExplicitData(*padded, span)


@kernel
def likelihood(at: Explicit, data: ExplicitData) -> tuple[float, Explicit]:
    (count, rows), (columns, width) = at.latents.shape, data.cells.shape
    d = Explicit(
        np.empty((count, rows)),
        np.empty(columns),
        np.empty(at.loading.shape),
        np.empty(at.coef.shape),
        np.empty(columns),
        np.empty(len(at.cuts)),
    )
    latents, d_latents, d_cuts = (
        lanes.zeros(count * width),
        lanes.zeros(count * width),
        lanes.zeros(len(at.cuts) * WIDTH),
    )
    for k in range(count):
        for i in range(rows):
            latents[k * width + i] = at.latents[k, i]
    value, mean, first = 0.0, lanes.empty(width), columns - len(at.coef)
    for j in range(columns):
        low, size = data.span[j, 0], data.span[j, 1] - data.span[j, 0]
        for i in range(low, low + size, WIDTH):
            store(mean, i, at.intercept[j])
        for k in range(count):
            _add(mean, low, latents, k * width + low, at.loading[j, k], size)
        if j >= first:
            for a in range(at.coef.shape[1]):
                _add(mean, low, data.regressors, a * width + low, at.coef[j - first, a], size)
        if data.kinds[j] == cells.BINARY:
            own, d.intercept[j], d.sd[j] = _binary_column(j, mean, at, data, d_cuts)
        else:
            own, d.intercept[j], d.sd[j] = _column(j, mean, at, data, d_cuts)
        value += own
        for k in range(count):
            d.loading[j, k] = lanes.dot(mean, low, latents, k * width + low, size)
            _add(d_latents, k * width + low, mean, low, at.loading[j, k], size)
        if j >= first:
            for a in range(at.coef.shape[1]):
                d.coef[j - first, a] = lanes.dot(mean, low, data.regressors, a * width + low, size)
    for k in range(count):
        for i in range(rows):
            d.latents[k, i] = d_latents[k * width + i]
    for k in range(len(at.cuts)):
        d.cuts[k] = total(load(d_cuts, k * WIDTH))
    return value, d


@inlined
def _column(
    j: int, mean: np.ndarray, at: Explicit, data: ExplicitData, d_cuts: np.ndarray
) -> tuple[float, float, float]:
    """Its log-likelihood, and the derivatives in its intercept and sd. That in each mean takes the mean's place."""
    first, end, inverse_sd, kind = data.cut_edges[j], data.cut_edges[j + 1], 1 / at.sd[j], data.kinds[j]
    value = d_intercept = d_variance = lanes.full(0.0)
    for i in range(data.span[j, 0], data.span[j, 1], WIDTH):
        cell = load(data.cells, j * len(mean) + i)
        low, high = cells.bounds(cell, at.cuts, first, end)
        own = cells.terms(low - load(mean, i), high - load(mean, i), inverse_sd, kind)
        cells.add_to_cuts(cell, own.d_low, own.d_high, d_cuts, first, end)
        value, d_intercept, d_variance = value + own.value, d_intercept + own.d_mean, d_variance + own.d_variance
        store(mean, i, own.d_mean)
    return total(value), total(d_intercept), 2 * at.sd[j] * total(d_variance)


@inlined
def _binary_column(
    j: int, mean: np.ndarray, at: Explicit, data: ExplicitData, d_cuts: np.ndarray
) -> tuple[float, float, float]:
    """The same for a vote, in half the time. The chances are multiplied, with their powers of two kept apart."""
    cut, inverse_sd = at.cuts[data.cut_edges[j]], 1 / at.sd[j]
    product, powers, d_intercept, d_sd = lanes.full(1.0), lanes.full(0.0), lanes.full(0.0), lanes.full(0.0)
    for i in range(data.span[j, 0], data.span[j, 1], WIDTH):
        cell = load(data.cells, j * len(mean) + i)
        sign = lanes.where_positive(cell + 0.5, (2.0 * cell - 1.0) * inverse_sd, 0.0)
        z = sign * (load(mean, i) - cut)
        chance, density = cells.below(z)
        product *= lanes.where_positive(cell + 0.5, chance, 1.0)
        whole, ratio = lanes.exponent(product), density / chance
        product, powers = product * lanes.power_of_two(-whole), powers + whole
        d_intercept, d_sd = d_intercept + sign * ratio, d_sd - z * ratio
        store(mean, i, sign * ratio)
    store(d_cuts, data.cut_edges[j] * WIDTH, -d_intercept)
    return total(log(product) + LOG_2 * powers), total(d_intercept), total(d_sd) * inverse_sd


@inlined
def _add(to: np.ndarray, start: int, source: np.ndarray, offset: int, factor: float, width: int) -> None:
    for i in range(0, width, WIDTH):
        accumulate(to, start + i, load(source, offset + i) * factor)
