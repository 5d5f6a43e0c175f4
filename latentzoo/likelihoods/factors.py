"""Rows of responses that are independent given a few normal latents: the records, and what both integrators share.

    propensity[j] = coef[g, j] . regressors + loading[g, j] . latents + sd[j] * error,     latents ~ Normal(0, I)

for a row of group g. The last column's loading may also change with the row's moderators.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.compiler.jit import inlined
from latentzoo.likelihoods import cells
from latentzoo.likelihoods.responses import Responses
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store, total
from latentzoo.numerics.pairwise import distinct_rows

# Rows pass through each step this many at a time, so that the processor can overlap them.
TILE = 4 * WIDTH
SWEEPS = 3


class Factors(NamedTuple):
    loading: np.ndarray
    """(groups, columns, latents)"""
    coef: np.ndarray
    """(groups, columns, regressors)"""
    sd: np.ndarray
    cuts: np.ndarray
    moderation: np.ndarray
    """(groups, moderators, latents)"""

    @classmethod
    def of(cls, loading: Any, coef: Any, sd: Any, cuts: Any = ()) -> "Factors":
        """For one group, without moderators."""
        return cls(loading[None], coef[None], sd, cuts, loading[None, :0])


class Regressors(NamedTuple):
    """What is given about each row."""

    matrix: np.ndarray
    group: np.ndarray
    moderators: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Regressors":
        return cls(matrix, np.zeros(len(matrix), int), np.zeros((len(matrix), 0)))

    def apply(self, matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Each row's vector, multiplied by its group's matrix."""
        if len(matrices) == 1:
            return np.dot(matrices[0], vectors.T).T
        result = np.empty((len(vectors), matrices.shape[1]))
        for g, matrix in enumerate(matrices):
            result[self.group == g] = vectors[self.group == g] @ matrix.T
        return result

    def means(self, at: Factors, latents: np.ndarray) -> np.ndarray:
        """Of the propensities, given (rows, latents)."""
        means = self.apply(at.coef, self.matrix) + self.apply(at.loading, latents)
        if self.moderators.size:
            means[:, -1] += np.sum(self.apply(at.moderation, latents) * self.moderators, axis=1)
        return means


class FactorData(NamedTuple):
    """Distinct rows run along the last axis, sorted by group. Each group is padded to whole tiles."""

    cells: np.ndarray
    side: np.ndarray
    """-1 or 1 for a cell that is censored from below or above."""
    kinds: np.ndarray
    cut_edges: np.ndarray
    regressors: np.ndarray
    moderators: np.ndarray
    weight: np.ndarray
    group: np.ndarray
    """Of each tile."""


