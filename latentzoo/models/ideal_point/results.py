"""What IdealPoint reports: quantities, the answer, tables and checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.errors import listing
from latentzoo.intervals import Z, describe, phrase
from latentzoo.models.ideal_point.collapsed import GRID_TOLERANCE, grid_errors
from latentzoo.models.ideal_point.design import Design, Graded, row_weights
from latentzoo.models.ideal_point.generative import centering, trait_regression
from latentzoo.models.ideal_point.naive import naive_slope
from latentzoo.models.records import Draws, Finding, Quantity, Result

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
        if outcome.graded:
            found["outcome_cutpoint"] = _cutpoints([outcome.graded], draws["outcome_gap"], "outcome_cut")
        else:
            found["sigma"] = Quantity(outcome.scale * draws["sigma_raw"][:, 0])
    found |= {
        "trait_coef": Quantity(
            trait_regression(draws["trait_coef_raw"], design.correlation)[0] / predictors.scale, terms
        ),
        "discrimination": Quantity(draws["discrimination_raw"], items),
        "item_intercept": Quantity(draws["item_intercept"], items),
        "cutpoint": _cutpoints(design.items, draws["cutpoint_gap"], "cut"),
    }
    if design.explicit:
        found["trait"] = Quantity(draws["trait"], {"row": range(len(data))}, in_summary=False)
    return found


def _cutpoints(columns: list[Graded], gaps: np.ndarray, dimension: str) -> Quantity:
    ordinal = [column for column in columns if len(column.values) > 2]
    labels = [f"{column.name} > {label}" for column in ordinal for label in column.labels[:-1]]
    return Quantity(gaps @ centering(ordinal).T if ordinal else gaps, {dimension: labels})


def _marginal_effect(model: IdealPoint, design: Design, data: pd.DataFrame, draws: Draws) -> np.ndarray:
    """The population mean of dP(outcome)/d(trait). The trait's noise integrates out in closed form."""
    covariates, distinct = np.unique(design.predictors.matrix(data), axis=0, return_inverse=True)
    share = np.bincount(distinct, row_weights(model, data)) / len(data)
    pull, noise = trait_regression(draws["trait_coef_raw"], design.correlation)
    slope = draws["slope_raw"]
    widening = np.sqrt(1 + (slope * noise[:, None]) ** 2)
    level, coef = draws["intercept_raw"] / widening, (draws["coef_raw"] + slope * pull) / widening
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
    what = f"the probit of {outcome.name}" if outcome.graded else outcome.name
    text = f"One standard deviation of the trait changes {what} by {phrase(result.values('slope'))}{given}."
    if outcome.graded and outcome.family == "binary":
        effect = phrase(100 * result.values("marginal_effect"))
        text += (
            f" The chance of {outcome.name} = {outcome.graded.labels[1]} moves by {effect} percentage points "
            "on average."
        )
    return f"{text} Regressing on a score gives {slopes(result).loc['naive', 'mean']:.3g}. {direction}"


def notes(model: IdealPoint, design: Design) -> list[str]:
    unanimous = f"Left out {len(design.unanimous)} items on which all rows agree: {listing(design.unanimous, 5)}."
    return [unanimous, *design.notes] if design.unanimous else design.notes


def slopes(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    """The joint model's slope, and the naive one from regressing on each row's standardised mean answer."""
    design = result.design
    assert design.outcome
    slope, error = naive_slope(design, design.outcome, result.data, row_weights(result.model, result.data))
    naive = {"mean": slope, "sd": error, "lower": slope - Z * error, "upper": slope + Z * error}
    return pd.DataFrame([describe(result.values("slope")), naive], pd.Index(["joint", "naive"], name="estimator"))


def items(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    """Each item's discrimination, with its 95% interval, and its intercept."""
    design = result.design
    discrimination = describe(result.values("discrimination"))
    columns = {
        "answers": (design.responses(result.data) >= 0).sum(axis=0),
        "categories": [" < ".join(item.labels) for item in design.items],
        "discrimination": discrimination.pop("mean"),
        **discrimination,
        "item_intercept": result.values("item_intercept").mean(axis=0),
    }
    return pd.DataFrame(columns, pd.Index(design.names, name="item"))


def checks(model: IdealPoint, result: Result[IdealPoint, Design]) -> list[Finding]:
    findings = [_direction(result), _signal(result)]
    if not result.design.explicit:
        error = max(grid_errors(model, result.design, result.data, result.draws))
        advice = (
            "" if error < 1.5 * GRID_TOLERANCE else " Some item or the outcome all but fixes the trait; leave it out."
        )
        message = (
            f"A finer or wider grid than these {result.design.grid.nodes} nodes changes the log-likelihood by "
            f"{error:.1g}."
        )
        findings.append(Finding("grid", not advice, message + advice))
    if result.design.outcome and result.design.outcome.graded:
        findings.append(_separation(result))
    if model.quasi:
        count = result.data[model.cluster].nunique() if model.cluster else len(result.data)
        advice = "" if count >= 20 else " With so few, they are rough."
        unit = "clusters" if model.cluster else "weighted rows"
        findings.append(
            Finding("survey design", not advice, f"Intervals use the sandwich over {count:,} {unit}.{advice}")
        )
    return findings


def _direction(result: Result[IdealPoint, Design]) -> Finding:
    name, anchor = (
        result.design.names[result.design.anchor],
        result.values("discrimination")[:, result.design.anchor],
    )
    # Folding a normal that is centred at zero gives a mean of 1.3 sds.
    if anchor.mean() > 2 * anchor.std():
        return Finding("direction", True, f"The anchor {name!r} sets the trait's direction clearly.")
    message = f"The anchor {name!r} barely discriminates, so all signs are in doubt. Choose another `anchor`."
    return Finding("direction", False, message)


def _signal(result: Result[IdealPoint, Design]) -> Finding:
    table = items(result)
    weak = table.index[table["discrimination"].abs() < Z * table["sd"]]
    clear = len(table) - len(weak)
    aside = f" These may not: {listing(weak, 5)}." if len(weak) else ""
    message = f"{clear} of {len(table)} items clearly measure the trait.{aside}"
    if clear >= 2:
        return Finding("items", True, message)
    return Finding("items", False, f"{message} The results rest on the priors: add items or rows.")


def _separation(result: Result[IdealPoint, Design]) -> Finding:
    """A probit this steep in one sd of a predictor is a step, whose height only the prior bounds."""
    names = ["the trait", *result.design.predictors.terms]
    draws = np.hstack([result.draws["slope_raw"], result.draws["coef_raw"]])
    data, outcome = result.data, result.data[result.model.outcome]
    steep = [name for name, x in zip(names, draws.T) if abs(x.mean()) > 4 and x.std() > 1]
    for name in result.model.covariates:
        if data[name].nunique() == 2 or isinstance(data[name].dtype, pd.CategoricalDtype):
            groups = outcome.groupby(data[name], observed=True)
            if ((groups.nunique() == 1) & (groups.count() >= 10)).any():
                steep.append(name)
    if not steep:
        return Finding("separation", True, "No predictor separates the outcome's values.")
    message = (
        f"{listing(dict.fromkeys(steep))} all but perfectly predicts the outcome. The data give the sign of that "
        "coefficient, and the prior gives its size."
    )
    return Finding("separation", False, message)
