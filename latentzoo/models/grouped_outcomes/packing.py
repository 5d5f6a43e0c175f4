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

    count: np.ndarray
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
    fixed[2, : len(design.domains)] = np.where(
        has_domain_sd(model, design), np.nan, 1.0 * model.unit_variance
    )
    return GroupedData(
        last(patterns.counts),
        last(patterns.present),
        cross[split:, split:][np.tril_indices(values.shape[1])],
        cross[:split, split:].copy(),
        cross[np.tril_indices(split)],
        high * (high + 1) // 2 + low,
        design.domain.astype(np.int64),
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
