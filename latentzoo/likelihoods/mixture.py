"""The likelihood of rows = coef @ regressors + loading @ latents + normal errors, where the latents follow a mixture of
normals and are integrated out.

A row tells about its latents only through its evidence h = loading' precision residuals, with the information
loading' precision loading. Each component's log-density is quadratic in h, so all of them are one matrix product with
the row's features: 1, h, and the products of its entries.

The errors' covariance is block diagonal, so evidence and information are sums over the blocks. A block has few patterns
of missing cells, however many whole rows have, and each of those *parts* is worked out once.
"""

from typing import NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined, kernel
from latentzoo.likelihoods.gaussian import SortedRows, add_to, pattern_precision
from latentzoo.numerics import batched, lanes, lapack
from latentzoo.numerics.batched import at as place
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store
from latentzoo.numerics.pairwise import distinct_rows
from latentzoo.numerics.special import exp, log

STRETCH = 16


class Mixture(NamedTuple):
    covariance: np.ndarray
    loading: np.ndarray
    coef: np.ndarray
    log_weight: np.ndarray
    location: np.ndarray
    within: np.ndarray
    """Components run along the last axis of these three, padded to whole lanes: (), (latents, 1), (latents,
    latents).
    """


class BlockedRows(NamedTuple):
    values: np.ndarray
    weight: np.ndarray
    edges: np.ndarray
    """As in `SortedRows`."""
    parts: np.ndarray
    """(patterns, blocks)"""
    span: np.ndarray
    """(parts, 2): where the columns of its block begin and end."""
    present: np.ndarray
    cross: np.ndarray
    """As in `SortedRows`, for each part."""


def in_blocks(rows: SortedRows, block: np.ndarray) -> BlockedRows:
    parts, span, present, cross = list[np.ndarray](), list[tuple](), [], []
    for own in np.arange(block.max() + 1)[:, None] == block:
        example, part = distinct_rows(rows.present[:, own])
        parts.append(len(span) + part)
        span += [(own.argmax(), own.argmax() + own.sum())] * len(example)
        present.append(rows.present[example])
        cross += [rows.cross[part == number].sum(axis=0) for number in range(len(example))]
    each = np.column_stack(parts), np.array(span), np.vstack(present), np.array(cross)
    return BlockedRows(rows.values, rows.weight, rows.edges, *map(np.ascontiguousarray, each))


def pointwise(at: Mixture, rows: BlockedRows) -> np.ndarray:
    return likelihood(at, rows, 1)[2][0]


def posterior(at: Mixture, rows: BlockedRows) -> tuple[np.ndarray, np.ndarray]:
    """The mean (rows, latents) and covariance of each row's latents."""
    found, latents = likelihood(at, rows, 2)[2][1:].T, at.loading.shape[1]
    mean = found[:, :latents]
    return mean, found[:, latents:].reshape(-1, latents, latents) - mean[:, :, None] * mean[:, None]


