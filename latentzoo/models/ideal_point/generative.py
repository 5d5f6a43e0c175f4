"""IdealPoint's parameters, what they mean, and its generative story in PyMC.

The maps from parameters take arrays with leading axes, traced arrays or tensors.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from latentzoo.core.composition import Composition
from latentzoo.core.records import Point
from latentzoo.likelihoods.factors import Factors
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.starts import start
from latentzoo.numerics.placing import placed
from latentzoo.priors import Parameter, Prior, declare
from latentzoo.priors.correlation import correlation_factor
from latentzoo.priors.transforms import HEAVY_TAILED

if TYPE_CHECKING:
    import pymc as pm

    from latentzoo.models.ideal_point import IdealPoint


def build(model: IdealPoint, design: Design, data: pd.DataFrame) -> pm.Model:
    """traits      = trait_coef @ covariates + correlated noise, with total variances of 1
    P(item > k) = Phi(discrimination . traits + item_intercept - cutpoint[k])
    outcome     = intercept + (slope + moderation @ moderators) . traits + coef . covariates + error

    Variables that end in `_raw` are on standardised columns and have either sign. Exploratory traits are not rotated.
    """
    import pymc as pm
    import pytensor.tensor as pt

    given, outcome, count = design.regressors(data), design.outcome, len(design.items)
    coords = {"row": range(len(data)), "covariate": design.predictors.terms, "item": design.names}
    with pm.Model(coords=coords | {"trait_name": design.traits}) as story:
        covariates = pm.Data("covariates", design.predictors.matrix(data), dims=("row", "covariate"))
        p = declare(parameters(model, design), start(model, design, data))
        s, (shift, log_factor) = structure(design, p), departures(design, p)
        noise = pm.Normal("trait_noise", shape=(len(data), len(design.traits)))
        traits = covariates @ s.trait_coef.T + pt.matvec(pt.as_tensor(s.trait_root)[given.group], noise)
        if walks := model.walks(data):
            traits = walks.sums() @ (pt.sqrt(walks.variances(p["step"]))[:, None] * noise)
            traits = (traits - traits.mean()) / traits.std()

        shared, own_sd = design.together.split(p["together_raw"])
        errors = pt.zeros((len(data), len(design.responses.names)))
        if design.sets:
            errors = pm.Normal("shared_errors", shape=(len(data), len(design.sets))) @ shared.T
        signal = traits @ s.discrimination.T * pt.exp(log_factor)[given.group]
        mean = signal + p["item_intercept"] + pt.as_tensor(shift)[given.group] + errors[:, :count]
        design.answers.observe("answers", mean, own_sd[:count], design.answers.cuts(p["cutpoint_gap"]), data)
        if outcome:
            sigma, slope = (
                np.ones(1) if outcome.is_graded else p["sigma_raw"],
                s.slope + given.moderators @ s.moderation,
            )
            mean = (
                p["intercept_raw"] + (slope * traits).sum(axis=1) + covariates @ p["coef_raw"] + sigma * errors[:, -1]
            )
            cuts = design.outcomes.cuts(p["outcome_gap"])
            design.outcomes.observe("outcome", mean[:, None], sigma * own_sd[count:], cuts, data)

        def report(name: str, value: Any, *dims: str) -> None:
            is_one = len(design.traits) == 1
            pm.Deterministic(name, value[..., 0] if is_one else value, dims=dims if is_one else (*dims, "trait_name"))

        report("trait_raw", traits, "row")
        sign = (
            1.0
            if design.keys
            else pt.sign((s.discrimination * design.loadings)[design.anchors, np.arange(len(design.traits))])
        )
        if not model.is_exploratory:
            report("trait", sign * traits, "row")
            report("discrimination", sign * s.discrimination, "item")
            if model.predictors:
                report("trait_coef", sign * s.trait_coef.T / design.predictors.scale[:, None], "covariate")
            if outcome:
                report("slope", sign * outcome.scale * s.slope[0])
        if outcome and model.predictors:
            pm.Deterministic("coef", outcome.scale * p["coef_raw"] / design.predictors.scale, dims="covariate")
    return story


def parameters(model: IdealPoint, design: Design) -> list[Parameter]:
    """Those that the model lacks are empty. Matrices are flat, by rows."""
    prior, outcome, traits, terms = model.prior, design.outcome, design.traits, design.predictors.terms
    items, covariates = {"item": design.names}, {"covariate": terms}
    once = {"outcome_name": [outcome.name]} if outcome else {"none": []}

    def cells(dimension: str, rows: Any, columns: Any) -> dict[str, list[str]]:
        return {dimension: [f"{row}: {column}" for row in rows for column in columns]}

    free = {"loading": [f"{design.names[j]}: {traits[k]}" for j, k in np.argwhere(design.pattern)]}
    is_one, departing = len(traits) == 1, cells("departure", departure_labels(design), design.names)
    discrimination = prior("discrimination").folded() if design.keys else prior("discrimination")
    cauchy = Prior("Cauchy", alpha=0, beta=1)
    return [
        Parameter("discrimination_scale", prior("discrimination_scale")),
        Parameter("discrimination_raw", discrimination, items if is_one else free),
        Parameter("item_intercept", prior("item_intercept"), items),
        Parameter("cutpoint_gap", prior("cutpoint_gap"), {"item_gap": design.answers.gap_labels}),
        Parameter("trait_coef_raw", prior("trait_coef"), covariates if is_one else cells("trait_term", traits, terms)),
        Parameter("slope_raw", prior("slope"), once if is_one or not outcome else {"trait_name": traits}),
        Parameter("coef_raw", prior("coef"), covariates if outcome else {"none": []}),
        Parameter("intercept_raw", prior("intercept"), once),
        Parameter("outcome_gap", prior("cutpoint_gap"), {"outcome_level": design.outcomes.gap_labels}),
        Parameter("sigma_raw", prior("sigma"), {"none": []} if outcome and outcome.is_graded else once),
        Parameter(
            "moderation_raw", prior("moderation"), cells("moderated", np.array(terms)[design.moderators], traits)
        ),
        Parameter.correlations(
            "correlation_raw", prior("trait_correlation"), "trait_pair", *[len(traits)] * (not model.is_exploratory)
        ),
        Parameter("group_log_sd_raw", prior("group_log_sd"), cells("group_contrast", design.groups[1:], traits)),
        Parameter(
            "dif_scale_raw", prior("dif_scale"), {"dif_in": ["intercept", "discrimination"] * bool(design.group)}
        ),
        Parameter("dif_intercept_raw", cauchy, departing, non_centred=True, transform=HEAVY_TAILED),
        Parameter("dif_discrimination_raw", cauchy, departing, non_centred=True, transform=HEAVY_TAILED),
        design.together.parameter(prior("together")),
        Parameter("step", prior("step"), {"clock": [model.time] * bool(model.time)}),
    ]


class Structure(NamedTuple):
    """A row of group g has traits = trait_coef @ predictors + trait_root[g] @ independent standard normals."""

    discrimination: Any
    """(items, traits)"""
    trait_coef: Any
    trait_root: Any
    slope: Any
    """(outcomes, traits), with one row or none."""
    moderation: Any
    """(moderators, traits)"""

    def covariance(self, design: Design) -> np.ndarray:
        """Of the traits, over all rows."""
        within = np.einsum("g,...gkm->...km", design.shares, self.trait_root @ self.trait_root.mT)
        return self.trait_coef @ design.correlation @ self.trait_coef.mT + within

    def loadings(self, design: Design) -> np.ndarray:
        """The discriminations, per sd of each item's propensity."""
        explained = np.sum(self.discrimination @ self.covariance(design) * self.discrimination, axis=-1, keepdims=True)
        return self.discrimination / np.sqrt(1 + explained)


