"""IdealPoint's figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr

from latentzoo.core import drawing
from latentzoo.core.records import Result, thin
from latentzoo.models.ideal_point import latents, rough, tables
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.generative import departure_labels
from latentzoo.numerics.intervals import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from latentzoo.models.ideal_point import IdealPoint

LABELLED = 10
MOST_ROWS = 40
TRAIT = np.linspace(-3, 3, 61)


def slope(result: Result[IdealPoint, Design], figure: Figure) -> None:
    """The slope with its 95% interval, beside the naive one, which error in the score distorts."""
    outcome, table = result.design.outcome, tables.slopes(result).reset_index().dropna()
    assert outcome
    figure.set_size_inches(7.5, 1.4 + 0.3 * len(table))
    axes, names = figure.subplots(), table["estimator"].map({"joint": "joint model", "naive": "regression on a score"})
    for row, estimator in enumerate(table["estimator"]):
        drawing.intervals(axes, [row], table.iloc[[row]], color="C0" if estimator == "joint" else "C1")
    drawing.label_rows(axes, list(table["trait"] + ": " + names if "trait" in table else names))
    axes.set_xlabel(f"difference in {'the probit of ' if outcome.is_graded else ''}{outcome.name} per sd of the trait")


def trait_effects(result: Result[IdealPoint, Design], figure: Figure) -> None:
    """Differences in the trait with 95% intervals: between two levels, or for one sd of a number."""
    design = result.design
    labels, draws = tables.trait_effect_draws(result)
    numbers = dict(zip(design.predictors.terms, design.predictors.standard_steps(result.data)))
    draws = draws * np.array([numbers.get(label, 1.0) for label in labels])[:, None]
    shown = np.sort(np.argsort(-abs(draws.mean(axis=0) / draws.std(axis=0)).max(axis=1))[:MOST_ROWS])
    series = {name: describe(draws[:, shown, k]) for k, name in enumerate(design.traits)}
    names = [
        labels[a] if numbers.get(labels[a], 1) == 1 else f"{labels[a]}, per {numbers[labels[a]]:.3g}" for a in shown
    ]
    drawing.forest(figure, names, series, "difference in the trait, in its sds")


def dif(result: Result[IdealPoint, Design], figure: Figure) -> None:
    """How far each item's probit is shifted in a group, at the same trait. Items near zero anchor the comparison."""
    draws, labels = result.values("dif_intercept"), departure_labels(result.design)
    size = abs(draws.mean(axis=0))
    shown, groups = np.sort(np.argsort(-size.max(axis=0))[:MOST_ROWS]), np.sort(np.argsort(-size.max(axis=1))[:7])
    series = {labels[g]: describe(draws[:, g, shown]) for g in groups}
    title = f"shift of the probit, {labels[0]}" if len(labels) == 1 else "shift of the probit"
    drawing.forest(figure, [result.design.names[j] for j in shown], series, title)


def loadings(result: Result[IdealPoint, Design], figure: Figure) -> None:
    """Each item's standardised loading on each trait."""
    table = pd.DataFrame(tables.mean_loadings(result).T, result.design.traits, result.design.names)
    figure.set_size_inches(7.5, 1.6 + 0.25 * len(table))
    drawing.heat_map(figure.subplots(), table, "loading", 1.0)


def trait(result: Result[IdealPoint, Design], figure: Figure) -> None:
    """The rows' scores, and how precisely each is known."""
    scores, traits = tables.some_scores(result), result.design.traits
    figure.set_size_inches(7.5, 3.0)
    left, right = figure.subplots(1, 2)
    for name in traits:
        left.hist(scores[name], bins=30, density=True, histtype="bar" if len(traits) == 1 else "step", label=name)
        right.plot(scores[name], scores[f"{name}_sd"], ".", markersize=4 / len(traits) ** 0.5, alpha=0.5)
    left.set(xlabel="trait (posterior mean)", ylabel="density")
    right.set(xlabel="trait (posterior mean)", ylabel="posterior sd", ylim=(0, None))
    drawing.legend(figure, left.patches if len(traits) > 1 else [], traits)


def items(result: Result[IdealPoint, Design], figure: Figure) -> None:
    """Each item's expected answer along its main trait, from its lowest category (0) to its highest (1)."""
    design = result.design
    named = np.argsort(-abs(tables.mean_loadings(result)).max(axis=1), kind="stable")[:LABELLED]
    axes, rest = figure.subplots(), []
    lines: dict[str, object] = {}
    for j, (item, propensity) in enumerate(latents.item_propensities(design, thin(result.draws, 100), TRAIT)):
        curves = ndtr(propensity).mean(axis=1)
        if j in named:
            lines[item.name] = drawing.band(axes, TRAIT, describe(curves), f"C{len(lines)}", dashed=len(lines) > 6)
        else:
            rest.append(curves.mean(axis=0))
    if rest:
        axes.plot(TRAIT, np.transpose(rest), color="0.8", linewidth=0.6, zorder=0)
    drawing.legend(figure, list(lines.values()), list(lines), f"the {LABELLED} steepest" if rest else None)
    axes.set(xlabel="trait", ylabel="expected answer")


def information(result: Result[IdealPoint, Design], figure: Figure) -> None:
    """What all items tell about each trait along its range, with any others at zero. Where it is 4, the standard error
    is 0.5.
    """
    design, mean = result.design, {name: x.mean(axis=0) for name, x in result.draws.items()}
    discrimination, axes = tables.structures(result).discrimination.mean(axis=0), figure.subplots()
    cuts = [
        own - level
        for (_, own), level in zip(
            design.answers.with_cuts(design.answers.cuts(mean["cutpoint_gap"])), mean["item_intercept"]
        )
    ]
    figure.set_size_inches(7.5, 2.8)
    for column in discrimination.T:
        each = np.array([rough.information(own, a, TRAIT) for own, a in zip(cuts, column)])
        axes.plot(TRAIT, each.sum(axis=0))
    drawing.legend(figure, axes.lines if len(design.traits) > 1 else [], design.traits)
    if len(design.traits) == 1:
        axes.plot(TRAIT, each[:200].T, color="0.75", linewidth=0.6, zorder=0)
    axes.set(xlabel="trait", ylabel="information", ylim=(0, None))
