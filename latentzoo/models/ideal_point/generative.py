"""IdealPoint's parameters, and its generative story in PyMC."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from latentzoo.errors import InputError
from latentzoo.identification import signs
from latentzoo.models.ideal_point.design import Design, Graded, marginal_cuts, rough_loadings, rough_trait
from latentzoo.models.records import Point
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

    if model.quasi:
        raise InputError("A survey design has no generative story. Build the model without `weights` and `cluster`.")
    covariates, responses, outcome = design.predictors.matrix(data), design.responses(data), design.outcome
    with pm.Model(coords={"row": range(len(data))}) as story:
        p = declare(parameters(model, design), start(design, data))
        sign = pt.sign(p["discrimination_raw"][design.anchor])
        pm.Deterministic("discrimination", sign * p["discrimination_raw"], dims="item")

        pull, noise = trait_regression(p["trait_coef_raw"], design.correlation)
        guess = rough_trait(responses, design.loadings)
        trait = pm.Normal("trait_raw", covariates @ pull, noise, dims="row", initval=guess)
        pm.Deterministic("trait", sign * trait, dims="row")

        sizes = np.array([len(item.values) for item in design.items])
        row, item = np.nonzero(responses >= 0)
        propensity = p["discrimination_raw"][item] * trait[row] + p["item_intercept"][item]
        cutpoints = centering(design.items) @ p["cutpoint_gap"]
        for size in np.unique(sizes):
            cells = sizes[item] == size
            own = (np.cumsum(sizes - 1) - (sizes - 1))[item[cells], None] + np.arange(size - 1)
            name = "answers" if len(set(sizes)) == 1 else f"answers_of_{size}"
            _graded(name, size, propensity[cells], cutpoints[own], responses[row, item][cells])

        if outcome:
            values = outcome.encode(data)
            seen = ~np.isnan(values)
            mean = (p["intercept_raw"][0] + p["slope_raw"][0] * trait + covariates @ p["coef_raw"])[seen]
            if outcome.graded:
                cutpoints = centering([outcome.graded]) @ p["outcome_gap"]
                _graded("outcome", len(outcome.graded.values), mean, cutpoints, values[seen].astype(int))
            else:
                center, scale = outcome.center, outcome.scale
                pm.Normal(
                    "outcome",
                    center + scale * mean,
                    scale * p["sigma_raw"][0],
                    observed=center + scale * values[seen],
                )
            pm.Deterministic("slope", sign * outcome.scale * p["slope_raw"][0])
            if model.covariates:
                pm.Deterministic("coef", outcome.scale * p["coef_raw"] / design.predictors.scale, dims="covariate")
    return story


def _graded(name: str, size: int, propensity: Any, cutpoints: Any, observed: np.ndarray) -> None:
    import pymc as pm

    if size == 2:
        # Further out the probability rounds to 1, and its gradient is NaN.
        pm.Bernoulli(name, pm.math.invprobit(propensity.clip(-7, 7)), observed=observed)
    else:
        pm.OrderedProbit(name, propensity, cutpoints, compute_p=False, observed=observed)


def parameters(model: IdealPoint, design: Design) -> list[Parameter]:
    """In the order in which the kernels take them. Those that the model lacks are empty."""
    prior, outcome = model.prior, design.outcome
    items, terms = {"item": design.names}, {"covariate": design.predictors.terms}
    once = {"outcome_name": [outcome.name]} if outcome else {"none": []}
    graded = [outcome.graded] if outcome and outcome.graded else []
    return [
        Parameter("discrimination_scale", prior("discrimination_scale")),
        Parameter("discrimination_raw", prior("discrimination"), items),
        Parameter("item_intercept", prior("item_intercept"), items),
        Parameter("cutpoint_gap", prior("cutpoint_gap"), {"item_gap": _inner(design.items)}),
        Parameter("trait_coef_raw", prior("trait_coef"), terms),
        Parameter("slope_raw", prior("slope"), once),
        Parameter("coef_raw", prior("coef"), terms if outcome else {"none": []}),
        Parameter("intercept_raw", prior("intercept"), once),
        Parameter("outcome_gap", prior("cutpoint_gap"), {"outcome_level": _inner(graded)}),
        Parameter("sigma_raw", prior("sigma"), {"none": []} if graded else once),
    ]


def _inner(columns: list[Graded]) -> list[str]:
    return [f"{column.name}={label}" for column in columns for label in column.labels[1:-1]]


def centering(columns: list[Graded]) -> np.ndarray:
    """The matrix from the widths of all inner categories to all cutpoints, which sum to zero in each column."""
    steps = [np.tri(len(column.values) - 1, len(column.values) - 2, -1) for column in columns]
    return block_diag(*(step - step.mean(axis=0) for step in steps))


def trait_regression(raw: Any, correlation: np.ndarray) -> tuple[Any, Any]:
    """The trait's coefficients and residual sd, such that its total variance is 1. For arrays and tensors."""
    noise = (1 + ((raw @ correlation) * raw).sum(axis=-1)) ** -0.5
    return raw * noise[..., None], noise


def start(design: Design, data: pd.DataFrame) -> Point:
    """Moment estimates, with the anchor's discrimination positive."""
    responses, covariates = design.responses(data), design.predictors.matrix(data)
    loadings = rough_loadings(responses)
    loadings *= signs(loadings[design.anchor])
    trait = rough_trait(responses, loadings)
    noise = np.sqrt(1 - loadings**2)
    cuts = [marginal_cuts(c, len(item.values)) / s for c, item, s in zip(responses.T, design.items, noise)]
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
        if outcome.graded:
            cut = marginal_cuts(values[seen].astype(int), len(outcome.graded.values))
            point |= {"intercept_raw": -cut.mean(keepdims=True), "outcome_gap": np.diff(cut)}
        else:
            point["sigma_raw"] = np.array([0.8])
    return point
