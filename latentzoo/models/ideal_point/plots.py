"""IdealPoint's figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from latentzoo.core import drawing
from latentzoo.core.records import Result, thin
from latentzoo.models.ideal_point import latents, results
from latentzoo.models.ideal_point.design import Design
from latentzoo.numerics.intervals import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from latentzoo.models.ideal_point import IdealPoint

LABELLED = 10


def slope(result: Result[IdealPoint, Design], figure: Figure) -> None:
    """The slope with its 95% interval, beside the naive one, which error in the score shrinks."""
    outcome, table = result.design.outcome, results.slopes(result)
    assert outcome
    table = table.dropna()
    figure.set_size_inches(7.5, 2.0)
    axes = figure.subplots()
    for row, color in enumerate(("C0", "C1")[: len(table)]):
        drawing.intervals(axes, [row], table.iloc[[row]], color=color)
    drawing.label_rows(axes, ["joint model", "regression on a score"][: len(table)])
    axes.set_xlabel(f"change in {'the probit of ' if outcome.is_graded else ''}{outcome.name} per sd of the trait")


def trait(result: Result[IdealPoint, Design], figure: Figure) -> None:
    """The rows' scores, and how precisely each is known."""
    step = -(-len(result.data) // 3000)
    scores = latents.scores(result.model, result, result.data.iloc[::step] if step > 1 else None)
    figure.set_size_inches(7.5, 3.0)
    left, right = figure.subplots(1, 2)
    left.hist(scores["trait"], bins=30, density=True)
    left.set(xlabel="trait (posterior mean)", ylabel="density")
    right.plot(scores["trait"], scores["trait_sd"], ".", markersize=4, alpha=0.5)
    right.set(xlabel="trait (posterior mean)", ylabel="posterior sd", ylim=(0, None))


def items(result: Result[IdealPoint, Design], figure: Figure) -> None:
    """Each item's expected answer along the trait, from its lowest category (0) to its highest (1)."""
    design, x = result.design, np.linspace(-3, 3, 61)
    named = np.argsort(-abs(result.values("discrimination").mean(axis=0)), kind="stable")[:LABELLED]
    axes = figure.subplots()
    lines: list[tuple[object, str]] = []
    rest = []
    for j, (item, propensity) in enumerate(latents.item_propensities(design, thin(result.draws, 100), x)):
        curves = ndtr(propensity).mean(axis=1)
        if j in named:
            lines.append((drawing.band(axes, x, describe(curves), f"C{len(lines)}", dashed=len(lines) > 6), item.name))
        else:
            rest.append(curves.mean(axis=0))
    if rest:
        axes.plot(x, np.transpose(rest), color="0.8", linewidth=0.6, zorder=0)
    title = f"the {LABELLED} steepest" if rest else None
    figure.legend(*zip(*((line, drawing.short(name)) for line, name in lines)), loc="outside right upper", title=title)
    axes.set(xlabel="trait", ylabel="expected answer")