@kernel
def likelihood(at: Mixture, rows: BlockedRows, by_row: int = 0) -> tuple[float, Mixture, np.ndarray]:
    """The value and its gradient. With `by_row` 1 also each row's value, and with 2 its latents' first two moments."""
    (columns, latents), count = at.loading.shape, len(at.log_weight)
    each = np.zeros(((by_row > 0) + (by_row > 1) * (latents + latents * latents), len(rows.weight) * (by_row > 0)))
    prior, constant = at.within.copy(), lanes.zeros(count)
    batched.invert(prior, constant)
    pull = batched.product(prior, at.location)
    for g in range(0, count, WIDTH):
        length = load(constant, g)
        for k in range(latents):
            length += load(pull, k * count + g) * load(at.location, k * count + g)
        store(constant, g, load(at.log_weight, g) - length * 0.5)
    to_residuals = np.zeros((columns, rows.values.shape[1]))
    for j in range(columns):
        to_residuals[j, j] = 1.0
        for a in range(at.coef.shape[1]):
            to_residuals[j, columns + a] = -at.coef[j, a]

    parts, width = len(rows.span), rows.values.shape[1]
    precisions, log_determinants = np.zeros((parts, columns * columns)), np.empty(parts)
    to_evidence, information = np.zeros((parts + 1, latents, width)), np.zeros((parts + 1, latents, latents))
    for q, (first, end) in enumerate(rows.span):
        own = at.covariance[first:end, first:end].copy()
        precision, log_determinants[q] = pattern_precision(own, rows.present[q, first:end])
        add_to(precisions[q, : own.size].reshape(own.shape), precision, 1.0)
        solved = np.dot(at.loading[first:end].T, precision)
        np.dot(solved, to_residuals[first:end], to_evidence[q])
        np.dot(solved, at.loading[first:end], information[q])

    value, moments = 0.0, batched.zeros(latents + 1, latents + 1, count)
    tilted, second = np.zeros((parts, latents, width)), np.zeros((parts, latents + 1, latents + 1))
    for g, own_parts in enumerate(rows.parts):
        # The last place holds the sums over this pattern's parts.
        for q in own_parts:
            _gather(to_evidence, q, q == own_parts[0])
            _gather(information, q, q == own_parts[0])
        gain, exponents = _components(information[-1], prior, pull, constant)
        sums = np.zeros((lanes.padded(len(exponents)), count))
        own_value, own_tilted = _sum_rows(rows, g, to_evidence[-1], exponents, gain, sums, each)
        value, own_second = value + own_value, _add_moments(sums, gain, moments)
        for q in own_parts:
            add_to(tilted[q], own_tilted, 1.0)
            add_to(second[q], own_second, 1.0)

    # The gradient is the expectation of the one with the latents known.
    d_covariance, d_loading, d_coef = np.zeros(at.covariance.shape), np.zeros(at.loading.shape), np.zeros(at.coef.shape)
    lengths = np.zeros((parts * (by_row > 0), width, width))
    for q, (first, end) in enumerate(rows.span):
        loading, residuals, size = at.loading[first:end], to_residuals[first:end], end - first
        precision, weight = precisions[q, : size * size].reshape(size, size), second[q, latents, latents]
        with_data = np.dot(residuals, rows.cross[q])
        scatter, with_latents = np.dot(with_data, residuals.T), np.dot(residuals, tilted[q].T)
        for a in range(size):
            for b in range(size):
                value -= precision[a, b] * scatter[a, b] / 2
        value -= weight * log_determinants[q] / 2
        add_to(with_data, np.dot(loading, tilted[q]), -1.0)
        add_to(d_coef[first:end], np.dot(precision, with_data)[:, columns:], 1.0)
        add_to(scatter, np.dot(loading, with_latents.T), -1.0)
        add_to(with_latents, np.dot(loading, second[q, :latents, :latents].copy()), -1.0)
        add_to(scatter, np.dot(with_latents, loading.T), -1.0)
        add_to(d_loading[first:end], np.dot(precision, with_latents), 1.0)
        add_to(d_covariance[first:end, first:end], np.dot(np.dot(precision, scatter), precision), 0.5)
        add_to(d_covariance[first:end, first:end], precision, -weight / 2)
        if by_row:
            np.dot(residuals.T, np.dot(precision, residuals), lengths[q])
    for g in range(len(rows.parts) * (by_row > 0)):
        for q in rows.parts[g]:
            _subtract_lengths(rows, g, lengths[q], log_determinants[q], each[0])
    d_log_weight, d_location, d_within = _prior_gradient(at, prior, moments)
    return value, Mixture(d_covariance, d_loading, d_coef, d_log_weight, d_location, d_within), each


@inlined
def _gather(matrices: np.ndarray, q: int, is_first: bool) -> None:
    """Add one to the last."""
    for a in range(matrices.shape[1]):
        for b in range(matrices.shape[2]):
            matrices[-1, a, b] = matrices[q, a, b] + (0.0 if is_first else matrices[-1, a, b])


