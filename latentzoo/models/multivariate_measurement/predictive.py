"""New tables from MultivariateMeasurement, and the features by which they could differ from the real one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.model import Model
from latentzoo.core.records import Discrepancy, Point, Predictive, Result, points, stack
from latentzoo.identification import align
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.multivariate_measurement import collapsed, structure
from latentzoo.models.multivariate_measurement.cross_moments import across_blocks
from latentzoo.models.multivariate_measurement.design import Design
from latentzoo.numerics.pairwise import above_diagonal, pair_labels, pairwise_correlation

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement


def predictive(model: MultivariateMeasurement, design: Design, data: pd.DataFrame) -> Predictive:
    scaling, values = design.columns, design.columns.matrix(data)
    patterns, rows = Patterns.of(values), collapsed.pointwise(design, data)
    pairs, triples = across_blocks(design.block, 2), across_blocks(design.block[design.measured], 3)
    covariates, everyone = design.predictors.matrix(data), np.ones(len(data))

    def replicate(point: Point, rng: np.random.Generator) -> np.ndarray:
        mixed = structure.mixture(design, point)
        chosen = rng.choice(len(mixed.log_weight), len(values), p=np.exp(mixed.log_weight))
        normals = rng.standard_normal((len(values), len(design.factors)))
        factors = mixed.location[:, 0].T[chosen] + np.einsum(
            "ikl,il->ik", np.linalg.cholesky(mixed.within.T)[chosen], normals
        )
        errors = rng.standard_normal(values.shape) @ np.linalg.cholesky(mixed.covariance).T
        return scaling.restore(structure.signal(design, point, factors) + covariates @ point["coef_raw"] + errors)

    def whitened(cells: np.ndarray, point: Point, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """The part of each column that the others do not predict, its expected cross-products, and its scale."""
        loading, related = structure.unit_loadings(design, point), structure.factor_correlation(design, point)
        covariance = loading @ related @ loading.T + structure.error_covariance(design, point)
        precision = patterns.precisions(covariance)[0]
        expected = np.tensordot(np.bincount(patterns.pattern, weights), precision, 1) / len(cells)
        left, sd = scaling.standardise(cells) - covariates @ point["coef_raw"], np.sqrt(np.diag(expected))
        centered = np.nan_to_num(left - weights @ np.nan_to_num(left) / (weights @ ~np.isnan(left)))
        return patterns.apply(precision, centered) / sd, expected / np.outer(sd, sd), sd

    def covariances(cells: np.ndarray, point: Point, weights: np.ndarray = everyone) -> np.ndarray:
        scores, expected, _ = whitened(cells, point, weights)
        return (scores.T * weights @ scores / len(scores) - expected)[*pairs.T]

    def third_moments(cells: np.ndarray, point: Point, weights: np.ndarray = everyone) -> np.ndarray:
        scores = whitened(cells, point, weights)[0]
        products = [scores.T * (own * weights) @ scores for own in scores.T[: triples[:, 0].max() + 1]]
        return np.array(products)[*triples.T] / len(scores)

    def dependence(cells: np.ndarray, point: Point, weights: np.ndarray = everyone) -> np.ndarray:
        """About each pair's correlation. If it is not zero, the directions of their skews are not at right angles."""
        scores, _, sd = whitened(cells, point, weights)
        factors, skew = scores * sd @ point["loading_raw"], structure.factor_law(design, point).skew()
        leaning = skew[:, None] * ((factors**2).T * weights @ factors) / len(factors)
        direction = np.outer(point["direction"], point["direction"])
        return above_diagonal(-2 * direction * (leaning + leaning.T) / (np.add.outer(skew**2, skew**2) + 0.1))

    def regrouped(flagged: np.ndarray, gaps: np.ndarray) -> MultivariateMeasurement | None:
        """One of the worst pair joins the other's block. Many pairs point at the factors instead.

        A pair that shares too little may only follow from one that shares about as much too much.
        """
        excess = gaps[flagged] * np.sign(pairwise_correlation(values)[*pairs[flagged].T])
        worst, options = pairs[flagged[np.argmax(excess > 0.75 * abs(excess[0]))]], []
        for stays, moves in (worst, worst[::-1]) if worst.max() < len(model.columns) else ():
            home = np.where(np.arange(len(design.block)) == moves, design.block[stays], design.block)
            blocks = {block: names[home == b].tolist() for b, block in enumerate(model.blocks)}
            options.append(model.amended(blocks=blocks, n_factors=len(design.factors)))
        options.insert(0 if len(flagged) > len(pairs) / 4 else 2, model.enlarged(len(design.factors)))
        return next(filter(None, options), None)

    names = np.array(scaling.names)
    discrepancies = [
        Discrepancy(
            "errors across blocks",
            [" with ".join(names[pair]) for pair in pairs],
            covariances,
            0.08,
            "These columns of different blocks share more than the factors explain, so the loadings may be biased.",
            remedy=regrouped,
        ),
        Discrepancy(
            "third cross-moments",
            [" \N{MULTIPLICATION SIGN} ".join(names[triple]) for triple in triples],
            third_moments,
            0.25,
            'Look for a missing factor, factors that depend on each other, or curved links (link="monotone").',
            remedy=lambda *_: model.enlarged(len(design.factors)),
        ),
    ]
    if len(design.factors) > 1 and design.identified.all() and not (design.correlated or len(design.nodes)):
        advice = "These factors correlate, so each one's loadings are mixed with the other's."
        remedy = model.amended(correlated=True, n_factors=len(design.factors)) or model.amended(
            n_factors=len(design.factors) - 1
        )
        discrepancies.append(
            Discrepancy(
                "independent factors", pair_labels(design.factors), dependence, 0.12, advice, remedy=lambda *_: remedy
            )
        )
    offset = ~np.isnan(values) @ np.log(scaling.scale)
    return Predictive(
        scaling.names,
        scaling.restore(values),
        replicate,
        lambda point: rows(point) - offset,
        discrepancies,
        survey=model.survey(data),
    )


def match(model: MultivariateMeasurement, result: Result[MultivariateMeasurement, Design], truth: Point) -> Point:
    true = stack([truth])
    order, sign = align(true["loading_raw"], result.draws["loading_raw"].mean(axis=0))
    turned = sign if model.link == "monotone" else 1.0
    return points(collapsed.relabel(model, true, order, sign) | {"direction": turned * result.draws["direction"][:1]})[
        0
    ]


def errors(
    model: MultivariateMeasurement, result: Result[MultivariateMeasurement, Design], truth: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    order, sign = align(truth["loading"], result.values("loading").mean(axis=0))
    matched = {name: truth[name][..., order] * sign for name in ("loading", "slope", "factor_coef") if name in truth}
    return Model.errors(model, result, {**truth, **matched})
