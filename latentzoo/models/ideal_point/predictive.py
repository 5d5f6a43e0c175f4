"""New surveys from IdealPoint, and the features by which they could differ from the real one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.factor_model import FactorModel
from latentzoo.core.records import Discrepancy, Point, Predictive, Result, points, stack
from latentzoo.core.together import Together
from latentzoo.models.ideal_point import collapsed, voters
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.generative import structure
from latentzoo.models.ideal_point.refusals import LEAST_ROWS
from latentzoo.models.ideal_point.rough import rough_traits
from latentzoo.models.ideal_point.tables import slopes
from latentzoo.numerics.pairwise import above_diagonal, pair_labels, pairwise_correlation, standardised
from latentzoo.priors import draw_point

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint

MOST_PAIRED = 60
MOST_GROUPS = 6


def predictive(model: IdealPoint, design: Design, data: pd.DataFrame) -> Predictive:
    found = FactorModel.predictive(model, design, data)
    if len(design.responses.names) <= 3:
        found = replace(
            found, untested=dict.fromkeys(("item pairs", "item fit"), "Three columns leave nothing to test.")
        )
    if design.of_voters:
        found = replace(found, replicate=partial(_new_votes, design))
    if not design.is_plain:
        return found
    rows, outcome = cache(lambda: collapsed.pointwise(design, data, design.grid)), design.outcome
    units = np.log(outcome.scale) * ~np.isnan(found.observed[:, -1]) if outcome else 0
    return replace(found, log_likelihood=lambda point: rows()(point) - units)


def _new_votes(design: Design, point: Point, rng: np.random.Generator) -> np.ndarray:
    """Of the same voters, who need not look like a normal sample."""
    mean = (
        voters.traits(design, stack([point]))[0] @ structure(design, point).discrimination.T + point["item_intercept"]
    )
    return design.answers.draw(mean, np.ones(len(mean.T)), design.answers.cuts(point["cutpoint_gap"]), rng)


def discrepancies(model: IdealPoint, design: Design, data: pd.DataFrame) -> list[Discrepancy]:
    own = [_item_pairs(model, design, data), _item_fit(model, design, data)] if len(design.responses.names) > 3 else []
    return [*own, _dif(model, design, data)] if model.predictors else own


def _strongest(design: Design, most: int) -> np.ndarray:
    return np.sort(np.argsort(-abs(design.loadings).max(axis=1))[:most])


def _item_pairs(model: IdealPoint, design: Design, data: pd.DataFrame) -> Discrepancy:
    columns = design.responses.names
    paired = [*_strongest(design, MOST_PAIRED), *range(len(design.items), len(columns))]

    def association(values: np.ndarray, _: Point, weights: np.ndarray | None = None) -> np.ndarray:
        """With one trait, less their best one-factor fit, which takes out most of the correlations' sampling noise."""
        correlation = pairwise_correlation(values[:, paired], weights)
        if len(design.traits) > 1:
            return above_diagonal(correlation)
        loadings = np.append(design.loadings, 0.0)[paired] * 0.8
        for _step in range(20):
            np.fill_diagonal(correlation, loadings**2)
            loadings = (loadings + correlation @ loadings / (loadings @ loadings + 1e-9)) / 2
        return above_diagonal(correlation - np.outer(loadings, loadings))

    def remedy(flagged: np.ndarray, gaps: np.ndarray) -> IdealPoint | None:
        """Pairs that share too little follow from others that share too much. Many that outlast sets are a trait."""
        if design.explicit:
            return model.amended(data, traits=len(design.traits) + 1)
        if model.together and len(flagged) > len(columns) and (wider := _with_more_traits(model, design, data)):
            return wider
        pairs, direction = list(combinations(paired, 2)), np.append(design.loadings.sum(axis=1), 0.0)
        sign = [np.sign(np.prod(direction[list(pair)])) for pair in pairs]
        excess, named = np.where(sign, gaps * sign, abs(gaps)), [(columns[i], columns[j]) for i, j in pairs]
        worst = [k for k in flagged if excess[k] > 0] or flagged
        weaker = np.flatnonzero(excess > abs(gaps[worst[0]]) / 4)
        return Together.remedy(model, data, [named[k] for k in worst], [named[k] for k in weaker])

    advice = "These columns share more, or less, correlation than the traits explain."
    return Discrepancy(
        "item pairs", pair_labels([columns[j] for j in paired]), association, 0.05, advice, remedy=remedy
    )


def _with_more_traits(model: IdealPoint, design: Design, data: pd.DataFrame) -> IdealPoint | None:
    """In place of the sets: as many as have eigenvalues beyond those of independent items (Marchenko and Pastur)."""
    eigenvalues = np.linalg.eigvalsh(pairwise_correlation(design.answers.encode(data)))
    count = int(np.sum(eigenvalues > (1 + np.sqrt(len(eigenvalues) / len(data))) ** 2))
    return model.amended(data, traits=count, together=()) if count > len(design.traits) else None


