"""The likelihood of rows = a sum of independent discrete sources + normal noise, with the sources summed out.

Each source takes one of a few nodes, and each node adds a vector to the mean. All combinations share one
covariance, so a row's exponent is a sum of one term for each source, and of a term for the combination
that no row enters. Split the sources into two halves, and the sum over combinations is a matrix product.
Where the noise is small, those terms are too large to exponentiate apart, and each combination is taken whole.
"""

from typing import Any, NamedTuple

import numpy as np

from latentzoo.compiler.jit import inlined, kernel
from latentzoo.likelihoods.gaussian import SortedRows, add_to, pattern_precision, sort_rows, subtract_lengths
from latentzoo.numerics import lanes, lapack
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store, total
from latentzoo.numerics.pairwise import zero_filled
from latentzoo.numerics.special import exp, log

# Up to this size of the combinations' terms, whatever underflows is negligible.
STEEPEST = 300.0


class Nodes(NamedTuple):
    covariance: np.ndarray
    shifts: np.ndarray
    """(sources x nodes, columns)"""
    log_weight: np.ndarray
    """(sources, nodes)"""


def in_lanes(values: np.ndarray, weights: np.ndarray) -> tuple[SortedRows, np.ndarray]:
    """The sorted rows, and the place of each.

    Rows that share a lane are close in the two main directions, so that few combinations matter to any of them.
    """
    filled = zero_filled(values)
    first, second = (filled @ np.linalg.eigh(filled.T @ filled)[1][:, :-3:-1]).T
    strip = np.argsort(np.argsort(first)) // lanes.padded(round(np.sqrt(WIDTH * len(values))))
    order = np.lexsort([second, strip])
    rows, place = sort_rows(values[order], values[:, :0], weights[order])
    return rows, place[np.argsort(order)]


def pointwise(at: Nodes, rows: SortedRows) -> np.ndarray:
    return likelihood(at, rows, True)[2]


