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
from latentzoo.likelihoods.gaussian import SortedRows, add_to, pattern_precision, subtract_lengths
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
    counts: np.ndarray
    """As in `SortedRows`."""
    parts: np.ndarray
    """(patterns, blocks)"""
    span: np.ndarray
    """(parts, 2): where the columns of its block begin and end."""
    present: np.ndarray
    cross: np.ndarray
    """As in `SortedRows`, for each part."""


class Pattern(NamedTuple):
    """Room for the pattern at hand. Most patterns have a row or two, and making room would cost more than they do."""

    covariance: np.ndarray
    log_determinant: np.ndarray
    gain: np.ndarray
    """In each component the latents' mean is gain @ (h, 1), and their covariance the square part of the gain."""
    exponents: np.ndarray
    """(features, components): the coefficients of the log-densities."""
    by_component: np.ndarray
    """Their transpose."""
    sums: np.ndarray
    """The rows' features, weighted by each component's chance."""
    tilted: np.ndarray
    """The products of the rows' latent means with their values."""
    second: np.ndarray
    """The expected products of (latents, 1), summed over the rows."""
    spare: np.ndarray


class Stretch(NamedTuple):
    """Room for a few of its rows."""

    features: np.ndarray
    """(features, rows)"""
    chances: np.ndarray
    """(rows, components)"""
    slopes: np.ndarray
    """(rows, features)"""
    peaks: np.ndarray
    totals: np.ndarray


def in_blocks(rows: SortedRows, block: np.ndarray) -> BlockedRows:
    parts, span, present, cross = list[np.ndarray](), list[tuple](), [], []
    for own in np.arange(block.max() + 1)[:, None] == block:
        example, part = distinct_rows(rows.present[:, own])
        parts.append(len(span) + part)
        span += [(own.argmax(), own.argmax() + own.sum())] * len(example)
        present.append(rows.present[example])
        cross += [rows.cross[part == number].sum(axis=0) for number in range(len(example))]
    each = np.column_stack(parts), np.array(span), np.vstack(present), np.array(cross)
    return BlockedRows(rows.values, rows.weight, rows.edges, rows.counts, *map(np.ascontiguousarray, each))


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
    # The errors are this matrix times a row's values and latents.
    parts, width = len(rows.span), rows.values.shape[1]
    to_errors = np.zeros((columns, width + latents))
    for j in range(columns):
        to_errors[j, j] = 1.0
        for a in range(columns, width + latents):
            to_errors[j, a] = -(at.coef[j, a - columns] if a < width else at.loading[j, a - width])

    precisions, log_determinants = np.empty((parts, columns * columns)), np.empty(parts)
    solved = np.empty((parts, columns, width + latents))
    to_evidence, information = np.empty((parts + 1, latents, width)), np.empty((parts + 1, latents, latents))
    for q, (first, end) in enumerate(rows.span):
        own = at.covariance[first:end, first:end].copy()
        precision, log_determinants[q] = pattern_precision(own, rows.present[q, first:end])
        _put(precisions[q, : own.size].reshape(own.shape), precision, 1.0)
        both = np.dot(at.loading[first:end].T, np.dot(precision, to_errors[first:end], solved[q, first:end]))
        _put(to_evidence[q], both[:, :width], 1.0)
        _put(information[q], both[:, width:], -1.0)

    value, moments = 0.0, batched.zeros(latents + 1, latents + 1, count)
    tilted, second = np.zeros((parts, latents, width)), np.zeros((parts, latents + 1, latents + 1))
    room, stretch = _room(latents, count, width)
    for g in range(len(rows.parts)):
        _gather(to_evidence, rows.parts, g)
        _gather(information, rows.parts, g)
        _components(information[-1], prior, pull, constant, room)
        value += _sum_rows(rows, g, to_evidence[-1], room, stretch, each)
        _add_moments(room, moments)
        for block in range(rows.parts.shape[1]):
            add_to(tilted[rows.parts[g, block]], room.tilted, 1.0)
            add_to(second[rows.parts[g, block]], room.second, 1.0)

    # The gradient is the expectation of the one with the latents known.
    d_covariance, d_loading, d_coef = np.zeros(at.covariance.shape), np.zeros(at.loading.shape), np.zeros(at.coef.shape)
    lengths = np.zeros((parts * (by_row > 0), width, width))
    products = np.empty((width + latents, width + latents))
    for q, (first, end) in enumerate(rows.span):
        size, weight, own = end - first, second[q, latents, latents], solved[q, first:end]
        _put(products[:width, :width], rows.cross[q], 1.0)
        _put(products[width:, :width], tilted[q], 1.0)
        _put(products[:width, width:].T, tilted[q], 1.0)
        _put(products[width:, width:], second[q, :latents, :latents], 1.0)
        pulls = np.dot(own, products)
        add_to(d_coef[first:end], pulls[:, columns:width], 1.0)
        add_to(d_loading[first:end], pulls[:, width:], 1.0)
        add_to(d_covariance[first:end, first:end], np.dot(pulls, own.T), 0.5)
        add_to(d_covariance[first:end, first:end], precisions[q, : size * size].reshape(size, size), -weight / 2)
        value -= weight * log_determinants[q] / 2
        for a in range(width):
            for j in range(size):
                value -= to_errors[first + j, a] * pulls[j, a] / 2
            for k in range(latents):
                value -= to_evidence[q, k, a] * tilted[q, k, a] / 2
        if by_row:
            _put(lengths[q], np.dot(to_errors[first:end].T, own)[:width, :width], 1.0)
    for g in range(len(rows.parts) * (by_row > 0)):
        for q in rows.parts[g]:
            subtract_lengths(rows, g, lengths[q], log_determinants[q], each[0])
    d_log_weight, d_location, d_within = _prior_gradient(at, prior, moments)
    return value, Mixture(d_covariance, d_loading, d_coef, d_log_weight, d_location, d_within), each


