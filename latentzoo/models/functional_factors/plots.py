"""FunctionalFactors' figures."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from latentzoo.core import drawing
from latentzoo.core.records import Result, thin
from latentzoo.models.functional_factors import results
from latentzoo.models.functional_factors.design import Design
from latentzoo.models.functional_factors.links import evaluate
from latentzoo.numerics.intervals import describe

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from latentzoo.models.functional_factors import FunctionalFactors

MOST_SUBJECTS = 4
MOST_PANELS = 20
MOST_CHANNELS = 12


def channels(result: Result[FunctionalFactors, Design], figure: Figure) -> None:
    """Each channel's readings, and a 95% band for a new one: along the series, through its gaps, and beyond its end."""
    model, rows = result.model, result.data
    if model.subject:
        rows = rows[rows[model.subject] == rows[model.subject].value_counts().idxmax()]
    rows, names = rows.sort_values(model.time), result.design.channels.names[:MOST_CHANNELS]
    shown = rows
    if not model.covariates:
        later = model.future_rows(replace(result, data=rows), int(np.clip(len(rows) // 10, 3, 200)))
        shown = pd.concat([rows, later.astype(rows.dtypes[later.columns])])
    predicted, values = model.predict(result, shown.reset_index(drop=True)), result.design.channels.matrix(rows)
    for j, axes in enumerate(drawing.panels(figure, len(names), columns=1 + (len(names) > 4), height=1.45)):
        band = {key: predicted[names[j] + end] for key, end in (("mean", ""), ("lower", "_lower"), ("upper", "_upper"))}
        drawing.band(axes, shown[model.time].to_numpy(), band)
        axes.plot(rows[model.time], result.design.channels.restore(values)[:, j], ".", color="0.25", markersize=1.5)
        axes.axvline(rows[model.time].iloc[-1], color="0.6", linewidth=0.8, linestyle=":")
        axes.set_title(drawing.short(names[j], 48), loc="left")
        _format_times(axes, rows[model.time])


def _format_times(axes: Axes, times: pd.Series) -> None:
    if times.dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))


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
    _format_times(panels[-1], rows[model.time])
    if model.subject:
        figure.legend(list(lines.values()), list(lines), title=model.subject, loc="outside right upper")


def links(result: Result[FunctionalFactors, Design], figure: Figure) -> None:
    """The readings, and the link with its 95% band. For a surface, the readings against its values along the path."""
    design, mean = result.design, {name: x.mean(axis=0) for name, x in thin(result.draws, 200).items()}
    series = design.series(result.model, result.data)
    values = design.channels.restore(series.values - series.covariates @ mean["coef_raw"])
    fitted = design.channels.restore(evaluate(design, mean, mean["paths"]))
    panels = iter(drawing.panels(figure, min(len(design.q), MOST_PANELS), columns=4, height=1.55))
    for group in design.groups:
        is_curve, seen = group.basis.inputs == 1, group.inputs(mean["paths"], mean["index_raw"])[0]
        grid, summary = results.link_grid(result, group, 41 if is_curve else 2)
        label = "index" if group.mixture else drawing.short(design.factors[group.factors[0]], 18)
        for (c, j), axes in zip(enumerate(group.channels), panels):
            axes.plot(seen if is_curve else fitted[:, j], values[:, j], ".", color="0.7", markersize=2, zorder=0)
            if is_curve:
                drawing.band(
                    axes, group.inputs(grid, mean["index_raw"])[0], {name: x[:, c] for name, x in summary.items()}
                )
            else:
                axes.axline((fitted[0, j],) * 2, slope=1, linewidth=1)
            axes.set(ylabel=drawing.short(design.channels.names[j], 16), xlabel=label if is_curve else "its surface")


def surfaces(result: Result[FunctionalFactors, Design], figure: Figure) -> None:
    """Links of several factors over their first two (left), and the width of the 95% band (right), where the path
    went.
    """
    design, paths = result.design, thin(result.draws, 200)["paths"].mean(axis=0)
    groups = [group for group in design.groups if group.basis.inputs > 1]
    count = min(sum(len(group.channels) for group in groups), 4)
    figure.set_size_inches(7.5, 2.4 * count)
    panels = iter(figure.subplots(count, 2, squeeze=False))
    for group in groups:
        steps = (31, 11)[group.basis.inputs - 2]
        grid, summary = results.link_grid(result, group, steps)
        middle = slice(steps ** (group.basis.inputs - 2) // 2, None, steps ** (group.basis.inputs - 2))
        x, y = grid[middle][:, group.factors[:2]].T.reshape(2, steps, steps)
        unseen = KDTree(paths[:, group.factors[:2]]).query(np.stack([x, y], axis=-1))[0] > 0.5
        for (c, j), pair in zip(enumerate(group.channels), panels):
            name = drawing.short(design.channels.names[j], 18)
            shown = {name: summary["mean"], "width of band": summary["upper"] - summary["lower"]}
            for axes, (label, height), colors in zip(pair, shown.items(), ("viridis", "Oranges")):
                surface = np.ma.masked_array(height[middle, c].reshape(x.shape), unseen)
                figure.colorbar(axes.contourf(x, y, surface, 10, cmap=colors), label=label)
                axes.plot(*paths[:, group.factors[:2]].T, ".", color="black", markersize=1.5)
                axes.set(**dict(zip(("xlabel", "ylabel"), np.array(design.factors)[group.factors])))
