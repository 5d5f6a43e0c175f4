"""Each row's trait, and what it predicts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr

from latentzoo.intervals import TAILS, Z, describe, interval_columns
from latentzoo.models.ideal_point.collapsed import on_grid
from latentzoo.models.ideal_point.design import Design, Graded, Grid, Outcome
from latentzoo.models.ideal_point.generative import centering, trait_regression
from latentzoo.models.records import Draws, Result, chunks, points, thin

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint

DRAWS = 200


def scores(model: IdealPoint, result: Result[IdealPoint, Design], data: pd.DataFrame | None) -> pd.DataFrame:
    """From the items and covariates, never from the outcome."""
    if data is None and result.design.explicit and not result.design.outcome:
        return interval_columns(["trait"], **describe(result.draws["trait"][:, :, None]))
    parts = []
    for rows in chunks(result.data if data is None else data):
        grid = _fine_grid(result, rows)
        weights, x = _trait_posterior(result, rows, grid, with_outcome=False), grid.values()
        mean, variance = _moments(weights, x)
        # Each node holds the mass of its cell, so the distribution function is known at the cells' edges.
        cumulative = np.cumsum(weights, axis=1)
        bounds = []
        for tail in TAILS:
            cell = np.arange(len(rows)), (cumulative < tail).sum(axis=1)
            bounds.append(x[cell[1]] + grid.spacing * (0.5 - (cumulative[cell] - tail) / weights[cell]))
        parts.append(interval_columns(["trait"], *(v[:, None] for v in (mean, np.sqrt(variance), *bounds))))
    return pd.concat(parts, ignore_index=True)


def predict(model: IdealPoint, result: Result[IdealPoint, Design], data: pd.DataFrame | None) -> pd.DataFrame:
    """Each cell from the other cells of its row. A binary column's interval is for its probability."""
    design, parts = result.design, []
    names = ([design.outcome.name] if design.outcome else []) + design.names
    for rows in chunks(result.data if data is None else data):
        grid = _fine_grid(result, rows)
        weights, x = _trait_posterior(result, rows, grid, with_outcome=False), grid.values()
        columns = []
        if design.outcome:
            columns.append(_predict_outcome(result, design.outcome, design.predictors.matrix(rows), weights, x))
            if rows[design.outcome.name].notna().any():
                weights = _trait_posterior(result, rows, grid, with_outcome=True)
        for (item, propensity), codes in zip(
            item_propensities(design, thin(result.draws, DRAWS), x), design.responses(rows).T
        ):
            columns.append(_predict_item(item, propensity, codes, weights))
        parts.append(interval_columns(names, *np.stack(columns, axis=-1)))
    return pd.concat(parts, ignore_index=True)


def item_propensities(design: Design, draws: Draws, x: np.ndarray) -> Iterator[tuple[Graded, np.ndarray]]:
    """For each item, the probit of exceeding each cut: shape (draws, cuts, nodes)."""
    gaps = np.split(draws["cutpoint_gap"], np.cumsum([len(item.values) - 2 for item in design.items]), axis=1)
    for j, item in enumerate(design.items):
        level = draws["item_intercept"][:, j, None] - gaps[j] @ centering([item]).T
        yield item, level[:, :, None] + draws["discrimination_raw"][:, j, None, None] * x


def _fine_grid(result: Result[IdealPoint, Design], rows: pd.DataFrame) -> Grid:
    """Fine enough for quantiles, and wide enough for rows whose covariates are extreme."""
    design = result.design
    pull, _ = trait_regression(result.draws["trait_coef_raw"].mean(axis=0), design.correlation)
    reach = max(design.grid.reach, abs(design.predictors.matrix(rows) @ pull).max() + 4)
    return Grid.spaced(reach, design.grid.spacing / 3)


