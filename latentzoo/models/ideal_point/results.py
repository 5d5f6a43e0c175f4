"""What IdealPoint reports: quantities, the answer and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, Quantity, Result
from latentzoo.errors import listing
from latentzoo.likelihoods.responses import Responses
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.generative import trait_regression
from latentzoo.models.ideal_point.naive import STEP, naive_slope
from latentzoo.numerics.intervals import Z, describe, phrase

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint


def quantities(model: IdealPoint, design: Design, data: pd.DataFrame, draws: Draws) -> dict[str, Quantity]:
    predictors, outcome = design.predictors, design.outcome
    items, terms = {"item": design.names}, {"covariate": predictors.terms}
    found = {}
    if outcome:
        slope = outcome.scale * draws["slope_raw"][:, 0]
        coef = outcome.scale * draws["coef_raw"] / predictors.scale
        intercept = outcome.center + outcome.scale * draws["intercept_raw"][:, 0] - coef @ predictors.center
        intercept += slope * draws.get("population_mean", 0)
        found["slope"] = Quantity(slope * draws.get("population_sd", 1))
        if outcome.family == "binary":
            found["marginal_effect"] = Quantity(_marginal_effect(model, design, data, draws))
        found |= {"coef": Quantity(coef, terms), "intercept": Quantity(intercept)}
        if outcome.is_graded:
            found["outcome_cutpoint"] = _cutpoints(design.outcomes, draws["outcome_gap"], "outcome_cut")
        else:
            found["sigma"] = Quantity(outcome.scale * draws["sigma_raw"][:, 0])
    found |= {
        "trait_coef": Quantity(
            trait_regression(draws["trait_coef_raw"], design.correlation)[0] / predictors.scale, terms
        ),
        "discrimination": Quantity(draws["discrimination_raw"], items),
        "item_intercept": Quantity(draws["item_intercept"], items),
        "cutpoint": _cutpoints(design.answers, draws["cutpoint_gap"], "cut"),
    }
    if design.explicit:
        found["trait"] = Quantity(draws["trait"], {"row": range(len(data))}, in_summary=False)
    return found


def _cutpoints(responses: Responses, gaps: np.ndarray, dimension: str) -> Quantity:
    ordinal = Responses([column for column in responses.columns if column.family == "ordinal"])
    labels = [f"{column.name} > {label}" for column in ordinal.columns for label in column.labels[:-1]]
    return Quantity(ordinal.cuts(gaps), {dimension: labels})


def _marginal_effect(model: IdealPoint, design: Design, data: pd.DataFrame, draws: Draws) -> np.ndarray:
    """The population mean of dP(outcome)/d(trait). The trait's noise integrates out in closed form."""
    covariates, distinct = np.unique(design.predictors.matrix(data), axis=0, return_inverse=True)
    share = np.bincount(distinct, model.row_weights(data)) / len(data)
    trait_coef, noise = trait_regression(draws["trait_coef_raw"], design.correlation)
    slope = draws["slope_raw"]
    widening = np.sqrt(1 + (slope * noise[:, None]) ** 2)
    level, coef = draws["intercept_raw"] / widening, (draws["coef_raw"] + slope * trait_coef) / widening
    density = np.zeros(len(slope))
    for start in range(0, len(share), 64):
        z = level + coef @ covariates[start : start + 64].T
        density += np.exp(-z * z / 2) @ share[start : start + 64]
    return (slope / widening)[:, 0] * density / np.sqrt(2 * np.pi)


def answer(model: IdealPoint, result: Result[IdealPoint, Design]) -> str:
    design, outcome = result.design, result.design.outcome
    anchor = design.items[design.anchor]
    direction = f"A higher trait means {anchor.name} nearer {anchor.labels[-1]} than {anchor.labels[0]}."
    if not outcome:
        return f"{len(design.items):,} items place {len(result.data):,} rows on one scale. {direction}"
    given = f", given {', '.join(model.covariates)}" if model.covariates else ""
    what = f"the probit of {outcome.name}" if outcome.is_graded else outcome.name
    text = f"One standard deviation of the trait changes {what} by {phrase(result.values('slope'))}{given}."
    if outcome.family == "binary":
        effect = phrase(100 * result.values("marginal_effect"))
        text += f" The chance of {outcome.name} = {outcome.labels[1]} moves by {effect} percentage points on average."
    if np.isfinite(naive := slopes(result).loc["naive", "mean"]):
        text += f" Regressing on a score gives {naive:.3g}."
    return f"{text} {direction}"


def notes(model: IdealPoint, design: Design) -> list[str]:
    unanimous = f"Left out {len(design.unanimous)} items on which all rows agree: {listing(design.unanimous, 5)}."
    return [unanimous, *design.notes] if design.unanimous else design.notes


def separating(result: Result[IdealPoint, Design]) -> list[str]:
    """The predictors that all but determine a binary or ordinal outcome, so that only the prior bounds their effect."""
    names = ["the trait", *result.design.predictors.terms]
    draws = np.hstack([result.draws["slope_raw"], result.draws["coef_raw"]])
    data, outcome = result.data, result.data[result.model.outcome]
    steep = [name for name, x in zip(names, draws.T) if abs(x.mean()) > STEP and x.std() > 1]
    for name in result.model.covariates:
        if data[name].nunique() == 2 or isinstance(data[name].dtype, pd.CategoricalDtype):
            groups = outcome.groupby(data[name], observed=True)
            if ((groups.nunique() == 1) & (groups.count() >= 10)).any():
                steep.append(name)
    return list(dict.fromkeys(steep))


def slopes(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    """The joint model's slope, and the naive one from regressing on each row's standardised mean answer."""
    design = result.design
    assert design.outcome
    slope, error = naive_slope(design, design.outcome, result.data, result.model.row_weights(result.data))
    if design.outcome.is_graded and separating(result):
        slope = error = np.nan
    naive = {"mean": slope, "sd": error, "lower": slope - Z * error, "upper": slope + Z * error}
    return pd.DataFrame([describe(result.values("slope")), naive], pd.Index(["joint", "naive"], name="estimator"))


def items(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    """Each item's discrimination, with its 95% interval, and its intercept."""
    design = result.design
    discrimination = describe(result.values("discrimination"))
    columns = {
        "answers": (design.answers.encode(result.data) >= 0).sum(axis=0),
        "categories": [" < ".join(item.labels) for item in design.items],
        "discrimination": discrimination.pop("mean"),
        **discrimination,
        "item_intercept": result.values("item_intercept").mean(axis=0),
    }
    return pd.DataFrame(columns, pd.Index(design.names, name="item"))