def structure(design: Design, p: Point) -> Structure:
    """Exploratory traits are rotated if `p` holds their rotation."""
    count, groups = len(design.traits), len(design.shares)

    def matrix(name: str, rows: int, columns: int = count) -> Any:
        return placed(p[name], np.ones((rows, columns), bool))

    coef = matrix("trait_coef_raw", count, len(design.correlation))
    noise = np.exp(helmert(groups).T @ matrix("group_log_sd_raw", groups - 1))
    scale = (((coef @ design.correlation) * coef).sum(axis=-1) + np.array(design.shares) @ (noise * noise)) ** -0.5
    factor = correlation_factor(p["correlation_raw"], *([1] * count if design.exploratory else [count]))
    s = Structure(
        placed(p["discrimination_raw"], design.pattern) * np.array(design.keys or [1.0])[:, None],
        coef * scale[..., None],
        (noise * scale[..., None, :])[..., None] * factor[..., None, :, :],
        matrix("slope_raw", len(design.outcomes.columns)),
        matrix("moderation_raw", len(design.moderators)),
    )
    if "rotation" not in p:
        return s
    turn, back = p["rotation"], np.linalg.inv(p["rotation"])
    return Structure(
        s.discrimination @ back,
        turn @ s.trait_coef,
        turn[..., None, :, :] @ s.trait_root,
        s.slope @ back,
        s.moderation @ back,
    )


