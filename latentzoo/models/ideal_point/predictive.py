"""New surveys from IdealPoint, and the features by which they could differ from the real one."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.model import Model
from latentzoo.core.records import Discrepancy, Point, Predictive, Result
from latentzoo.data.column import as_numbers
from latentzoo.identification import signs
from latentzoo.models.ideal_point import collapsed
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.generative import parameters
from latentzoo.models.ideal_point.results import slopes
from latentzoo.numerics.pairwise import above_diagonal, pair_labels, pairwise_correlation, standardised
from latentzoo.priors import draw_point

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint

MOST_PAIRED = 60


def predictive(model: IdealPoint, design: Design, data: pd.DataFrame) -> Predictive:
    outcome, covariates = design.outcome, design.predictors.matrix(data)
    columns = design.names + ([outcome.name] if outcome else [])
    observed = np.column_stack([as_numbers(data[name]) for name in columns])
    rows = cache(lambda: collapsed.pointwise(design, data, design.grid))

    def replicate(point: Point, rng: np.random.Generator) -> np.ndarray:
        at = collapsed.one_trait(design, point)
        trait = covariates @ at.trait_coef + at.trait_sd * rng.standard_normal(len(data))
        answers = design.answers.draw(np.outer(trait, at.discrimination), np.ones(len(design.items)), at.cuts, rng)
        if not outcome:
            return answers
        mean = at.intercept + at.slope * trait + covariates @ at.coef
        return np.hstack([answers, design.outcomes.draw(mean[:, None], at.sigma, at.outcome_cuts, rng)])

    def log_likelihood(point: Point) -> np.ndarray:
        return rows()(point) - (np.log(outcome.scale) * ~np.isnan(observed[:, -1]) if outcome else 0)

    discrepancies = _discrepancies(design, columns) if len(columns) > 3 else []
    return Predictive(columns, observed, replicate, log_likelihood, discrepancies, survey=model.survey(data))


def _discrepancies(design: Design, columns: list[str]) -> list[Discrepancy]:
    count = len(design.items)
    paired = [*np.sort(np.argsort(-abs(design.loadings))[:MOST_PAIRED]), *range(count, len(columns))]

    def association(values: np.ndarray, _: Point, weights: np.ndarray | None = None) -> np.ndarray:
        """Correlations less their best one-factor fit, which takes out most of their sampling noise."""
        correlation = pairwise_correlation(values[:, paired], weights)
        loadings = np.append(design.loadings, 0.0)[paired] * 0.8
        for _step in range(20):
            np.fill_diagonal(correlation, loadings**2)
            loadings = (loadings + correlation @ loadings / (loadings @ loadings + 1e-9)) / 2
        return above_diagonal(correlation - np.outer(loadings, loadings))

    def shape(values: np.ndarray, _: Point, weights: np.ndarray | None = None) -> np.ndarray:
        """Each answer's correlation with the part of the squared score that the score does not explain."""
        scaled, weights = standardised(values[:, :count], weights), np.ones(len(values)) if weights is None else weights
        score = standardised(scaled @ design.loadings[:, None], weights)[:, 0]
        curve = score**2 - 1 - score * np.mean(weights * score**3)
        return weights * curve @ scaled / (np.sqrt(len(curve) * weights @ curve**2) + 1e-9)

    return [
        Discrepancy(
            "item pairs",
            pair_labels([columns[j] for j in paired]),
            association,
            0.05,
            "These columns share more, or less, correlation than one trait explains. Look for a second trait, "
            "or keep one item of each such pair.",
        ),
        Discrepancy(
            "item fit",
            design.names,
            shape,
            0.08,
            "These items bend along the scale otherwise than a probit curve of a normal trait does. Look for "
            "guessing, a middle category that means 'no opinion', or a polarised population.",
        ),
    ]


def prior_point(model: IdealPoint, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Point:
    point = draw_point(parameters(model, design), rng) | {"trait": rng.standard_normal(len(data))}
    return point | {name: signs(point["discrimination_raw"][design.anchor]) * point[name] for name in collapsed.ODD}


def errors(model: IdealPoint, result: Result[IdealPoint, Design], truth: Mapping[str, Any]) -> dict[str, np.ndarray]:
    naive = slopes(result).loc["naive"]
    return Model.errors(model, result, truth) | {
        "naive slope": result.rng().normal(naive["mean"], naive["sd"], 1000) - truth["slope"]
    }