def _without(model: IdealPoint, data: pd.DataFrame, flagged: list[str]) -> IdealPoint | None:
    """The worst of those items are left out, up to a quarter of all."""
    dropped = list(dict.fromkeys(flagged))[: max(len(model.item_names) // 4, 1)]

    def kept(names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in dropped]

    items = (
        {trait: kept(own) for trait, own in model.items.items()}
        if isinstance(model.items, Mapping)
        else kept(model.items)
    )
    together = [own for own in map(kept, model.together) if len(own) > 1]
    return model.amended(data, items=items, together=together, reverse=model.reverse and kept(model.reverse))


def _item_fit(model: IdealPoint, design: Design, data: pd.DataFrame) -> Discrepancy:
    def shape(values: np.ndarray, _: Point, weights: np.ndarray | None = None) -> np.ndarray:
        """Each answer's correlation with the part of the squared score that the score does not explain."""
        scaled = standardised(values[:, : len(design.items)], weights)
        weights = np.ones(len(values)) if weights is None else weights
        score = standardised(scaled @ design.loadings, weights)
        curve = score**2 - 1 - score * (weights @ (score * score * score)) / len(score)
        each = (curve.T * weights @ scaled).T / (np.sqrt(len(curve) * weights @ curve**2) + 1e-9)
        return each[np.arange(len(each)), design.home]

    advice = (
        "These items bend along the scale otherwise than a probit curve of a normal trait does. Look for "
        "guessing, a middle category that means 'no opinion', or a polarised population."
    )
    return Discrepancy(
        "item fit",
        design.names,
        shape,
        0.08,
        advice,
        remedy=lambda flagged, _: _without(model, data, [design.names[j] for j in flagged]),
    )


def _dif(model: IdealPoint, design: Design, data: pd.DataFrame) -> Discrepancy:
    covariates, tested, predictors = design.predictors.matrix(data), _strongest(design, 200), design.predictors

    def direct(values: np.ndarray, _: Point, weights: np.ndarray | None = None) -> np.ndarray:
        """Each answer's correlation with the part of a covariate that the scores and the others do not explain."""
        answers, weights = values[:, : len(design.items)], np.ones(len(values)) if weights is None else weights
        scores = rough_traits(answers, design.loadings)
        given = np.hstack([covariates, scores, scores**2, np.ones((len(values), 1))])
        inverse = np.linalg.pinv(given.T * weights @ given / len(given), hermitian=True)
        effects = inverse @ (given.T * weights @ standardised(answers[:, tested], weights)) / len(given)
        return (effects.T / np.sqrt(np.diag(inverse) + 1e-12)).T[: covariates.shape[1]].ravel()

    def remedy(flagged: np.ndarray, _: np.ndarray) -> IdealPoint | None:
        source = predictors.sources[flagged[0] // len(tested)]
        counts = data[source].value_counts() if source in data else pd.Series([0])
        most = 2 if source in data and data[source].dtype == float else MOST_GROUPS
        if len(counts) <= most and counts.min() >= LEAST_ROWS and not (model.group or model.is_exploratory):
            return model.amended(group=source)
        return _without(model, data, [design.names[tested[k % len(tested)]] for k in flagged])

    return Discrepancy(
        "dif",
        [f"{design.names[j]} by {term}" for term in predictors.terms for j in tested],
        direct,
        0.05,
        "At the same trait these items are answered differently, which can bias that covariate's effect.",
        remedy=remedy,
        families=np.repeat(pd.factorize(np.array(predictors.sources))[0], len(tested)),
    )


def prior_point(model: IdealPoint, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Point:
    point, trait = draw_point(model.parameters(design), rng), rng.standard_normal((len(data), len(design.traits)))
    if walks := model.walks(data):
        trait = walks.sums() @ (np.sqrt(walks.variances(point["step"]))[:, None] * trait)
    point |= {"trait": trait if len(design.traits) > 1 else trait[:, 0], "step": point["step"] / trait.std()}
    return points(collapsed.oriented(model, design, stack([point])))[0]


def errors(model: IdealPoint, result: Result[IdealPoint, Design], truth: Mapping[str, Any]) -> dict[str, np.ndarray]:
    if not (model.outcome and "slope" in truth):
        return FactorModel.errors(model, result, truth)
    naive = slopes(result).query("estimator == 'naive'")
    drawn = result.rng().normal(naive["mean"], naive["sd"], (1000, len(naive))).squeeze()
    return FactorModel.errors(model, result, truth) | {"naive slope": drawn - truth["slope"]}