def departure_labels(design: Design) -> list[str]:
    """Two groups have one difference between them. More depart each from the common item."""
    return [f"{design.groups[1]} vs {design.groups[0]}"] if len(design.groups) == 2 else design.groups


def reported_departures(design: Design, p: Point) -> list[Any]:
    """In intercepts, and in log discriminations: (labels, items). They level off where an answer is all but certain."""
    every = np.ones((len(departure_labels(design)), len(design.items)), bool)
    bounds = {"dif_intercept_raw": 6.0, "dif_discrimination_raw": 2.0}
    scale = placed(p["dif_scale_raw"], np.full(2, bool(design.group)))[..., None, None, :]
    return [
        most * np.tanh(scale[..., k] * placed(p[name], every) / most) for k, (name, most) in enumerate(bounds.items())
    ]


def departures(design: Design, p: Point) -> list[Any]:
    """The same by group: (groups, items)."""
    count = len(design.groups)
    coding = np.array([[-0.5], [0.5]]) if count == 2 else np.eye(len(design.shares), count)
    return [coding @ part for part in reported_departures(design, p)]


def natural(design: Design, p: Point) -> Factors:
    """The latents are the traits' noises, and then those of `together`."""
    s, (shift, log_factor), groups = structure(design, p), departures(design, p), len(design.shares)
    sigma = np.concatenate([np.ones(len(design.responses.names) - len(p["sigma_raw"])), p["sigma_raw"]])
    shared, own_sd = design.together.split(p["together_raw"])

    def each(matrix: np.ndarray) -> np.ndarray:
        return np.broadcast_to(matrix, (groups, *matrix.shape))

    def outcomes_row(values: np.ndarray) -> Any:
        return each(np.eye(len(sigma), 1, 1 - len(sigma)) * values.ravel()) if design.outcome else 0

    slopes = np.concatenate([np.exp(log_factor)[..., None] * s.discrimination, each(s.slope)], axis=1)
    intercepts = np.concatenate([p["item_intercept"] + shift, each(p["intercept_raw"])], axis=1)
    coef = [intercepts[..., None], slopes @ s.trait_coef + outcomes_row(p["coef_raw"])]
    if design.moderators:
        coef.append(outcomes_row(s.moderation @ s.trait_coef))
    return Factors(
        np.concatenate([slopes @ s.trait_root, each(sigma[:, None] * shared)], axis=2),
        np.concatenate(coef, axis=2),
        sigma * own_sd,
        design.responses.cuts(np.concatenate([p["cutpoint_gap"], p["outcome_gap"]])),
        np.concatenate([s.moderation @ s.trait_root, np.zeros((groups, len(s.moderation), len(design.sets)))], axis=2),
    )


def composition(model: IdealPoint, design: Design) -> Composition:
    def traits(p: Point) -> tuple[np.ndarray, np.ndarray]:
        s, products = structure(design, p), len(design.moderators) * len(design.correlation)
        coef = np.pad(s.trait_coef, ((0, 0), (1, products)))
        return np.tile(coef, (len(design.shares), 1, 1)), np.pad(s.trait_root, ((0, 0), (0, 0), (0, len(design.sets))))

    return Composition(
        design.responses, parameters(model, design), partial(natural, design), design.regressors, design.traits, traits
    )
