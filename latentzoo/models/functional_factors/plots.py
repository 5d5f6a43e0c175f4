"""FunctionalFactors' figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from latentzoo.core import drawing
from latentzoo.core.records import Result, thin
from latentzoo.models.functional_factors import results
from latentzoo.models.functional_factors.design import Design
from latentzoo.numerics.intervals import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from latentzoo.models.functional_factors import FunctionalFactors

MOST_SUBJECTS = 4
MOST_PANELS = 20


def factors(result: Result[FunctionalFactors, Design], figure: Figure) -> None:
    """Each factor over time with its 95% band, for up to four subjects."""
    model, design = result.model, result.design
    series, summary = design.series(model, result.data), describe(thin(result.draws, 1000)["paths"])
    rows = result.data.iloc[series.order]
    figure.set_size_inches(7.5, 0.8 + 1.5 * len(design.factors))
    panels = figure.subplots(len(design.factors), sharex=True, squeeze=False)[:, 0]
    lines = {}
    for k, axes in enumerate(panels):
        for subject in range(min(series.subject.max() + 1, MOST_SUBJECTS)):
            own = series.subject == subject
            line = drawing.band(
                axes, rows[model.time][own], {name: x[own, k] for name, x in summary.items()}, f"C{subject}"
            )
            lines[drawing.short(str(rows[model.subject][own].iloc[0])) if model.subject else ""] = line
        axes.set_ylabel(drawing.short(design.factors[k], 18))
    panels[-1].set_xlabel(model.time)
    if rows[model.time].dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(panels[-1].xaxis.get_major_locator()))
    if model.subject:
        figure.legend(list(lines.values()), list(lines), title=model.subject, loc="outside right upper")


def links(result: Result[FunctionalFactors, Design], figure: Figure) -> None:
    """The readings and the link with its 95% band. A surface is cut along its first factor, with
    the others at their middle.
    """
    design, paths = result.design, thin(result.draws, 200)["paths"].mean(axis=0)
    values = design.channels.restore(design.series(result.model, result.data).values)
    panels = iter(drawing.panels(figure, min(len(design.q), MOST_PANELS), columns=4, height=1.55))
    for group in design.groups:
        steps = (41, 15, 7)[group.basis.inputs - 1]
        grid, summary = results.link_grid(result, group, steps)
        middle = slice(steps ** (group.basis.inputs - 1) // 2, None, steps ** (group.basis.inputs - 1))
        x, seen = (group.inputs(at, result.draws["index_raw"].mean(axis=0))[0] for at in (grid[middle], paths))
        for (c, j), axes in zip(enumerate(group.channels), panels):
            axes.plot(seen, values[:, j], ".", color="0.7", markersize=2, zorder=0)
            drawing.band(axes, x, {name: column[middle, c] for name, column in summary.items()})
            axes.set(
                ylabel=drawing.short(design.channels.names[j], 16),
                xlabel="index" if group.mixture else drawing.short(design.factors[group.factors[0]], 18),
            )


def surfaces(result: Result[FunctionalFactors, Design], figure: Figure) -> None:
    """Links of several factors over their first two (left), the width of the 95% band (right), and
    where the path went.
    """
    design, paths = result.design, thin(result.draws, 200)["paths"].mean(axis=0)
    groups = [group for group in design.groups if group.basis.inputs > 1]
    count = min(sum(len(group.channels) for group in groups), 4)
    figure.set_size_inches(7.5, 2.4 * count)
    panels = iter(figure.subplots(count, 2, squeeze=False))
    for group in groups:
        steps = (15, 9)[group.basis.inputs - 2]
        grid, summary = results.link_grid(result, group, steps)
        middle = slice(steps ** (group.basis.inputs - 2) // 2, None, steps ** (group.basis.inputs - 2))
        x, y = grid[middle][:, group.factors[:2]].T.reshape(2, steps, steps)
        for (c, j), pair in zip(enumerate(group.channels), panels):
            name = drawing.short(design.channels.names[j], 18)
            shown = {name: summary["mean"], "width of band": summary["upper"] - summary["lower"]}
            for axes, (label, height), colors in zip(pair, shown.items(), ("viridis", "Oranges")):
                figure.colorbar(axes.contourf(x, y, height[middle, c].reshape(x.shape), 10, cmap=colors), label=label)
                axes.plot(*paths[:, group.factors[:2]].T, ".", color="black", markersize=1.5)
                axes.set(**dict(zip(("xlabel", "ylabel"), np.array(design.factors)[group.factors])))
