"""What IdealPoint reports: quantities, and the answer."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, Quantity, Result
from latentzoo.errors import listing
from latentzoo.identification import signs
from latentzoo.models.ideal_point import roll_calls, tables, voters
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.generative import Structure, departure_labels, reported_departures, structure
from latentzoo.models.ideal_point.rough import normal_density
from latentzoo.numerics.intervals import moments_table, phrase, scores_table
from latentzoo.numerics.pairwise import above_diagonal, binned_rows, pair_labels

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint

NAMED = 3


def quantities(model: IdealPoint, design: Design, data: pd.DataFrame, draws: Draws) -> dict[str, Quantity]:
    predictors, outcome, s = design.predictors, design.outcome, structure(design, draws)
    items, terms = {"item": design.names}, {"covariate": predictors.terms}

    def by_trait(values: np.ndarray, coords: dict[str, Any]) -> Quantity:
        if len(design.traits) == 1:
            return Quantity(values[..., 0], coords)
        return Quantity(values, coords | {"trait_name": design.traits}, sparse=True)

    found = {"step": Quantity(draws["step"][:, 0])} if model.time else {}
    if outcome:
        slope = outcome.scale * s.slope[:, 0]
        coef = outcome.scale * draws["coef_raw"] / predictors.scale
        intercept = outcome.center + outcome.scale * draws["intercept_raw"][:, 0] - coef @ predictors.center
        intercept += slope[:, 0] * draws.get("population_mean", 0)
        found["slope"] = by_trait((slope.T * draws.get("population_sd", 1)).T, {})
        if outcome.family == "binary":
            found["marginal_effect"] = by_trait(_marginal_effects(model, design, data, draws, s), {})
        moderators = {"moderator": [predictors.terms[k] for k in design.moderators]}
        found["moderation"] = by_trait(
            outcome.scale * s.moderation / predictors.scale[design.moderators, None], moderators
        )
        found |= {"coef": Quantity(coef, terms), "intercept": Quantity(intercept)}
        if outcome.is_graded:
            found["outcome_cutpoint"] = Quantity(*design.outcomes.labelled_cuts(draws["outcome_gap"], "outcome_cut"))
        else:
            found["sigma"] = Quantity(outcome.scale * draws["sigma_raw"][:, 0])
    found["trait_coef"] = by_trait((s.trait_coef / predictors.scale).mT, terms)
    if design.group:
        mean, sd = _groups(model, design, data, s)
        found |= {
            "group_mean": by_trait(mean, {"group": design.groups}),
            "group_sd": by_trait(sd, {"group": design.groups}),
        }
    if len(design.traits) > 1 and not design.explicit:
        correlation = np.where(np.eye(len(design.traits)), 1.0, s.covariance(design))
        found["trait_correlation"] = Quantity(correlation, {"trait_name": design.traits, "other_trait": design.traits})
    shift, log_factor = reported_departures(design, draws)
    departing = {"departure": departure_labels(design)} | items
    found |= {
        "discrimination": by_trait(s.discrimination, items),
        "item_intercept": Quantity(draws["item_intercept"], items),
        "cutpoint": Quantity(*design.answers.labelled_cuts(draws["cutpoint_gap"], "cut")),
        "residual_correlation": Quantity(*design.together.correlations(draws["together_raw"])),
        "dif_intercept": Quantity(shift, departing),
        "dif_discrimination": Quantity(log_factor, departing),
    }
    if design.explicit:
        rows = by_trait(voters.traits(design, draws), {"row": range(len(data))})
        found["trait"] = replace(rows, in_summary=False)
    return found


def _groups(model: IdealPoint, design: Design, data: pd.DataFrame, s: Structure) -> tuple[np.ndarray, np.ndarray]:
    """The traits' means and sds in each group, with its own covariates: (draws, groups, traits)."""
    matrix, weights, group = design.predictors.matrix(data), model.row_weights(data), design.regressors(data).group
    means, variances = [], []
    for g in range(len(design.groups)):
        rows, own = matrix[group == g], weights[group == g]
        covariance = np.atleast_2d(np.cov(rows.T, aweights=own, bias=True))
        means.append(s.trait_coef @ np.average(rows, axis=0, weights=own))
        variances.append(
            np.sum(s.trait_coef @ covariance * s.trait_coef, axis=2) + np.sum(s.trait_root[:, g] ** 2, axis=2)
        )
    return np.stack(means, axis=1), np.sqrt(np.stack(variances, axis=1))


def _marginal_effects(model: IdealPoint, design: Design, data: pd.DataFrame, draws: Draws, s: Structure) -> np.ndarray:
    """The population mean of dP(outcome)/d(trait). The traits' noise integrates out in closed form."""
    matrix, group = design.predictors.matrix(data), design.regressors(data).group
    index = matrix @ np.mean(draws["coef_raw"] + (s.slope @ s.trait_coef)[:, 0], axis=0)
    effects = np.zeros(s.slope[:, 0].shape)
    for (*row, own), share in zip(
        *binned_rows(np.column_stack([matrix, group]), model.row_weights(data), index, group)
    ):
        x = np.array(row)
        slope = s.slope[:, 0] + x[design.moderators] @ s.moderation
        mean = draws["intercept_raw"][:, 0] + draws["coef_raw"] @ x + np.sum(slope * (s.trait_coef @ x), axis=1)
        sd = np.sqrt(1 + np.sum(np.einsum("dk,dkm->dm", slope, s.trait_root[:, round(own)]) ** 2, axis=1))
        effects += slope * (share * normal_density(mean / sd) / sd)[:, None]
    return effects


