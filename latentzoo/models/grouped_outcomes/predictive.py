"""New tables from GroupedOutcomes, and the features by which they could differ from the real one."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.factor_model import FactorModel
from latentzoo.core.records import Discrepancy, Point, Predictive
from latentzoo.core.together import Together
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.structure import matrices
from latentzoo.numerics.pairwise import above_diagonal, pair_counts, pair_labels, pairwise_correlation, standardised
from latentzoo.priors import draw_point

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def predictive(model: GroupedOutcomes, design: Design, data: pd.DataFrame) -> Predictive:
    return FactorModel.predictive(model, design, design.usable(data))


def discrepancies(model: GroupedOutcomes, design: Design, data: pd.DataFrame) -> list[Discrepancy]:
    regressors, values = design.arrays(data)
    patterns, scaling, counts = Patterns.of(values), design.outcomes, pair_counts(values)

    def leftover(cells: np.ndarray, point: Point) -> np.ndarray:
        """Correlations of the residuals after whitening, in which a pair's own dependence stands alone."""
        m = matrices(model, design, point)
        precision = patterns.precisions(m.covariance(design))[0]
        residuals = scaling.standardise(cells) - regressors @ m.regression
        scores = patterns.apply(precision, np.where(np.isnan(residuals), 0, residuals))
        expected = np.tensordot(patterns.counts, precision, 1)
        own = np.diag(expected) / np.diag(counts)
        return above_diagonal((scores.T @ scores - expected) / np.sqrt(np.outer(own, own)) / np.maximum(counts, 10))

    def plain(cells: np.ndarray, _: Point, weights: np.ndarray | None = None) -> np.ndarray:
        return above_diagonal(partial_correlations(regressors, cells, weights))

    def remedy(flagged: np.ndarray, gaps: np.ndarray) -> GroupedOutcomes | None:
        pairs = list(combinations(scaling.names, 2))
        return related(model, design, data, [pairs[k] for k in flagged])

    advice = "These pairs of outcomes share more, or less, than their domains explain."
    can_whiten = design.is_normal and not model.quasi and patterns.present.size * len(counts) < 200_000
    return [
        Discrepancy(
            "residual correlations",
            pair_labels(scaling.names),
            leftover if can_whiten else plain,
            0.08,
            advice,
            remedy=remedy,
        )
    ]


def related(
    model: GroupedOutcomes, design: Design, data: pd.DataFrame, pairs: list[tuple[str, str]]
) -> GroupedOutcomes | None:
    """The remedy for pairs that the model gets wrong. Its constraints are lifted first."""
    lone = np.array(design.outcomes.names)[design.lone]
    free = model.amended(data, covariance="free", loadings="free")
    return free or Together.remedy(model, data, [pair for pair in pairs if not np.isin(pair, lone).any()])


def partial_correlations(regressors: np.ndarray, cells: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Given the regressors, roughly if cells are missing."""
    scaled, weighted = standardised(cells, weights), regressors.T * (1.0 if weights is None else weights)
    fitted = regressors @ np.linalg.solve(weighted @ regressors + 1e-8 * np.eye(len(weighted)), weighted @ scaled)
    return pairwise_correlation(np.where(np.isnan(cells), np.nan, scaled - fitted), weights)


def prior_point(model: GroupedOutcomes, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Point:
    return draw_point(model.parameters(design), rng)
