"""Each row's trait, and what it predicts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr

from latentzoo.core.factor_model import FactorModel
from latentzoo.core.records import Draws, Result, chunks, packed, points, thin
from latentzoo.likelihoods import grid as summed
from latentzoo.likelihoods.grid_packing import Grid
from latentzoo.likelihoods.responses import Response, category_chances
from latentzoo.models.ideal_point import voters
from latentzoo.models.ideal_point.collapsed import on_grid, one_trait
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.generative import structure
from latentzoo.numerics.intervals import TAILS, describe, interval_columns

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint

DRAWS = 200
MOST_WORK = 2e10


def scores(model: IdealPoint, result: Result[IdealPoint, Design], data: pd.DataFrame | None) -> pd.DataFrame:
    """From the items and covariates, never from the outcome."""
    design = result.design
    if data is None and design.explicit and not design.outcome:
        return interval_columns(design.traits, **describe(voters.traits(design, result.draws)))
    if not design.is_plain:
        rows = result.data if data is None else data
        return FactorModel.scores(model, result, rows.assign(**dict.fromkeys(design.outcomes.names, np.nan)))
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
        parts.append(interval_columns(design.traits, *(v[:, None] for v in (mean, np.sqrt(variance), *bounds))))
    return pd.concat(parts, ignore_index=True)


def predict(model: IdealPoint, result: Result[IdealPoint, Design], data: pd.DataFrame | None) -> pd.DataFrame:
    """Each cell from the other cells of its row. A binary column's interval is for its probability."""
    design, parts = result.design, []
    names = ([design.outcome.name] if design.outcome else []) + design.names
    if not design.is_plain:
        found = FactorModel.predict(model, result, data)
        return found.iloc[:, np.roll(range(4 * len(names)), 4 * len(design.outcomes.columns))]
    for rows in chunks(result.data if data is None else data):
        grid = _fine_grid(result, rows)
        weights, x = _trait_posterior(result, rows, grid, with_outcome=False), grid.values()
        columns = []
        if design.outcome:
            columns.append(_predict_outcome(result, design.outcome, design.predictors.matrix(rows), weights, x))
            if rows[design.outcome.name].notna().any():
                weights = _trait_posterior(result, rows, grid, with_outcome=True)
        for (item, propensity), codes in zip(
            item_propensities(design, _sample(result, grid, len(rows)), x),
            np.nan_to_num(design.answers.encode(rows), nan=-1).astype(int).T,
        ):
            columns.append(_predict_item(item, propensity, codes, weights))
        parts.append(interval_columns(names, *np.stack(columns, axis=-1)))
    return pd.concat(parts, ignore_index=True)


def item_propensities(design: Design, draws: Draws, x: np.ndarray) -> Iterator[tuple[Response, np.ndarray]]:
    """For each item, the probit of exceeding each cut along its main trait: shape (draws, cuts, nodes)."""
    discrimination = structure(design, draws).discrimination[:, range(len(design.items)), design.home]
    for j, (item, cuts) in enumerate(design.answers.with_cuts(design.answers.cuts(draws["cutpoint_gap"]))):
        level = draws["item_intercept"][:, j, None] - cuts
        yield item, level[:, :, None] + discrimination[:, j, None, None] * x


def _fine_grid(result: Result[IdealPoint, Design], rows: pd.DataFrame) -> Grid:
    """Fine enough for quantiles, and wide enough for rows whose covariates are extreme."""
    design = result.design
    coef = structure(design, {name: x.mean(axis=0) for name, x in result.draws.items()}).trait_coef[0]
    reach = max(design.grid.reach, abs(design.predictors.matrix(rows) @ coef).max() + 4)
    return Grid.spaced(reach, design.grid.spacing / 3)


def _trait_posterior(
    result: Result[IdealPoint, Design], rows: pd.DataFrame, grid: Grid, with_outcome: bool
) -> np.ndarray:
    """Shape (rows, nodes), averaged over the draws."""
    data, distinct = on_grid(result.design, rows, grid, with_outcome=with_outcome)
    weights = sum(
        summed.posterior(packed(one_trait(result.design, point)), data)
        for point in points(_sample(result, grid, len(rows)))
    )
    return (weights / np.sum(weights, axis=1, keepdims=True))[distinct]


def _sample(result: Result[IdealPoint, Design], grid: Grid, rows: int) -> Draws:
    """With thousands of items, the doubt in their parameters averages out, and a few draws are enough."""
    work = len(result.design.items) * grid.nodes * (rows + 100)
    return thin(result.draws, int(np.clip(MOST_WORK // work, 8, DRAWS)))


def _moments(weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = weights @ values
    return mean, np.maximum(weights @ values**2 - mean**2, 0)


def _predict_item(item: Response, propensity: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    above = ndtr(propensity)
    chance = category_chances(above.mean(axis=0), axis=0)
    # Dividing by the row's own answer's curve takes that answer out of the posterior. Code -1 picks the ones.
    weights = weights / np.vstack([np.maximum(chance, 1e-14), np.ones(chance.shape[1])])[codes]
    weights /= weights.sum(axis=1, keepdims=True)
    if len(item.values) > 2:
        return item.ordinal_summary(weights @ chance.T)
    center, variance = _moments(weights, propensity[:, 0].mean(axis=0))
    variance += weights @ propensity[:, 0].var(axis=0)
    return item.binary_summary(weights @ chance[1], weights @ np.mean(above[:, 0] ** 2, axis=0), center, variance)


def _predict_outcome(
    result: Result[IdealPoint, Design],
    outcome: Response,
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
    uncertainty = np.sum(terms @ covariance * terms, axis=1) + covariance[1, 1] * trait_variance
    variance = uncertainty + mean[1] ** 2 * trait_variance
    if not outcome.is_graded:
        return outcome.normal_summary(center, variance + np.mean(draws["sigma_raw"] ** 2))
    propensity = center[:, None] + mean[1] * (x - trait[:, None])
    cuts = result.design.outcomes.cuts(draws["outcome_gap"].mean(axis=0))
    above = [ndtr((propensity - cut) / np.sqrt(1 + uncertainty)[:, None]) for cut in cuts]
    exceeds = np.column_stack([np.sum(weights * curve, axis=1) for curve in above])
    if len(cuts) > 1:
        return outcome.ordinal_summary(category_chances(exceeds, axis=1))
    square = np.sum(weights * above[0] ** 2, axis=1) + uncertainty * np.exp(-(center**2)) / (2 * np.pi)
    return outcome.binary_summary(exceeds[:, 0], square, center, variance)