def answer(model: IdealPoint, result: Result[IdealPoint, Design]) -> str:
    design = result.design
    finding = _slopes(result) if design.outcome else _trait_effects(result) if model.predictors else _scales(result)
    ends = [
        f"{'trait' if name == 'trait' else name} means {item.name} nearer {item.labels[-1 * rises]} than "
        f"{item.labels[rises - 1]}"
        for name, item, rises in (
            (name, design.items[j], int(tables.mean_loadings(result)[j, k] >= 0))
            for k, (name, j) in enumerate(zip(design.traits, design.anchors))
        )
    ]
    return f"{finding} A higher {'; a higher '.join(ends)}."


def _clearest(draws: np.ndarray) -> list[tuple[int, ...]]:
    """The cells that lie furthest from zero, in their sds, in their own order."""
    clarity = abs(draws.mean(axis=0)) / draws.std(axis=0)
    return [np.unravel_index(cell, clarity.shape) for cell in np.sort(np.argsort(-clarity, axis=None)[:NAMED])]


def _slopes(result: Result[IdealPoint, Design]) -> str:
    design, outcome, slopes = result.design, result.design.outcome, result.values("slope")
    assert outcome
    given = [*(["the other traits"] if len(design.traits) > 1 else []), *result.model.predictors]
    what = f"the probit of {outcome.name}" if outcome.is_graded else outcome.name
    tail = f", given {', '.join(given)}." if given else "."
    if len(design.traits) > 1:
        each = "; ".join(f"{phrase(slopes[:, k])} for {design.traits[k]}" for (k,) in _clearest(slopes))
        text = f"One standard deviation of a trait is associated with a difference in {what} of {each}{tail}"
    else:
        text = (
            f"One standard deviation of the trait is associated with a difference in {what} of {phrase(slopes)}{tail}"
        )
        if outcome.family == "binary":
            effect = phrase(100 * result.values("marginal_effect"))
            text += (
                f" The chance of {outcome.name} = {outcome.labels[1]} differs by {effect} percentage points on average."
            )
        if np.isfinite(naive := tables.slopes(result).loc["naive", "mean"]):
            text += f" Regressing on a score gives {naive:.3g}."
    if design.moderators:
        moderation = result.values("moderation").reshape(len(slopes), len(design.moderators), -1)
        each = "; ".join(
            f"{phrase(moderation[:, m, k])} with {design.predictors.terms[design.moderators[m]]}{_of(design, k)}"
            for m, k in _clearest(moderation)
        )
        text += f" That is an average: the slope changes by {each}."
    return text


def _of(design: Design, k: int) -> str:
    return f" in {design.traits[k]}" * (len(design.traits) > 1)


def _trait_effects(result: Result[IdealPoint, Design]) -> str:
    labels, draws = tables.trait_effect_draws(result)
    each = "; ".join(
        f"{labels[a]} is associated with a difference{_of(result.design, k)} of {phrase(draws[:, a, k])}"
        for a, k in _clearest(draws)
    )
    given = ", given the other covariates" * (len(result.model.predictors) > 1)
    text = f"In standard deviations of the trait{given}: {each}."
    if result.design.group and len(differing := (table := tables.dif(result)).index[table["differs"]].unique("item")):
        text += f" That allows for items that work differently by {result.design.group}: {listing(differing, 5)}."
    return text


def _scales(result: Result[IdealPoint, Design]) -> str:
    design = result.design
    if design.of_voters:
        return roll_calls.answer(result)
    text = f"{len(design.items):,} items place {len(result.data):,} rows on"
    if len(design.traits) == 1:
        return f"{text} one scale."
    correlations = above_diagonal(result.values("trait_correlation"))
    closest = abs(correlations.mean(axis=0)).argmax()
    return (
        f"{text} {len(design.traits)} scales. The strongest correlation, {pair_labels(design.traits)[closest]}, "
        f"is {phrase(correlations[:, closest])}."
    )


def notes(model: IdealPoint, design: Design) -> list[str]:
    unanimous = f"Left out {len(design.unanimous)} items on which all rows agree: {listing(design.unanimous, 5)}."
    return [unanimous, *design.notes] if design.unanimous else design.notes


def headline(model: IdealPoint, result: Result[IdealPoint, Design], like: Result[IdealPoint, Design]) -> pd.DataFrame:
    """The slopes, or else the covariates' effects, or else the scores. Another anchor may have turned a trait round."""
    design = result.design
    if not (model.outcome or model.predictors):
        return scores_table(tables.some_scores(result), tables.some_scores(like), design.traits)
    loadings = (pd.DataFrame(tables.mean_loadings(x), x.design.names, x.design.traits) for x in (result, like))
    sign = signs(next(loadings).mul(next(loadings)).sum().reindex(design.traits).to_numpy())
    predictors, s = design.predictors, tables.structures(result)
    if design.outcome:
        cells = [f"the effect of {trait} on {model.outcome}" for trait in design.traits]
        return moments_table(s.slope * sign * design.outcome.scale, cells)
    # A remedy may make a column of two numbers categorical.
    terms = [x if predictors.sources.count(x) == 1 else term for x, term in zip(predictors.sources, predictors.terms)]
    cells = [f"the effect of {term} on {trait}" for term in terms for trait in design.traits]
    return moments_table(s.trait_coef.mT * sign, cells)
