"""What MultivariateMeasurement learns from the data before sampling."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.data.predictors import Predictors
from latentzoo.data.scaling import Scaling
from latentzoo.errors import InputError
from latentzoo.identification import identifies, most_factors, three_ways
from latentzoo.models.multivariate_measurement.cross_moments import (
    CrossMoments,
    MomentFit,
    criterion,
    skewed_components,
)

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement

MOST_FACTORS = {"linear": 6, "monotone": 3}
MOST_COLUMNS = 45
LEAST_ROWS = 50
COMPONENTS = 3
KNOTS = (-0.8, 0.2, 1.2)


@dataclass(frozen=True)
class Design:
    columns: Scaling
    """The measured ones, and then any outcome."""
    block: np.ndarray
    """Each column's block. The outcome is one of its own."""
    outcome: str | None
    correlated: bool
    predictors: Predictors
    predictor_correlation: np.ndarray
    components: int
    """Of each factor's mixture. The linear form's cost is their number to the power of the factors."""
    moments: MomentFit
    skewed: np.ndarray
    """Whether each of the moment fit's factors is clearly skewed."""
    tried: np.ndarray
    """(numbers of factors, 4): the number, its misfit, its degrees of freedom and its criterion."""
    nodes: np.ndarray
    """The quadrature grid of the monotone form; empty for the linear one."""

    @property
    def factors(self) -> list[str]:
        return [f"f{number + 1}" for number in range(len(self.skewed))]

    @property
    def measured(self) -> slice:
        return slice(len(self.block) - bool(self.outcome))

    @property
    def identified(self) -> np.ndarray:
        """Covariances settle the last factor once skewness has settled all the others."""
        return self.skewed | (np.sum(~self.skewed) == 1)

    @cached_property
    def members(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.block == number) for number in range(self.block.max() + 1)]

    def regressors(self, data: pd.DataFrame) -> np.ndarray:
        return np.column_stack([np.ones(len(data)), self.predictors.matrix(data)])


def regression(values: np.ndarray, regressors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's weighted least squares (columns, regressors), and the residuals."""
    each = (regressors.T * weights * present for present in ~np.isnan(values.T))
    coef = np.array([np.linalg.lstsq(own @ regressors, own @ y)[0] for own, y in zip(each, np.nan_to_num(values.T))])
    return coef, values - regressors @ coef.T


def ramps(x: np.ndarray) -> np.ndarray:
    """Four increasing curves that sum to x, each rising over its own stretch. For arrays and tensors.

    A link is their sum with positive slopes. The result has a new last axis.
    """
    bends = 0.3 * np.log1p(np.exp((x[..., None] - np.array(KNOTS)) / 0.3))
    bends = bends - 0.3 * np.log1p(np.exp(-np.array(KNOTS) / 0.3))
    return x[..., None] * np.eye(4)[0] + bends @ (np.eye(3, 4, 1) - np.eye(3, 4))


def require_capacity(model: MultivariateMeasurement) -> None:
    widths, wanted = [len(members) for members in model.blocks.values()], model.n_factors
    if sum(widths) > MOST_COLUMNS:
        raise InputError(
            f"The blocks have {sum(widths)} columns, and the limit is {MOST_COLUMNS}. Average or drop some."
        )
    if wanted is None:
        return
    if wanted < 1:
        raise InputError(f"`n_factors` must be at least 1, not {wanted}.")
    ranks = [min(sum(widths[block] for block in way), wanted) for way in three_ways(widths)]
    cure = f"Use at most {most_factors(widths, model.correlated)} factors, or add columns."
    if not identifies(ranks, wanted):
        raise InputError(
            f"Too many factors: the blocks' Kruskal ranks sum to at most {' + '.join(map(str, ranks))} = {sum(ranks)}, "
            f"and {wanted} factors need 2 x {wanted} + 2 = {2 * wanted + 2}. {cure}"
        )
    if not identifies(ranks, wanted, model.correlated):
        raise InputError(
            f"Too many factors: {wanted} correlated ones need a block of {wanted} columns, and the widest "
            f"has {max(ranks)}. {cure}"
        )
    if wanted > MOST_FACTORS[model.link]:
        raise InputError(
            f"The {model.link} form takes at most {MOST_FACTORS[model.link]} factors, since its cost is "
            "exponential in them."
        )


def learn(model: MultivariateMeasurement, data: pd.DataFrame, rng: np.random.Generator) -> Design:
    for name in [*model.columns, *model.outcomes]:
        if (count := data[name].count()) < LEAST_ROWS:
            raise InputError(f"Column {name!r} has {count} values. Third moments need at least {LEAST_ROWS} rows.")
    model.survey(data)
    columns, weights = Scaling.learn(data, [*model.columns, *model.outcomes], "column"), model.row_weights(data)
    predictors, widths = Predictors.learn(data, model.covariates, weights), list(map(len, model.blocks.values()))
    block, given = np.repeat(np.arange(len(widths)), widths), predictors.matrix(data)
    values = regression(columns.matrix(data), np.column_stack([np.ones(len(data)), given]), weights)[1]
    if (explained := np.nanstd(values, axis=0) < 1e-4).any():
        raise InputError(f"The covariates determine {columns.names[explained.argmax()]!r}. Leave one of them out.")
    values = values[:, : len(block)]
    moments = CrossMoments(values, block, model.correlated, model.survey(data))

    most = min(most_factors(widths, model.correlated), MOST_FACTORS[model.link])
    fits: list[MomentFit] = []
    for factors in [model.n_factors] if model.n_factors else range(1, most + 1):
        fits.append(moments.fit(factors, rng)[0])
        # No further factor can gain more than the misfit that is left.
        if fits[-1].misfit < (len(block) + 1) * np.log(len(data)) / 2:
            break
    best = min(fits, key=lambda fit: criterion(fit, len(data)))
    tried = np.array([[len(fit.skew), fit.misfit, fit.freedom, criterion(fit, len(data))] for fit in fits])
    nodes = np.linspace(-3.5, 6.5, 32) if model.link == "monotone" else np.zeros(0)
    return Design(
        columns=columns,
        block=np.append(block, np.full(len(model.outcomes), len(widths))),
        outcome=model.outcome,
        correlated=model.correlated,
        predictors=predictors,
        predictor_correlation=given.T * weights @ given / len(data),
        components=COMPONENTS,
        moments=best,
        skewed=_skewed(values, best, rng),
        tried=tried,
        nodes=nodes,
    )


def _skewed(values: np.ndarray, fit: MomentFit, rng: np.random.Generator) -> np.ndarray:
    """Count the directions whose skew is beyond what a search finds in normal data, and name the factors."""
    factors, rows = len(fit.skew), np.sum(~np.isnan(values).all(axis=1))
    skews = skewed_components(values, factors, rng)[1]
    count = np.sum(skews * np.sqrt(rows / 6) > 3.3 + 0.3 * factors)
    evidence = fit.skew * np.linalg.norm(fit.loadings, axis=0) ** 3
    return np.argsort(np.argsort(-evidence)) < count
