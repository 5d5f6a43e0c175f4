"""The data as the kernel takes them: cross-products, one set for each pattern of missing outcomes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.kernels import lanes
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.generative import coefficients, has_direct, has_domain_sd, has_sigma
from latentzoo.models.patterns import Patterns

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes

# A lone outcome under a free covariance has no error. This is none, to a part in a million of its variance.
NO_SIGMA = 1e-3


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
    pairs: np.ndarray
    """The first outcome of each domain that `pairs.py` is about."""
    fixed: np.ndarray
    """(3, outcomes): loadings, sigmas and, first in its row, domain sds; NaN where they are sampled."""
    eta: np.ndarray
    layout: np.ndarray
    """(5, coefficients): outcome, regressor, own unit, domain's unit, and place in `direct_sd` or -1."""
    scales: np.ndarray
    """(2, coefficients): the prior sds that multiply the two units, or 0 for one that it lacks."""
    prior_mean: np.ndarray
    """(units)"""
    noise: np.ndarray
    """If not empty, these standard normals become a draw of the units, and nothing else is computed."""


class CompleteData(NamedTuple):
    """Least squares on rows that have every outcome. Fields up to `eta` are as above, for the residuals."""

    rows: np.ndarray
    present: np.ndarray
    yy: np.ndarray
    pair: np.ndarray
    domain: np.ndarray
    pairs: np.ndarray
    fixed: np.ndarray
    eta: np.ndarray
    estimate: np.ndarray
    """(regressors, outcomes), less the prior means of the coefficients' own units."""
    spread: np.ndarray
    """The inverse of the regressors' cross-products."""
    own_sd: np.ndarray
    varying: np.ndarray
    """(regressors, outcomes): the place in `direct_sd` that stands in for `own_sd`, or -1."""
    common: np.ndarray
    """(2, regressors): the domain effects' prior mean and variance."""
    constant: np.ndarray
    solved: np.ndarray
    """If not empty, receives the estimates times their inverse covariance, and nothing else is computed."""


def condense(design: Design, packed: GroupedData) -> CompleteData | None:
    """The form for complete data, if every row has all outcomes or none."""
    occurring = np.flatnonzero(packed.present.any(axis=0))
    g, (size, outcomes) = occurring[0], design.used.shape
    zz, zy = packed.zz[packed.pair[:size, :size], g], packed.zy[:, :, g]
    if len(occurring) > 1 or np.linalg.cond(zz) > 1e8:
        return None
    spread, first = np.linalg.inv(zz), np.eye(lanes.WIDTH)[0]
    estimate = spread @ zy
    outcome, regressor, own, common, varying = packed.layout
    own_sd, places, prior = np.zeros(estimate.shape), np.full(estimate.shape, -1), np.zeros((2, size))
    residual_products = packed.yy[:, g] - (zy.T @ estimate)[np.tril_indices(outcomes)]
    own_sd[regressor, outcome], places[regressor, outcome] = packed.scales[0], varying
    estimate[regressor, outcome] -= packed.scales[0] * packed.prior_mean[own]
    prior[:, regressor] = packed.scales[1] * packed.prior_mean[common], packed.scales[1] ** 2
    return CompleteData(
        (packed.rows[g] - size) * first,
        np.outer(np.ones(outcomes), first),
        np.outer(residual_products, first),
        packed.pair,
        packed.domain,
        packed.pairs,
        packed.fixed,
        packed.eta,
        estimate,
        spread,
        own_sd,
        places,
        prior,
        np.array([-outcomes * np.linalg.slogdet(2 * np.pi * zz)[1] / 2]),
        np.zeros((0, 0)),
    )


def pack(model: GroupedOutcomes, design: Design, data: pd.DataFrame) -> GroupedData:
    regressors, values = design.arrays(data)
    patterns, split = Patterns.of(values), regressors.shape[1]

    def last(array: np.ndarray) -> np.ndarray:
        wide = np.zeros((*array.shape[1:], lanes.padded(len(array))))
        wide[..., : len(array)] = np.moveaxis(array, 0, -1)
        return wide

    cross = last(patterns.cross_products(np.hstack([regressors, values])))
    index = np.arange(max(split, values.shape[1]))
    high, low = np.maximum.outer(index, index), np.minimum.outer(index, index)
    fixed = np.zeros((3, values.shape[1]))
    fixed[0] = np.where(design.pinned == 0, np.nan, design.pinned)
    fixed[1] = np.where(has_sigma(model, design), np.nan, NO_SIGMA)
    fixed[2, : len(design.domains)] = np.where(has_domain_sd(model, design), np.nan, 1.0 * model.unit_variance)
    return GroupedData(
        last(patterns.counts),
        last(patterns.present),
        cross[split:, split:][np.tril_indices(values.shape[1])],
        cross[:split, split:].copy(),
        cross[np.tril_indices(split)],
        high * (high + 1) // 2 + low,
        design.domain.astype(np.int64),
        design.pairs,
        fixed,
        np.array([model.prior("domain_correlation").number("eta", 1)]),
        *_units(model, design),
        np.zeros(0),
    )


def unit_priors(model: GroupedOutcomes, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The prior mean and sd of every integrated coefficient, flat."""
    table = coefficients(model, design)
    normals = [(p.prior.number("mu", 0), p.prior.number("sigma", 1)) for p in table if p.prior]
    mean, sd = np.repeat(normals, [p.size for p in table], axis=0).T
    return mean, sd


def _units(model: GroupedOutcomes, design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table, terms = coefficients(model, design), len(design.predictors.terms)
    mean, sd = unit_priors(model, design)
    pieces = np.split(np.arange(len(mean)), np.cumsum([p.size for p in table]))
    intercepts, baselines, directs, effects = (piece.reshape(p.shape) for p, piece in zip(table, pieces))

    own, shared, varying = np.full((3, *design.used.shape), -1)
    adjusted, direct = np.flatnonzero(design.baseline >= 0), has_direct(model, design)
    own[0] = intercepts
    own[1 + terms + design.baseline[adjusted], adjusted] = baselines
    own[1 : 1 + terms, direct] = directs
    varying[1 : 1 + terms, direct] = np.arange(terms)[:, None]
    shared[1 : 1 + terms] = effects[:, design.domain]
    regressor, outcome = np.nonzero(design.used)
    units = np.array([own[design.used], shared[design.used]])
    layout = np.vstack([outcome, regressor, np.maximum(units, 0), varying[design.used]]).astype(np.int64)
    return layout, np.where(units < 0, 0, sd[units]), mean / sd