@inlined
def _put(to: np.ndarray, matrix: np.ndarray, factor: float) -> None:
    for i in range(to.shape[0]):
        for j in range(to.shape[1]):
            to[i, j] = factor * matrix[i, j]


@inlined
def _room(latents: int, count: int, width: int) -> tuple[Pattern, Stretch]:
    size, features = latents + 1, _feature(latents, latents) + 1
    padded = lanes.padded(features)
    pattern = Pattern(
        batched.zeros(latents, latents, count),
        lanes.zeros(count),
        batched.zeros(size, size, count),
        _matrix(features, count),
        _matrix(count, padded),
        _matrix(padded, count),
        _matrix(latents, width),
        _matrix(size, size),
        _matrix(size + features, WIDTH),
    )
    rows = _matrix(padded, STRETCH), _matrix(STRETCH, count), _matrix(STRETCH, padded)
    return pattern, Stretch(*rows, lanes.zeros(STRETCH), np.ones(STRETCH))


@inlined
def _matrix(rows: int, columns: int) -> np.ndarray:
    return lanes.zeros(rows * columns).reshape(rows, columns)


@inlined
def _gather(matrices: np.ndarray, parts: np.ndarray, g: int) -> None:
    """The last becomes the sum over a pattern's parts."""
    for a in range(matrices.shape[1]):
        for b in range(matrices.shape[2]):
            entry = 0.0
            for block in range(parts.shape[1]):
                entry += matrices[np.uint64(parts[g, block]), a, b]
            matrices[len(matrices) - 1, a, b] = entry