def pack(
    responses: Responses, data: pd.DataFrame, given: Regressors, weights: np.ndarray
) -> tuple[FactorData, np.ndarray]:
    """Also returns the place of each row."""
    values, side = responses.censor(data)
    example, distinct = distinct_rows(np.column_stack([given.group, values, side[:, side.any(axis=0)], given.matrix]))
    group = given.group[example]
    counts = np.bincount(group)
    tiles = -(-counts // TILE)
    place = np.arange(len(example)) + np.cumsum([0, *(tiles * TILE - counts)])[group]

    def spread(values: np.ndarray, fill: float = 0.0) -> np.ndarray:
        wide = np.full((values.shape[1], tiles.sum() * TILE), fill)
        wide[:, place] = values[example].T
        return wide

    weight = np.bincount(place[distinct], weights, tiles.sum() * TILE)
    rows = spread(values, np.nan), spread(side), cells.kinds(responses), responses.cut_edges
    return FactorData(
        *rows, spread(given.matrix), spread(given.moderators), weight, np.repeat(np.arange(len(tiles)), tiles)
    ), place[distinct]


class Tile(NamedTuple):
    """Flat arrays, with the tile's rows along the last axis."""

    low: np.ndarray
    high: np.ndarray
    """(columns, rows): each cell's bounds, less its regression."""
    loading: np.ndarray
    """(columns, latents, rows)"""


@inlined
def new_tile(at: Factors) -> Tile:
    _, columns, latents = at.loading.shape
    return Tile(lanes.empty(columns * TILE), lanes.empty(columns * TILE), lanes.empty(columns * latents * TILE))


@inlined
def fill_tile(tile: Tile, number: int, at: Factors, data: Any) -> None:
    (_, columns, latents), width, g = at.loading.shape, len(data.weight), data.group[number]
    is_new_group = number == 0 or data.group[number - 1] != g
    for j in range(columns):
        for t in range(0, TILE, WIDTH):
            row, mean = number * TILE + t, lanes.full(0.0)
            for a in range(at.coef.shape[2]):
                mean += load(data.regressors, a * width + row) * at.coef[g, j, a]
            low, high = cells.bounds(
                load(data.cells, j * width + row), at.cuts, data.cut_edges[j], data.cut_edges[j + 1]
            )
            if data.kinds[j] == cells.CENSORED:
                low, high = cells.censored(low, high, load(data.side, j * width + row))
            store(tile.low, j * TILE + t, low - mean)
            store(tile.high, j * TILE + t, high - mean)
            if is_new_group or j == columns - 1:
                for k in range(latents):
                    loading = lanes.full(at.loading[g, j, k])
                    if j == columns - 1:
                        for m in range(len(data.moderators)):
                            loading += load(data.moderators, m * width + row) * at.moderation[g, m, k]
                    store(tile.loading, (j * latents + k) * TILE + t, loading)


class Sums(NamedTuple):
    """The gradient in each of `Factors`, flat, with a lane for each value."""

    loading: np.ndarray
    coef: np.ndarray
    sd: np.ndarray
    cuts: np.ndarray
    moderation: np.ndarray


@inlined
def new_sums(at: Factors) -> Sums:
    return Sums(
        _lanes(at.loading.size),
        _lanes(at.coef.size),
        _lanes(at.sd.size),
        _lanes(at.cuts.size),
        _lanes(at.moderation.size),
    )


@inlined
def _lanes(count: int) -> np.ndarray:
    return lanes.zeros(count * WIDTH)


@inlined
def add_cell(
    sums: Sums, j: int, row: int, own: cells.Terms, d_loading: np.ndarray, weight: Any, at: Factors, data: Any
) -> None:
    """Add the derivatives of eight cells, starting at `row`. `d_loading` has a lane for each latent."""
    (_, columns, latents), width, g = at.loading.shape, len(data.weight), data.group[row // TILE]
    regressors, moderators, d_mean = at.coef.shape[2], len(data.moderators), own.d_mean * weight
    for a in range(regressors):
        accumulate(
            sums.coef, ((g * columns + j) * regressors + a) * WIDTH, d_mean * load(data.regressors, a * width + row)
        )
    for k in range(latents):
        slope = load(d_loading, k * WIDTH) * weight
        accumulate(sums.loading, ((g * columns + j) * latents + k) * WIDTH, slope)
        if j == columns - 1:
            for m in range(moderators):
                accumulate(
                    sums.moderation,
                    ((g * moderators + m) * latents + k) * WIDTH,
                    slope * load(data.moderators, m * width + row),
                )
    accumulate(sums.sd, j * WIDTH, own.d_variance * weight * (2 * at.sd[j]))
    first, end = data.cut_edges[j], data.cut_edges[j + 1]
    cells.add_to_cuts(load(data.cells, j * width + row), own.d_low * weight, own.d_high * weight, sums.cuts, first, end)


@inlined
def gradient(sums: Sums, at: Factors) -> Factors:
    return Factors(
        _totals(sums.loading).reshape(at.loading.shape),
        _totals(sums.coef).reshape(at.coef.shape),
        _totals(sums.sd),
        _totals(sums.cuts),
        _totals(sums.moderation).reshape(at.moderation.shape),
    )


@inlined
def _totals(by_lane: np.ndarray) -> np.ndarray:
    totals = np.empty(len(by_lane) // WIDTH)
    for i in range(len(totals)):
        totals[i] = total(load(by_lane, i * WIDTH))
    return totals