@inlined
def _feature(a: int, b: int) -> int:
    """The place of the product of two entries of (h, 1)."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@inlined
def _components(
    information: np.ndarray, prior: np.ndarray, pull: np.ndarray, constant: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In each component the latents' mean is gain @ (h, 1), and their covariance the square part of the gain.

    Also the coefficients (features, components) of the log-densities.
    """
    latents, _, count = prior.shape
    covariance, log_determinant = batched.zeros(latents, latents, count), lanes.zeros(count)
    for a in range(latents):
        for b in range(a + 1):
            for g in range(0, count, WIDTH):
                store(covariance, place(prior, a, b) + g, load(prior, place(prior, a, b) + g) + information[a, b])
    batched.invert(covariance, log_determinant)
    mean, gain = batched.product(covariance, pull), batched.zeros(latents + 1, latents + 1, count)
    exponents = np.empty((_feature(latents, latents) + 1, count))
    for g in range(0, count, WIDTH):
        length = -load(log_determinant, g)
        for a in range(latents):
            own = load(mean, a * count + g)
            length += own * load(pull, a * count + g)
            store(gain, place(gain, a, latents) + g, own)
            store(exponents, _feature(latents, a) * count + g, own)
            for b in range(latents):
                entry = load(covariance, place(prior, a, b) + g)
                store(gain, place(gain, a, b) + g, entry)
                store(exponents, _feature(a, b) * count + g, entry * (0.5 if a == b else 1.0))
        store(gain, place(gain, latents, latents) + g, 1.0)
        store(exponents, _feature(latents, latents) * count + g, load(constant, g) + length * 0.5)
    return gain, exponents


@inlined
def _sum_rows(
    rows: BlockedRows,
    g: int,
    to_evidence: np.ndarray,
    exponents: np.ndarray,
    gain: np.ndarray,
    sums: np.ndarray,
    each: np.ndarray,
) -> tuple[float, np.ndarray]:
    """One pattern's rows: their value, and the products of their latents' means with their values.

    `sums` gains their features, weighted by each component's chance.
    """
    latents, (features, count), value = len(to_evidence), exponents.shape, lanes.full(0.0)
    values, by_component = rows.values[rows.edges[g] : rows.edges[g + 1]], np.zeros((count, len(sums)))
    for f in range(features):
        for c in range(count):
            by_component[c, f] = exponents[f, c]
    evidence, means = np.dot(to_evidence, values.T), np.zeros((latents, len(values)))
    width, chances = len(values), batched.zeros(1, STRETCH, count)[0]
    own, slopes, peaks, totals = (
        np.zeros((len(sums), STRETCH)),
        np.empty((STRETCH, len(sums))),
        np.empty(STRETCH),
        np.empty(STRETCH),
    )
    for first in range(0, width, STRETCH):
        size, start = min(STRETCH, width - first), rows.edges[g] + first
        for t in range(0, size, WIDTH):
            for a in range(latents + 1):
                entry = load(evidence, a * width + first + t) if a < latents else lanes.full(1.0)
                for b in range(a + 1):
                    product = entry * load(evidence, b * width + first + t) if b < latents else entry
                    store(own, _feature(a, b) * STRETCH + t, product)
        _clear(chances)
        lapack.add_product(chances, own.T[:size], exponents)
        for t in range(size):
            top, total = lanes.full(-np.inf), lanes.full(0.0)
            for c in range(t * count, (t + 1) * count, WIDTH):
                top = lanes.maximum(load(chances, c), top)
            peak = lanes.greatest(top)
            for c in range(t * count, (t + 1) * count, WIDTH):
                term = exp(lanes.maximum(load(chances, c) - peak, -60.0))
                store(chances, c, term)
                total += term
            peaks[t], totals[t] = peak, lanes.total(total)
        for t in range(0, size, WIDTH):
            part, scale = load(peaks, t) + log(load(totals, t)), load(rows.weight, start + t) / load(totals, t)
            value += part * load(rows.weight, start + t)
            if len(each):
                store(each, start + t, part)
            for f in range(t, features * STRETCH, STRETCH):
                store(own, f, load(own, f) * scale)
        for t in range(size * (len(each) > 1)):
            _row_moments(chances[t], totals[t], evidence[:, first + t], gain, each[1:, start + t])
        lapack.add_product(sums, own, chances[:size])
        # The latents' mean is the gradient in h.
        _clear(slopes)
        lapack.add_product(slopes, chances[:size], by_component)
        for a in range(latents):
            for b in range(latents + 1):
                pair, single = np.uint64(_feature(a, b)), np.uint64(_feature(latents, b))
                for t in range(size):
                    means[a, np.uint64(first + t)] += slopes[t, pair] * own[single, t] * (2.0 if a == b else 1.0)
    return lanes.total(value), np.dot(means, values)


