"""The form of GroupedOutcomes that `fit` samples, and the matrices that its draws stand for."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.models.grouped_outcomes import kernel, kernel_complete, packing
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.generative import (
    coefficients,
    has_direct,
    has_domain_sd,
    has_sigma,
    parameters,
    start,
)
from latentzoo.models.grouped_outcomes.pairs import unfold
from latentzoo.models.records import Draws, Target
from latentzoo.priors.correlation import correlation_factor

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def target(model: GroupedOutcomes, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    point = start(model, design, data)
    shaken = point | {"loading_raw": point["loading_raw"] * rng.lognormal(0, 0.5, point["loading_raw"].shape)}
    packed = packing.pack(model, design, data)
    if condensed := packing.condense(design, packed):
        return Target(parameters(model, design), kernel_complete.likelihood, condensed, [point, shaken])
    return Target(parameters(model, design), kernel.likelihood, packed, [point, shaken])


def complete(
    model: GroupedOutcomes, design: Design, data: pd.DataFrame, draws: Draws, rng: np.random.Generator
) -> Draws:
    """Signs need no rule: whatever is reported is scaled by a marker."""
    packed = packing.pack(model, design, data)
    units = rng.standard_normal((len(draws["sigma_raw"]), len(packed.prior_mean)))
    each = zip(*(np.array(draws[p.name], order="C") for p in parameters(model, design)))
    if not (condensed := packing.condense(design, packed)):
        for noise, values in zip(units, each):
            kernel.likelihood(values, packed._replace(noise=noise))
        return with_units(model, design, draws, units)

    # Matheron's rule: draw from the prior, then correct by how far its estimates fall from the real ones.
    m = matrices(model, design, with_units(model, design, draws, units))
    size, (outcome, regressor, own, common, varying) = len(condensed.spread), packed.layout
    variances, axes = np.linalg.eigh(m.between)
    shared = rng.standard_normal((len(units), size, len(design.domains))) @ (axes * np.sqrt(abs(variances))[:, None]).mT
    errors = (
        shared[..., design.domain] * m.loading[:, None]
        + rng.standard_normal(m.regression.shape) * np.maximum(m.sigma, packing.NO_SIGMA)[:, None]
    )
    gaps = condensed.estimate - m.regression - np.linalg.cholesky(condensed.spread) @ errors
    gap = np.empty(condensed.estimate.shape)
    asked = condensed._replace(estimate=gap, solved=gap)
    for place, values in enumerate(each):
        gap[:] = gaps[place]
        kernel_complete.likelihood(values, asked)
        gaps[place] = gap
    solved, places = gaps[:, regressor, outcome], np.eye(units.shape[1])
    own_sd = np.hstack([draws["direct_sd"], np.ones((len(units), 1))])[:, varying] * packed.scales[0]
    units += (
        packed.prior_mean
        + (solved * own_sd) @ places[own]
        + (solved * packed.scales[1] * m.loading[:, outcome]) @ places[common]
    )
    return with_units(model, design, draws, units)


def with_units(model: GroupedOutcomes, design: Design, draws: Draws, units: np.ndarray) -> Draws:
    """Add the integrated coefficients, given in units of their prior sds."""
    table = coefficients(model, design)
    pieces = np.split(units * packing.unit_priors(model, design)[1], np.cumsum([p.size for p in table]), axis=1)
    return draws | {p.name: piece.reshape(len(units), *p.shape) for p, piece in zip(table, pieces)}


class Matrices(NamedTuple):
    """For standardised columns and the sampler's scale of the domains. Leading axes are draws."""

    loading: np.ndarray
    sigma: np.ndarray
    between: np.ndarray
    """The domains' covariance, given the predictors."""
    domain_effect: np.ndarray
    direct_effect: np.ndarray
    regression: np.ndarray
    """(regressors, outcomes): intercepts, total effects and the baselines' coefficients."""

    def covariance(self, design: Design) -> np.ndarray:
        """Of the outcomes, given the regressors."""
        shared = self.between[..., design.domain[:, None], design.domain]
        common = self.loading[..., :, None] * shared * self.loading[..., None, :]
        return common + np.maximum(self.sigma, packing.NO_SIGMA)[..., None] ** 2 * np.eye(len(design.domain))


def matrices(model: GroupedOutcomes, design: Design, draws: Draws) -> Matrices:
    """From draws, or from one point."""

    def spread(values: np.ndarray, where: np.ndarray) -> np.ndarray:
        whole = np.zeros((*values.shape[:-1], len(where)))
        whole[..., where] = values
        return whole

    count, effect = len(design.domains), draws["domain_effect_raw"]
    loading = design.pinned + spread(draws["loading_raw"], design.pinned == 0)
    sigma = spread(draws["sigma_raw"], has_sigma(model, design))
    first, second = (..., design.pairs), (..., design.pairs + 1)
    loading[first], loading[second], sigma[first], sigma[second] = unfold(
        loading[first], loading[second], sigma[first], sigma[second]
    )
    sd = 1.0 * model.unit_variance + spread(draws["domain_sd_raw"], has_domain_sd(model, design))
    if model.covariance == "free":
        factor = sd[..., None] * correlation_factor(draws["correlation_raw"], count)
        between = factor @ factor.mT
    else:
        between = sd[..., None] ** 2 * np.eye(count) + draws["shared_sd_raw"][..., None] ** 2
    direct = spread(draws["direct_effect_raw"], has_direct(model, design))
    if draws["direct_sd"].size:
        direct *= draws["direct_sd"][..., None]
    adjustment = spread(draws["baseline_coef_raw"], design.baseline >= 0)[..., None, :]
    rows = [
        draws["intercept_raw"][..., None, :],
        direct + effect[..., design.domain] * loading[..., None, :],
        adjustment * design.used[1 + effect.shape[-2] :],
    ]
    return Matrices(loading, sigma, between, effect, direct, np.concatenate(rows, axis=-2))