@kernel
def likelihood(at: Nodes, rows: SortedRows, by_row: bool = False) -> tuple[float, Nodes, np.ndarray]:
    """The value, its gradient and, if `by_row`, each row's value."""
    covariance, shifts, log_weight = at
    each = np.empty(len(rows.weight) * by_row)
    (sources, nodes), (every, columns) = log_weight.shape, shifts.shape
    half = sources // 2
    digits = _digits(0, half, nodes), _digits(half, sources, nodes)
    value, d_covariance = 0.0, np.zeros((columns, columns))
    d_shifts, d_log_weight = np.zeros((every, columns)), np.zeros((sources, nodes))
    work = lanes.empty((2 * every + (len(digits[0]) + 2) * (len(digits[1]) + 2)) * WIDTH)
    for g in range(len(rows.present)):
        precision, constant = pattern_precision(covariance, rows.present[g])
        solved = np.dot(shifts, precision)
        overlap, own = np.dot(solved, lapack.transpose(shifts)), np.empty(every)
        for n in range(every):
            own[n] = log_weight[n // nodes, n % nodes] - overlap[n, n] / 2
        coupling, is_steep = _coupling(overlap, digits)
        by_lane = lanes.zeros(coupling.size * WIDTH), lanes.zeros(every * columns * WIDTH)
        value += _sum_rows(rows, g, solved, own, coupling, is_steep, digits, nodes, constant, work, by_lane, each)
        if by_row:
            subtract_lengths(rows, g, precision, 0.0, each)
        counts, tilted = _totals(by_lane[0], len(coupling)), _totals(by_lane[1], every)
        for i in range(0 if is_steep else len(counts)):
            for j in range(counts.shape[1]):
                counts[i, j] *= coupling[i, j]

        # The gradient is the expectation of the one with the nodes known.
        together, count = _pair_counts(counts, digits, every), 0.0
        for n in range(every):
            d_log_weight[n // nodes, n % nodes] += together[n, n]
            count += together[n, n] / sources
        left = np.dot(together, shifts)
        add_to(left, tilted, -1.0)
        add_to(d_shifts, np.dot(left, precision), -1.0)
        scatter = np.dot(lapack.transpose(shifts), left)
        add_to(scatter, np.dot(lapack.transpose(tilted), shifts), -1.0)
        add_to(scatter, rows.cross[g], 1.0)
        add_to(d_covariance, np.dot(np.dot(precision, scatter), precision), 0.5)
        add_to(d_covariance, precision, -count / 2)
        for a in range(columns):
            for b in range(columns):
                value -= precision[a, b] * rows.cross[g, a, b] / 2
    return value, Nodes(d_covariance, d_shifts, d_log_weight), each


@inlined
def _digits(first: int, last: int, nodes: int) -> np.ndarray:
    """(combinations, sources): the place in `shifts` of each source's node."""
    combinations = 1
    for _ in range(first, last):
        combinations *= nodes
    digits = np.empty((combinations, last - first), np.uint64)
    for c in range(combinations):
        rest = c
        for s in range(first, last):
            digits[c, s - first], rest = s * nodes + rest % nodes, rest // nodes
    return digits


@inlined
def _coupling(overlap: np.ndarray, digits: tuple) -> tuple[np.ndarray, bool]:
    """(combinations of the first half, of the second): exp(-the overlaps of all pairs of their nodes).

    Also whether that is too steep. The exponents are then returned as they are.
    """
    (first, second), is_steep = digits, False
    flat, inner, row = (
        lanes.zeros(lanes.padded(len(first) * len(second))),
        np.zeros(len(second)),
        np.empty(len(overlap)),
    )
    for j in range(len(second)):
        for s in range(second.shape[1]):
            for t in range(s):
                inner[j] += overlap[second[j, s], second[j, t]]
    for i in range(len(first)):
        own = 0.0
        row[:] = 0.0
        for s in range(first.shape[1]):
            own += row[first[i, s]]
            for n in range(len(row)):
                row[n] += overlap[first[i, s], n]
        for j in range(len(second)):
            entry = own + inner[j]
            for s in range(second.shape[1]):
                entry += row[second[j, s]]
            flat[i * len(second) + j] = -entry
            is_steep |= abs(entry) > STEEPEST
    for at in range(0, 0 if is_steep else len(flat), WIDTH):
        store(flat, at, exp(load(flat, at)))
    return flat[: len(first) * len(second)].reshape(len(first), len(second)), is_steep


@inlined
def _sum_rows(
    rows: SortedRows,
    g: int,
    solved: np.ndarray,
    own: np.ndarray,
    coupling: np.ndarray,
    is_steep: bool,
    digits: tuple,
    nodes: int,
    constant: float,
    work: np.ndarray,
    by_lane: tuple,
    pointwise: np.ndarray,
) -> float:
    """One pattern's rows, eight at a time. `by_lane` gains the combinations' counts, short of their coupling
    unless it is steep, and the sum of the rows weighted by their posterior for each node.

    `work` holds each node's term, then each node's posterior, then room for the sum over combinations.
    """
    (counts, tilted), (every, columns) = by_lane, solved.shape
    shares, values, value = every * WIDTH, rows.values, lanes.full(0.0)
    for row in range(rows.edges[g], rows.edges[g + 1], WIDTH):
        each, weight = lanes.full(-constant / 2), load(rows.weight, row)
        for start in range(0, every, nodes):
            top = lanes.full(-np.inf)
            for n in range(start, start + nodes):
                term = lanes.full(own[np.uint64(n)])
                for a in range(columns):
                    term += load(values, row * columns + a * WIDTH) * solved[np.uint64(n), a]
                store(work, n * WIDTH, term)
                top = lanes.maximum(term, top)
            for n in range(start, start + nodes):
                term = load(work, n * WIDTH) - top
                store(work, n * WIDTH, term if is_steep else exp(term))
                store(work, shares + n * WIDTH, 0.0)
            each += top
        _combine(work, digits[0], 2 * shares, is_steep)
        _combine(work, digits[1], 2 * shares + len(digits[0]) * WIDTH, is_steep)
        if is_steep:
            each += _sum_whole(work, shares, digits, coupling, weight, counts)
        else:
            each += _sum_factored(work, shares, digits, coupling, weight, counts)
        value += each * weight
        if len(pointwise):
            store(pointwise, row, each)
        for n in range(every):
            share = load(work, shares + n * WIDTH)
            for a in range(columns):
                accumulate(tilted, (n * columns + a) * WIDTH, share * load(values, row * columns + a * WIDTH))
    return total(value)


@inlined
def _combine(work: np.ndarray, digits: np.ndarray, to: int, in_logs: bool) -> None:
    """The product of the terms of each combination of one half's nodes."""
    for c in range(len(digits)):
        product = lanes.full(0.0 if in_logs else 1.0)
        for s in range(digits.shape[1]):
            term = load(work, np.int64(digits[c, s]) * WIDTH)
            product = product + term if in_logs else product * term
        store(work, to + c * WIDTH, product)


@inlined
def _share(work: np.ndarray, shares: int, digits: np.ndarray, c: int, posterior: Any) -> None:
    for s in range(digits.shape[1]):
        accumulate(work, shares + np.int64(digits[c, s]) * WIDTH, posterior)


@inlined
def _sum_factored(
    work: np.ndarray, shares: int, digits: tuple, coupling: np.ndarray, weight: Any, counts: np.ndarray
) -> Any:
    """The log of the sum over combinations. Adds to the nodes' posteriors and to `counts`."""
    (first, second), left, summed = digits, 2 * shares, lanes.full(0.0)
    right, sums = left + len(first) * WIDTH, left + (len(first) + len(second)) * WIDTH
    for i in range(len(first)):
        across = lanes.full(0.0)
        for j in range(len(second)):
            across += load(work, right + j * WIDTH) * coupling[i, j]
        across *= load(work, left + i * WIDTH)
        store(work, sums + i * WIDTH, across)
        summed += across
    scale = weight / summed
    for j in range(len(second)):
        down, factor = lanes.full(0.0), load(work, right + j * WIDTH) * scale
        for i in range(len(first)):
            both = load(work, left + i * WIDTH) * factor
            accumulate(counts, (i * len(second) + j) * WIDTH, both)
            down += both * coupling[i, j]
        _share(work, shares, second, j, down)
    for i in range(len(first)):
        _share(work, shares, first, i, load(work, sums + i * WIDTH) * scale)
    return log(summed)


@inlined
def _sum_whole(
    work: np.ndarray, shares: int, digits: tuple, exponents: np.ndarray, weight: Any, counts: np.ndarray
) -> Any:
    """The same from logarithms. Combinations of either half that none of the eight rows comes near are skipped."""
    (first, second), left, top = digits, 2 * shares, lanes.full(-np.inf)
    right, peaks = left + len(first) * WIDTH, left + (len(first) + len(second)) * WIDTH
    down, summed = peaks + len(first) * WIDTH, lanes.full(0.0)
    terms = down + len(second) * WIDTH
    for j in range(len(second)):
        store(work, down + j * WIDTH, -np.inf)
    for i in range(len(first)):
        own, one, two = load(work, left + i * WIDTH), lanes.full(-np.inf), lanes.full(-np.inf)
        for j in range(len(second)):
            term = load(work, right + j * WIDTH) + own + exponents[i, j]
            # Two running maxima take turns, so that neither waits for itself.
            one, two = two, lanes.maximum(term, one)
            store(work, down + j * WIDTH, lanes.maximum(term, load(work, down + j * WIDTH)))
        store(work, peaks + i * WIDTH, lanes.maximum(one, two))
        top = lanes.maximum(load(work, peaks + i * WIDTH), top)
    low, high = len(second), 0
    for j in range(len(second)):
        if _matters(load(work, down + j * WIDTH) - top):
            low, high = min(low, j), j + 1
    for i in range(len(first)):
        own = load(work, left + i * WIDTH) - top
        for j in range(low, high * _matters(load(work, peaks + i * WIDTH) - top)):
            term = exp(lanes.maximum(own + load(work, right + j * WIDTH) + exponents[i, j], -100.0))
            store(work, terms + (i * len(second) + j) * WIDTH, term)
            summed += term
    scale = weight / summed
    for i in range(len(first)):
        across = lanes.full(0.0)
        for j in range(low, high * _matters(load(work, peaks + i * WIDTH) - top)):
            both = load(work, terms + (i * len(second) + j) * WIDTH) * scale
            accumulate(counts, (i * len(second) + j) * WIDTH, both)
            _share(work, shares, second, j, both)
            across += both
        _share(work, shares, first, i, across)
    return top + log(summed)


@inlined
def _matters(log_share: Any) -> bool:
    return total(lanes.maximum(log_share + 22.0, 0.0)) != 0


@inlined
def _totals(by_lane: np.ndarray, rows: int) -> np.ndarray:
    totals = np.empty((rows, len(by_lane) // WIDTH // rows))
    for i in range(rows):
        for j in range(totals.shape[1]):
            totals[i, j] = total(load(by_lane, (i * totals.shape[1] + j) * WIDTH))
    return totals


@inlined
def _pair_counts(counts: np.ndarray, digits: tuple, every: int) -> np.ndarray:
    """(sources x nodes, sources x nodes): the expected number of rows that have both nodes."""
    first, second = digits
    together, row, down = np.zeros((every, every)), np.empty(every), np.zeros(len(second))
    for i in range(len(first)):
        across = 0.0
        row[:] = 0.0
        for j in range(len(second)):
            count = counts[i, j]
            across, down[j] = across + count, down[j] + count
            for s in range(second.shape[1]):
                row[second[j, s]] += count
        for s in range(first.shape[1]):
            for t in range(first.shape[1]):
                together[first[i, s], first[i, t]] += across
            for n in range(every):
                together[first[i, s], n] += row[n]
                together[n, first[i, s]] += row[n]
    for j in range(len(second)):
        for s in range(second.shape[1]):
            for t in range(second.shape[1]):
                together[second[j, s], second[j, t]] += down[j]
    return together