@inlined
def _clear(array: np.ndarray) -> None:
    for i in range(0, array.size, WIDTH):
        store(array, i, 0.0)


@inlined
def _row_moments(chances: np.ndarray, total: float, evidence: np.ndarray, gain: np.ndarray, out: np.ndarray) -> None:
    latents = len(evidence)
    mean, sums = np.empty(latents * WIDTH), np.zeros(len(out) * WIDTH)
    for c in range(0, len(chances), WIDTH):
        for a in range(latents):
            entry = load(gain, place(gain, a, latents) + c)
            for b in range(latents):
                entry += load(gain, place(gain, a, b) + c) * evidence[b]
            store(mean, a * WIDTH, entry)
            accumulate(sums, a * WIDTH, load(chances, c) * entry)
        for a in range(latents):
            for b in range(latents):
                square = load(mean, a * WIDTH) * load(mean, b * WIDTH) + load(gain, place(gain, a, b) + c)
                accumulate(sums, (latents + a * latents + b) * WIDTH, load(chances, c) * square)
    for k in range(len(out)):
        out[k] = lanes.total(load(sums, k * WIDTH)) / total


@inlined
def _add_moments(sums: np.ndarray, gain: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Add one pattern's expected products of (latents, 1) to each component's. Returns their total."""
    size, _, count = gain.shape
    total, left = np.zeros((size, size)), np.empty((size, WIDTH))
    for g in range(0, count, WIDTH):
        for a in range(size):
            for b in range(size):
                entry = lanes.full(0.0)
                for k in range(size):
                    entry += load(gain, place(gain, a, k) + g) * load(sums, _feature(k, b) * count + g)
                store(left, b * WIDTH, entry)
            for b in range(a + 1):
                entry = (
                    load(gain, place(gain, a, b) + g)
                    * load(sums, _feature(size - 1, size - 1) * count + g)
                    * (1.0 * (a < size - 1))
                )
                for k in range(size):
                    entry += load(left, k * WIDTH) * load(gain, place(gain, b, k) + g)
                accumulate(moments, place(gain, a, b) + g, entry)
                total[a, b] = total[b, a] = total[a, b] + lanes.total(entry)
    return total


@inlined
def _prior_gradient(at: Mixture, prior: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    latents, _, count = prior.shape
    gap, excess = batched.zeros(latents, 1, count), batched.zeros(latents, latents, count)
    for g in range(0, count, WIDTH):
        rows = load(moments, place(moments, latents, latents) + g)
        for a in range(latents):
            location = load(at.location, a * count + g)
            store(gap, a * count + g, load(moments, place(moments, latents, a) + g) - rows * location)
            for b in range(a + 1):
                entry = load(moments, place(moments, a, b) + g) - rows * load(at.within, place(prior, a, b) + g)
                entry -= location * load(moments, place(moments, latents, b) + g)
                entry -= load(gap, a * count + g) * load(at.location, b * count + g)
                store(excess, place(prior, a, b) + g, entry * 0.5)
                store(excess, place(prior, b, a) + g, entry * 0.5)
    d_within = batched.product(batched.product(prior, excess), prior)
    return moments[latents, latents].copy(), batched.product(prior, gap), d_within


@inlined
def _subtract_lengths(
    rows: BlockedRows, g: int, precision: np.ndarray, log_determinant: float, each: np.ndarray
) -> None:
    values = rows.values[rows.edges[g] : rows.edges[g + 1]]
    solved = np.dot(values, precision)
    for i in range(len(values)):
        length = log_determinant
        for a in range(len(precision)):
            length += solved[i, a] * values[i, a]
        each[rows.edges[g] + i] -= length / 2
