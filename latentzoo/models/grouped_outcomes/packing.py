"""The data as the kernel takes them: cross-products, one set for each pattern of missing outcomes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.generative import coefficients
from latentzoo.models.grouped_outcomes.structure import has_direct
from latentzoo.numerics import lanes

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes


class GroupedData(NamedTuple):
    """Patterns run along the last axis, padded with empty ones. Symmetric matrices keep one triangle.

    Each regression coefficient is a weighted sum of two *units*, which have independent priors of
    variance 1: one of its own, and one of its domain.
    """

    rows: np.ndarray
    present: np.ndarray
    """(outcomes, patterns)"""
    yy: np.ndarray
    """(pairs of outcomes, patterns)"""
    zy: np.ndarray
    """(regressors, outcomes, patterns)"""
    zz: np.ndarray
    """(pairs of regressors, patterns)"""
    pair: np.ndarray
    """The place of (i, j) in a triangle."""
    domain: np.ndarray
    outcome: np.ndarray
    regressor: np.ndarray
    """Of each coefficient."""
    own: np.ndarray
    common: np.ndarray
    """Each coefficient's own unit, and its domain's."""
    common_sd: np.ndarray
    """The prior sd that multiplies the latter, or 0 if it has none."""
    prior_mean: np.ndarray
    """(units)"""


class CompleteData(NamedTuple):
    """Least squares on rows that have every outcome. Fields up to `domain` are as above, for the residuals."""

    rows: np.ndarray
    present: np.ndarray
    yy: np.ndarray
    pair: np.ndarray
    domain: np.ndarray
    estimate: np.ndarray
    """(regressors, outcomes), less the prior means of the coefficients' own units."""
    spread: np.ndarray
    """The inverse of the regressors' cross-products."""
    common_mean: np.ndarray
    common_variance: np.ndarray
    """(regressors): the domain effects' prior."""
    constant: np.ndarray


def condense(model: GroupedOutcomes, design: Design, packed: GroupedData) -> CompleteData | None:
    """The form for complete data, if every row has all outcomes or none."""
    occurring = np.flatnonzero(packed.present.any(axis=0))
    g, (size, outcomes) = occurring[0], design.used.shape
    zz, zy = packed.zz[packed.pair[:size, :size], g], packed.zy[:, :, g]
    if len(occurring) > 1 or np.linalg.cond(zz) > 1e8:
        return None
    spread, first = np.linalg.inv(zz), np.eye(lanes.WIDTH)[0]
    estimate, fixed_sd = spread @ zy, fixed_sds(model, design)
    residual_products = packed.yy[:, g] - (zy.T @ estimate)[np.tril_indices(outcomes)]
    estimate[packed.regressor, packed.outcome] -= (
        fixed_sd[packed.regressor, packed.outcome] * packed.prior_mean[packed.own]
    )
    prior = np.zeros((2, size))
    prior[:, packed.regressor] = packed.common_sd * packed.prior_mean[packed.common], packed.common_sd**2
    return CompleteData(
        (packed.rows[g] - size) * first,
        np.outer(np.ones(outcomes), first),
        np.outer(residual_products, first),
        packed.pair,
        packed.domain,
        estimate,
        spread,
        prior[0],
        prior[1],
        np.array([-outcomes * np.linalg.slogdet(2 * np.pi * zz)[1] / 2]),
    )


def pack(model: GroupedOutcomes, design: Design, data: pd.DataFrame) -> GroupedData:
    regressors, values = design.arrays(data)
    patterns, split = Patterns.of(values), regressors.shape[1]
    cross = lanes.padded_rows(patterns.cross_products(np.hstack([regressors, values])))
    index = np.arange(max(split, values.shape[1]))
    high, low = np.maximum.outer(index, index), np.minimum.outer(index, index)
    return GroupedData(
        lanes.padded_rows(patterns.counts),
        lanes.padded_rows(patterns.present),
        cross[split:, split:][np.tril_indices(values.shape[1])],
        cross[:split, split:].copy(),
        cross[np.tril_indices(split)],
        high * (high + 1) // 2 + low,
        design.domain.astype(np.int64),
        *_units(model, design),
    )


def unit_priors(model: GroupedOutcomes, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The prior mean and sd of every integrated coefficient, flat."""
    table = coefficients(model, design)
    normals = [(p.prior.number("mu", 0), p.prior.number("sigma", 1)) for p in table if p.prior]
    mean, sd = np.repeat(normals, [p.size for p in table], axis=0).T
    return mean, sd


def fixed_sds(model: GroupedOutcomes, design: Design) -> np.ndarray:
    """Shape (regressors, outcomes): the prior sds of the intercepts and the baselines' coefficients, and
    otherwise 0.
    """
    intercept, baseline = (model.prior(name).number("sigma", 1) for name in ("intercept", "baseline_coef"))
    return (
        design.used
        * np.repeat([intercept, 0, baseline], [1, len(design.predictors.terms), len(design.baselines.names)])[:, None]
    )


def _units(model: GroupedOutcomes, design: Design) -> tuple[np.ndarray, ...]:
    table, terms = coefficients(model, design), len(design.predictors.terms)
    mean, sd = unit_priors(model, design)
    pieces = np.split(np.arange(len(mean)), np.cumsum([p.size for p in table]))
    intercepts, baselines, directs, effects, _ = (piece.reshape(p.shape) for p, piece in zip(table, pieces))

    own, common, common_sd = (
        np.zeros(design.used.shape, int),
        np.zeros(design.used.shape, int),
        np.zeros(design.used.shape),
    )
    adjusted = np.flatnonzero(design.baseline >= 0)
    own[0], own[1 + terms + design.baseline[adjusted], adjusted] = intercepts, baselines
    own[1 : 1 + terms, has_direct(model, design)] = directs
    common[1 : 1 + terms], common_sd[1 : 1 + terms] = effects[:, design.domain], sd[effects[:, design.domain]]
    regressor, outcome = np.nonzero(design.used)
    return outcome.copy(), regressor.copy(), own[design.used], common[design.used], common_sd[design.used], mean / sd