def _trait_posterior(
    result: Result[IdealPoint, Design], rows: pd.DataFrame, grid: Grid, with_outcome: bool
) -> np.ndarray:
    """Shape (rows, nodes), averaged over the draws."""
    summed, distinct = on_grid(result.model, result.design, rows, grid, with_outcome)
    packed = summed.data._replace(posterior=np.zeros((len(summed.data.weight), grid.nodes)))
    for point in points(thin(result.draws, DRAWS)):
        summed.likelihood(summed.flat(point), packed)
    return (packed.posterior / packed.posterior.sum(axis=1, keepdims=True))[distinct]


def _moments(weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = weights @ values
    return mean, np.maximum(weights @ values**2 - mean**2, 0)


def _predict_item(item: Graded, propensity: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    above = ndtr(propensity)
    chance = -np.diff(above.mean(axis=0), axis=0, prepend=1, append=0)
    # Dividing by the row's own answer's curve takes that answer out of the posterior. Code -1 picks the ones.
    weights = weights / np.vstack([np.maximum(chance, 1e-14), np.ones(chance.shape[1])])[codes]
    weights /= weights.sum(axis=1, keepdims=True)
    if len(item.values) > 2:
        return _ordinal(item, weights @ chance.T)
    center, variance = _moments(weights, propensity[:, 0].mean(axis=0))
    variance += weights @ propensity[:, 0].var(axis=0)
    return _binary(item, weights @ chance[1], weights @ np.mean(above[:, 0] ** 2, axis=0), center, variance)


def _predict_outcome(
    result: Result[IdealPoint, Design],
    outcome: Outcome,
    covariates: np.ndarray,
    weights: np.ndarray,
    x: np.ndarray,
) -> np.ndarray:
    draws = result.draws
    coefficients = np.hstack([draws["intercept_raw"], draws["slope_raw"], draws["coef_raw"]])
    mean, covariance = coefficients.mean(axis=0), np.cov(coefficients.T)
    trait, trait_variance = _moments(weights, x)
    terms = np.column_stack([np.ones(len(trait)), trait, covariates])
    center = terms @ mean
    doubt = np.sum(terms @ covariance * terms, axis=1) + covariance[1, 1] * trait_variance
    variance = doubt + mean[1] ** 2 * trait_variance
    if outcome.graded is None:
        sd = outcome.scale * np.sqrt(variance + np.mean(draws["sigma_raw"] ** 2))
        center = outcome.center + outcome.scale * center
        return np.array([center, sd, center - Z * sd, center + Z * sd])
    propensity = center[:, None] + mean[1] * (x - trait[:, None])
    cuts = centering([outcome.graded]) @ draws["outcome_gap"].mean(axis=0)
    above = [ndtr((propensity - cut) / np.sqrt(1 + doubt)[:, None]) for cut in cuts]
    exceeds = np.column_stack([np.sum(weights * curve, axis=1) for curve in above])
    if len(cuts) > 1:
        return _ordinal(outcome.graded, -np.diff(exceeds, axis=1, prepend=1, append=0))
    square = np.sum(weights * above[0] ** 2, axis=1) + doubt * np.exp(-(center**2)) / (2 * np.pi)
    return _binary(outcome.graded, exceeds[:, 0], square, center, variance)


def _binary(
    column: Graded, chance: np.ndarray, square: np.ndarray, center: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """The expected value, from the probability's first two moments and those of its probit."""
    low, span = column.values[0], column.values[1] - column.values[0]
    lower, upper = ndtr(center - Z * np.sqrt(variance)), ndtr(center + Z * np.sqrt(variance))
    sd = np.sqrt(np.maximum(square - chance**2, 0))
    bounds = np.minimum(lower, chance), np.maximum(upper, chance)
    return np.array([low + span * chance, span * sd, *(low + span * bound for bound in bounds)])


def _ordinal(column: Graded, chances: np.ndarray) -> np.ndarray:
    values = np.array(column.values)
    mean, variance = _moments(chances, values)
    lower, upper = (values[(np.cumsum(chances, axis=1)[:, :-1] < tail).sum(axis=1)] for tail in TAILS)
    return np.array([mean, np.sqrt(variance), np.minimum(lower, mean), np.maximum(upper, mean)])
