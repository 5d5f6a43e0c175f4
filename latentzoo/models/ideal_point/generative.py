"""IdealPoint's parameters, what they mean, and its generative story in PyMC."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.records import Point
from latentzoo.identification import signs
from latentzoo.likelihoods.responses import Responses
from latentzoo.models.ideal_point.design import Design, rough_loadings, rough_trait
from latentzoo.priors import Parameter, declare

if TYPE_CHECKING:
    import pymc as pm

    from latentzoo.models.ideal_point import IdealPoint


def build(model: IdealPoint, design: Design, data: pd.DataFrame) -> pm.Model:
    """trait      = (g . covariates + noise) / sqrt(1 + Var(g . covariates))
    P(item > k) = Phi(discrimination * trait + item_intercept - cutpoint[k])
    outcome     = intercept + slope * trait + coef . covariates + error

    Variables that end in `_raw` are on standardised columns and have either sign.
    """
    import pymc as pm
    import pytensor.tensor as pt

    items, outcome = Responses(design.items), design.outcome
    with pm.Model(coords={"row": range(len(data)), "covariate": design.predictors.terms}) as story:
        covariates = pm.Data("covariates", design.predictors.matrix(data), dims=("row", "covariate"))
        p = declare(parameters(model, design), start(design, data))
        sign = pt.sign(p["discrimination_raw"][design.anchor])
        pm.Deterministic("discrimination", sign * p["discrimination_raw"], dims="item")

        trait_coef, trait_sd = trait_regression(p["trait_coef_raw"], design.correlation)
        guess = rough_trait(items.encode(data), design.loadings)
        trait = pm.Normal("trait_raw", covariates @ trait_coef, trait_sd, dims="row", initval=guess)
        pm.Deterministic("trait", sign * trait, dims="row")
        propensity = p["discrimination_raw"] * trait[:, None] + p["item_intercept"]
        items.observe("answers", propensity, np.ones(len(design.items)), items.cuts(p["cutpoint_gap"]), data)

        if outcome:
            mean = p["intercept_raw"] + p["slope_raw"] * trait + covariates @ p["coef_raw"]
            sd, own = np.ones(1) if outcome.is_graded else p["sigma_raw"], Responses([outcome])
            own.observe("outcome", mean[:, None], sd, own.cuts(p["outcome_gap"]), data)
            pm.Deterministic("slope", sign * outcome.scale * p["slope_raw"][0])
            if model.covariates:
                pm.Deterministic("coef", outcome.scale * p["coef_raw"] / design.predictors.scale, dims="covariate")
    return story


def parameters(model: IdealPoint, design: Design) -> list[Parameter]:
    """Those that the model lacks are empty."""
    prior, outcome = model.prior, design.outcome
    items, terms = {"item": design.names}, {"covariate": design.predictors.terms}
    once = {"outcome_name": [outcome.name]} if outcome else {"none": []}
    return [
        Parameter("discrimination_scale", prior("discrimination_scale")),
        Parameter("discrimination_raw", prior("discrimination"), items),
        Parameter("item_intercept", prior("item_intercept"), items),
        Parameter("cutpoint_gap", prior("cutpoint_gap"), {"item_gap": Responses(design.items).gap_labels}),
        Parameter("trait_coef_raw", prior("trait_coef"), terms),
        Parameter("slope_raw", prior("slope"), once),
        Parameter("coef_raw", prior("coef"), terms if outcome else {"none": []}),
        Parameter("intercept_raw", prior("intercept"), once),
        Parameter("outcome_gap", prior("cutpoint_gap"), {"outcome_level": design.outcomes.gap_labels}),
        Parameter("sigma_raw", prior("sigma"), {"none": []} if outcome and outcome.is_graded else once),
    ]


def trait_regression(raw: Any, correlation: np.ndarray) -> tuple[Any, Any]:
    """The trait's coefficients and residual sd, such that its total variance is 1. For arrays and tensors."""
    if not len(correlation):
        return np.zeros(raw.shape), np.ones(raw.shape[:-1])
    sd = (1 + ((raw @ correlation) * raw).sum(axis=-1, keepdims=True)) ** -0.5
    return raw * sd, sd[..., 0]


def start(design: Design, data: pd.DataFrame) -> Point:
    """Moment estimates, with the anchor's discrimination positive."""
    answers, covariates = design.answers.encode(data), design.predictors.matrix(data)
    loadings = rough_loadings(design.items, answers)
    loadings *= signs(loadings[design.anchor])
    trait, noise = rough_trait(answers, loadings), np.sqrt(1 - loadings**2)
    cuts = [item.marginal_cuts(codes) / sd for codes, item, sd in zip(answers.T, design.items, noise)]
    point = {
        "discrimination_scale": np.sqrt(np.mean((loadings / noise) ** 2) + 0.1),
        "discrimination_raw": loadings / noise,
        "item_intercept": np.array([-cut.mean() for cut in cuts]),
        "cutpoint_gap": np.concatenate([np.diff(cut) for cut in cuts]),
        "trait_coef_raw": np.linalg.lstsq(covariates, trait)[0],
        **dict.fromkeys(("slope_raw", "coef_raw", "intercept_raw", "outcome_gap", "sigma_raw"), np.zeros(0)),
    }
    if outcome := design.outcome:
        values = outcome.encode(data)
        seen = ~np.isnan(values)
        scaled = (values[seen] - values[seen].mean()) / max(values[seen].std(), 1e-3)
        fitted = np.linalg.lstsq(np.column_stack([trait, covariates])[seen], scaled)[0]
        point |= {"slope_raw": fitted[:1], "coef_raw": fitted[1:], "intercept_raw": np.zeros(1)}
        if outcome.is_graded:
            cut = outcome.marginal_cuts(values)
            point |= {"intercept_raw": -cut.mean(keepdims=True), "outcome_gap": np.diff(cut)}
        else:
            point["sigma_raw"] = np.array([0.8])
    return point