@inlined
def _feature(a: int, b: int) -> int:
    """The place of the product of two entries of (h, 1)."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@inlined
def _components(
    information: np.ndarray, prior: np.ndarray, pull: np.ndarray, constant: np.ndarray, room: Pattern
) -> None:
    """Fill in the gain and the exponents."""
    (latents, _, count), covariance, gain, exponents = prior.shape, room.covariance, room.gain, room.exponents
    for g in range(0, count, WIDTH):
        store(room.log_determinant, g, 0.0)
        for a in range(latents):
            for b in range(a + 1):
                store(covariance, place(prior, a, b) + g, load(prior, place(prior, a, b) + g) + information[a, b])
    batched.invert(covariance, room.log_determinant)
    for g in range(0, count, WIDTH):
        length = -load(room.log_determinant, g)
        for a in range(latents):
            mean = lanes.full(0.0)
            for b in range(latents):
                entry = load(covariance, place(prior, a, b) + g)
                mean += entry * load(pull, b * count + g)
                store(gain, place(gain, a, b) + g, entry)
                store(exponents, _feature(a, b) * count + g, entry * (0.5 if a == b else 1.0))
            length += mean * load(pull, a * count + g)
            store(gain, place(gain, a, latents) + g, mean)
            store(exponents, _feature(latents, a) * count + g, mean)
        store(gain, place(gain, latents, latents) + g, 1.0)
        store(exponents, _feature(latents, latents) * count + g, load(constant, g) + length * 0.5)
        for f in range(len(exponents)):
            for c in range(WIDTH):
                room.by_component[np.uint64(g + c), f] = exponents[f, np.uint64(g + c)]


@inlined
def _sum_rows(rows: BlockedRows, g: int, to_evidence: np.ndarray, room: Pattern, s: Stretch, each: np.ndarray) -> float:
    """The value of one pattern's rows. Fills in `sums` and `tilted`."""
    (latents, width), (features, count), value = to_evidence.shape, room.exponents.shape, lanes.full(0.0)
    linear, values = _feature(latents, 0) * STRETCH, rows.values
    _clear(room.sums, room.sums.size)
    room.tilted[:] = 0.0
    for start in range(rows.edges[g], rows.edges[g + 1], STRETCH):
        size = min(STRETCH, rows.edges[g + 1] - start)
        for t in range(0, size, WIDTH):
            for a in range(latents + 1):
                entry = lanes.full(1.0 * (a == latents))
                for j in range(width * (a < latents)):
                    entry += load(values, (start + t) * width + j * WIDTH) * to_evidence[a, j]
                store(s.features, linear + a * STRETCH + t, entry)
                for b in range((a + 1) * (a < latents)):
                    store(s.features, _feature(a, b) * STRETCH + t, entry * load(s.features, linear + b * STRETCH + t))
        _clear(s.chances, size * count)
        lapack.add_product(s.chances, s.features.T[:size], room.exponents)
        for t in range(min(size, rows.edges[g] + rows.counts[g] - start)):
            top, total = lanes.full(-np.inf), lanes.full(0.0)
            for c in range(t * count, (t + 1) * count, WIDTH):
                top = lanes.maximum(load(s.chances, c), top)
            peak = lanes.greatest(top)
            for c in range(t * count, (t + 1) * count, WIDTH):
                term = exp(lanes.maximum(load(s.chances, c) - peak, -60.0))
                store(s.chances, c, term)
                total += term
            s.peaks[t], s.totals[t] = peak, lanes.total(total)
            if len(each) > 1:
                evidence = s.features[_feature(latents, 0) : features - 1, t]
                _row_moments(s.chances[t], s.totals[t], evidence, room.gain, each[1:, start + t])
        for t in range(0, size, WIDTH):
            part, scale = load(s.peaks, t) + log(load(s.totals, t)), load(rows.weight, start + t) / load(s.totals, t)
            value += part * load(rows.weight, start + t)
            if len(each):
                store(each, start + t, part)
            for f in range(t, features * STRETCH, STRETCH):
                store(s.features, f, load(s.features, f) * scale)
        lapack.add_product(room.sums, s.features, s.chances[:size])
        _clear(s.slopes, size * s.slopes.shape[1])
        lapack.add_product(s.slopes, s.chances[:size], room.by_component)
        for t in range(0, size, WIDTH):
            _add_tilted(values, start + t, t, room, s)
    return lanes.total(value)


@inlined
def _add_tilted(values: np.ndarray, row: int, t: int, room: Pattern, s: Stretch) -> None:
    """For a lane of rows. Their latents' mean is the gradient in h."""
    latents, width = room.tilted.shape
    for a in range(latents):
        mean = lanes.full(0.0)
        for b in range(latents + 1):
            for i in range(WIDTH):
                room.spare[b, i] = s.slopes[np.uint64(t + i), np.uint64(_feature(a, b))]
        for b in range(latents + 1):
            single = load(s.features, _feature(latents, b) * STRETCH + t)
            mean += load(room.spare, b * WIDTH) * single * (2.0 if a == b else 1.0)
        for j in range(width):
            room.tilted[a, j] += lanes.total(mean * load(values, row * width + j * WIDTH))


@inlined
def _clear(array: np.ndarray, size: int) -> None:
    for i in range(0, size, WIDTH):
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
def _add_moments(room: Pattern, moments: np.ndarray) -> None:
    """Add one pattern's expected products of (latents, 1) to each component's, and fill in their total."""
    (size, _, count), gain, spare = room.gain.shape, room.gain, room.spare
    _clear(spare, spare.size)
    for g in range(0, count, WIDTH):
        rows = load(room.sums, _feature(size - 1, size - 1) * count + g)
        for a in range(size):
            for b in range(size):
                entry = lanes.full(0.0)
                for k in range(size):
                    entry += load(gain, place(gain, a, k) + g) * load(room.sums, _feature(k, b) * count + g)
                store(spare, b * WIDTH, entry)
            for b in range(a + 1):
                entry = load(gain, place(gain, a, b) + g) * rows * (1.0 * (a < size - 1))
                for k in range(size):
                    entry += load(spare, k * WIDTH) * load(gain, place(gain, b, k) + g)
                accumulate(moments, place(gain, a, b) + g, entry)
                accumulate(spare, (size + _feature(a, b)) * WIDTH, entry)
    for a in range(size):
        for b in range(a + 1):
            room.second[a, b] = room.second[b, a] = lanes.total(load(spare, (size + _feature(a, b)) * WIDTH))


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
