"""IdealPoint's tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Result, once, points, thin
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.generative import Structure, departure_labels, structure
from latentzoo.models.ideal_point.naive import STEP, naive_slopes
from latentzoo.numerics.intervals import Z, describe, labelled_table
from latentzoo.numerics.pairwise import pairwise_correlation

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint

SOME_ROWS = 3000
SOME_ITEMS = 150


def _by_trait(result: Result[IdealPoint, Design], table: pd.DataFrame, *index: str) -> pd.DataFrame:
    """One trait goes without saying."""
    table = table.set_index(list(index))
    return table.droplevel("trait") if len(result.design.traits) == 1 else table


@once
def structures(result: Result[IdealPoint, Design]) -> Structure:
    return structure(result.design, result.draws)


@once
def some_scores(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    step = -(-len(result.data) // SOME_ROWS)
    return result.model.scores(result, result.data.iloc[::step] if step > 1 and not result.design.explicit else None)


def separating(result: Result[IdealPoint, Design]) -> list[str]:
    """The predictors that all but determine a binary or ordinal outcome, so that only the prior bounds their effect."""
    traits = result.design.traits
    names = [*(["the trait"] if len(traits) == 1 else traits), *result.design.predictors.terms]
    draws = np.hstack([structures(result).slope[:, 0], result.draws["coef_raw"]])
    data, outcome = result.data, result.data[result.model.outcome]
    steep = [name for name, x in zip(names, draws.T) if abs(x.mean()) > STEP and x.std() > 1]
    for name in (name for name in result.model.predictors if name in data):
        if data[name].nunique() == 2 or isinstance(data[name].dtype, pd.CategoricalDtype):
            groups = outcome.groupby(data[name], observed=True)
            if ((groups.nunique() == 1) & (groups.count() >= 10)).any():
                steep.append(name)
    return list(dict.fromkeys(steep))


def slopes(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    """The joint model's slope, and the naive one from regressing on each row's standardised mean answer."""
    design = result.design
    assert design.outcome
    slope, error = naive_slopes(design, design.outcome, result.data, result.model.row_weights(result.data))
    if design.outcome.is_graded and separating(result):
        slope = error = slope * np.nan
    naive = pd.DataFrame(
        {"trait": design.traits, "mean": slope, "sd": error, "lower": slope - Z * error, "upper": slope + Z * error}
    )
    joint = labelled_table(result.values("slope"), trait=design.traits)
    table = pd.concat([joint.assign(estimator="joint"), naive.assign(estimator="naive")]).sort_index(kind="stable")
    return _by_trait(result, table, "trait", "estimator")


def trait_effect_draws(result: Result[IdealPoint, Design]) -> tuple[list[str], np.ndarray]:
    """Labels, and draws of shape (draws, labels, traits)."""
    labels, weights = result.design.predictors.comparisons(result.data, result.model.predictors)
    return labels, weights @ (structures(result).trait_coef / result.design.predictors.scale).mT


def trait_effects(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    """Differences in the trait, in its sds, for one unit of a number and between any two levels, given the other
    covariates.
    """
    labels, draws = trait_effect_draws(result)
    return _by_trait(result, labelled_table(draws, covariate=labels, trait=result.design.traits), "covariate", "trait")


def groups(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    """Each group's mean and sd of the trait, whose mean is 0 and sd 1 over all rows."""
    design = result.design
    mean, sd = (
        labelled_table(result.values(name), group=design.groups, trait=design.traits)
        for name in ("group_mean", "group_sd")
    )
    table = mean[["group", "trait"]].assign(rows=mean["group"].map(result.data[design.group].value_counts()))
    for name, part in {"mean": mean, "sd": sd}.items():
        table[[name, f"{name}_lower", f"{name}_upper"]] = part[["mean", "lower", "upper"]]
    return _by_trait(result, table, "group", "trait")


def dif(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    """How each item differs between groups at the same trait: the shift of its probit, and the ratio of its
    discriminations.
    """
    coords = {"group": departure_labels(result.design), "item": result.design.names}
    shift = labelled_table(result.values("dif_intercept"), **coords)
    ratio = labelled_table(np.exp(result.values("dif_discrimination")), **coords)
    table = shift[["group", "item"]].copy()
    for name, part in {"shift": shift, "ratio": ratio}.items():
        table[[name, f"{name}_lower", f"{name}_upper"]] = part[["mean", "lower", "upper"]]
    table["differs"] = (shift["lower"] * shift["upper"] > 0) | (ratio["lower"] > 1) | (ratio["upper"] < 1)
    return table.set_index(["group", "item"])


def items(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    """Each item's discrimination with its 95% interval, its intercept, and its standardised loading."""
    design = result.design
    j, k = np.nonzero(design.pattern | result.model.is_exploratory)
    discrimination = describe(structures(result).discrimination[:, j, k])
    columns = {
        "item": np.array(design.names)[j],
        "trait": np.array(design.traits)[k],
        "answers": result.data[design.names].count().to_numpy()[j],
        "categories": [" < ".join(design.items[own].labels) for own in j],
        "discrimination": discrimination.pop("mean"),
        **discrimination,
        "item_intercept": result.draws["item_intercept"].mean(axis=0)[j],
        "loading": mean_loadings(result)[j, k],
    }
    return _by_trait(result, pd.DataFrame(columns), "item", "trait")


@once
def mean_loadings(result: Result[IdealPoint, Design]) -> np.ndarray:
    return structure(result.design, thin(result.draws, 400)).loadings(result.design).mean(axis=0)


def reliability(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    """The share of each trait's variance that the scores recover, and their typical posterior sd."""
    scores, traits = some_scores(result), result.design.traits
    known, error = (
        scores[traits].var().to_numpy(),
        np.mean(scores[[f"{name}_sd" for name in traits]].to_numpy() ** 2, axis=0),
    )
    return pd.DataFrame(
        {"reliability": known / (known + error), "score_sd": np.sqrt(error)}, pd.Index(traits, name="trait")
    )


def dimensions(result: Result[IdealPoint, Design]) -> pd.DataFrame:
    """How many traits? The items' eigenvalues, beside the most that shuffled answers give (parallel analysis) and that
    this model gives.
    """
    design, rng = result.design, result.rng()
    data = result.data.iloc[:: 1 if design.explicit else -(-len(result.data) // SOME_ROWS)]
    shown, source = (
        np.arange(len(design.items))[:: -(-len(design.items) // SOME_ITEMS)],
        result.model.predictive(design, data),
    )
    observed = source.observed[:, shown]

    def eigenvalues(cells: np.ndarray) -> np.ndarray:
        return np.linalg.eigvalsh(pairwise_correlation(np.where(np.isnan(observed), np.nan, cells)))[::-1][:10]

    found, filled = eigenvalues(observed), pd.DataFrame(observed).ffill().bfill().to_numpy()
    chance = np.max([eigenvalues(rng.permuted(filled, axis=0)) for _ in range(19)], axis=0)
    model = np.max(
        [eigenvalues(source.replicate(point, rng)[:, shown]) for point in points(thin(result.draws, 19))], axis=0
    )
    columns = {
        "eigenvalue": found,
        "shuffled": chance,
        "model": model,
        "above_chance": np.minimum.accumulate(found > chance),
    }
    return pd.DataFrame(columns, pd.Index(np.arange(len(found)) + 1, name="traits"))
