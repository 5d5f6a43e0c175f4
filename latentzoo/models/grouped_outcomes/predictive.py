"""New tables from GroupedOutcomes, and the features by which they could differ from the real one."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Discrepancy, Point, Predictive
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.grouped_outcomes import generative
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.structure import matrices
from latentzoo.numerics.pairwise import above_diagonal, pair_counts, pair_labels
from latentzoo.priors import Parameter, draw_point

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def predictive(model: GroupedOutcomes, design: Design, data: pd.DataFrame) -> Predictive:
    regressors, values = design.arrays(data)
    patterns, scaling, counts = Patterns.of(values), design.outcomes, pair_counts(values)

    def replicate(point: Point, rng: np.random.Generator) -> np.ndarray:
        m = matrices(model, design, point)
        noise = rng.standard_normal(values.shape) @ np.linalg.cholesky(m.covariance(design)).T
        return scaling.restore(regressors @ m.regression + noise)

    def log_likelihood(point: Point) -> np.ndarray:
        m = matrices(model, design, point)
        precision, constant = patterns.precisions(m.covariance(design) * np.outer(scaling.scale, scaling.scale))
        residuals = np.nan_to_num(values - regressors @ m.regression) * scaling.scale
        return -(constant[patterns.pattern] + np.sum(residuals * patterns.apply(precision, residuals), axis=1)) / 2

    def leftover(cells: np.ndarray, point: Point) -> np.ndarray:
        """Correlations of the residuals after whitening, in which a pair's own dependence stands alone."""
        m = matrices(model, design, point)
        precision = patterns.precisions(m.covariance(design))[0]
        residuals = scaling.standardise(cells) - regressors @ m.regression
        scores = patterns.apply(precision, np.where(np.isnan(residuals), 0, residuals))
        expected = np.tensordot(patterns.counts, precision, 1)
        own = np.diag(expected) / np.diag(counts)
        return above_diagonal((scores.T @ scores - expected) / np.sqrt(np.outer(own, own)) / np.maximum(counts, 10))

    advice = (
        "These pairs of outcomes share more, or less, than their domains explain. Move an outcome to another "
        "domain, give such a pair a domain of its own, or keep only one of them."
    )
    pairs = Discrepancy("residual correlations", pair_labels(scaling.names), leftover, 0.08, advice)
    return Predictive(scaling.names, scaling.restore(values), replicate, log_likelihood, [pairs])


def parameters(model: GroupedOutcomes, design: Design) -> list[Parameter]:
    return [*generative.parameters(model, design), *generative.coefficients(model, design)]


def prior_point(model: GroupedOutcomes, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Point:
    return draw_point(parameters(model, design), rng)
