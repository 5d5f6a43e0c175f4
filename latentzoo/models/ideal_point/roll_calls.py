"""What a fit to few voters and many votes reports of them: ranks, the median, paths, a map and cut points."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core import drawing
from latentzoo.core.records import Result, once, thin
from latentzoo.models.ideal_point import voters as sampled
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.tables import structures
from latentzoo.numerics.intervals import TAILS, describe, interval_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from latentzoo.models.ideal_point import IdealPoint

type Fitted = Result[IdealPoint, Design]
MOST_IN_PANEL = 112
MOST_LABELLED = 4 * MOST_IN_PANEL
MOST_PATHS = 14
MOST_COLORS = 7


def names(result: Fitted) -> pd.Series:
    model, data = result.model, result.data
    numbers = pd.Series([f"row {number + 1}" for number in data.index], name="voter")
    return data[model.id].astype(object).fillna(numbers) if model.id in data else numbers


@once
def correct(result: Fitted) -> np.ndarray:
    """Shape (rows, items): whether the vote is the one at the posterior means, or NaN."""
    design, mean = result.design, {name: x.mean(axis=0) for name, x in result.draws.items()}
    index = sampled.traits(design, result.draws).mean(axis=0) @ structures(result).discrimination.mean(axis=0).T
    cuts, codes = (
        design.answers.with_cuts(design.answers.cuts(mean["cutpoint_gap"])),
        design.answers.encode(result.data),
    )
    likeliest = [np.searchsorted(own, column) for (_, own), column in zip(cuts, (index + mean["item_intercept"]).T)]
    return np.where(np.isnan(codes), np.nan, np.transpose(likeliest) == codes)


@once
def voters(result: Fitted) -> pd.DataFrame:
    """Each voter's position; on the first trait, the rank from low to high and the chance of being the median; and the
    share of votes that the fit classifies correctly. Ranks count among the voters of one period.
    """
    model, data, draws = result.model, result.data, sampled.traits(result.design, thin(result.draws, 2000))
    votes = np.sum(~np.isnan(correct(result)), axis=1)
    ranks, median = np.full((2, *draws.shape[:2]), np.nan)
    period = pd.factorize(data[model.time])[0] if model.time else np.zeros(len(data))
    for rows in (np.flatnonzero((period == own) & (votes > 0)) for own in np.unique(period[votes > 0])):
        ranks[:, rows] = np.argsort(np.argsort(draws[:, rows, 0], axis=1), axis=1) + 1
        median[:, rows] = np.maximum(1 - abs(ranks[:, rows] - (len(rows) + 1) / 2), 0)
    bounds = np.quantile(ranks, [0.5, *TAILS], axis=0, method="nearest")
    table = interval_columns(result.design.traits, **describe(draws)).assign(
        **{name: pd.array(x, "Int64") for name, x in zip(("rank", "rank_lower", "rank_upper"), bounds)},
        chance_of_median=median.mean(axis=0),
        votes=votes,
        correct=np.nansum(correct(result), axis=1) / np.where(votes, votes, np.nan),
    )
    keys = pd.concat([names(result), *(data[name] for name in (model.time, model.color_by) if name)], axis=1)
    order = np.lexsort([draws[..., 0].mean(axis=0), *([data[model.time]] if model.time else [])])
    return table.set_axis(pd.MultiIndex.from_frame(keys) if keys.shape[1] > 1 else pd.Index(keys.iloc[:, 0])).iloc[
        order
    ]


def answer(result: Fitted) -> str:
    model, table = result.model, voters(result)
    latest = table[table.index.get_level_values(1) == result.data[model.time].max()] if model.time else table
    who, place = latest.index.get_level_values(0), latest["chance_of_median"].fillna(0).to_numpy().argmax()
    scales = "one scale" if len(result.design.traits) == 1 else f"{len(result.design.traits)} scales"
    return (
        f"{len(result.design.items):,} items place {names(result).nunique():,} voters on {scales}, from {who[0]} to "
        f"{who[-1]}{' in the last period' * bool(model.time)}, and classify {np.nanmean(correct(result)):.0%} of the "
        f"votes correctly. The likeliest median is {who[place]} ({latest['chance_of_median'].iloc[place]:.0%})."
    )


def _colors(result: Fitted, figure: Figure) -> Any:
    """Each row's, with a legend. Rare levels share grey."""
    from matplotlib.lines import Line2D

    if not (name := result.model.color_by):
        return np.full(len(result.data), "C0")
    labels = result.data[name].astype(object)
    common = list(labels.value_counts().index[: MOST_COLORS - 1])
    common[:2] = sorted(common[:2])
    colors = {label: f"C{k}" for k, label in enumerate(common)} | ({} if labels.isin(common).all() else {"other": "C6"})
    marks = [Line2D([], [], marker="o", linestyle="", color=color) for color in colors.values()]
    drawing.legend(figure, marks, list(map(str, colors)), name)
    return labels.map(colors).fillna("C6").to_numpy(str)


def ranked(result: Fitted, figure: Figure) -> None:
    """The voters in order, with 95% intervals. With `time`, those of the last period."""
    model, data = result.model, result.data
    summary, colors = describe(sampled.traits(result.design, result.draws)[..., 0]), _colors(result, figure)
    rows = np.flatnonzero(data[model.time] == data[model.time].max()) if model.time else np.arange(len(data))
    rows, is_labelled = rows[np.argsort(summary["mean"][rows])], len(rows) <= MOST_LABELLED
    parts = np.array_split(rows, -(-len(rows) // MOST_IN_PANEL) if is_labelled else 1)
    size = 9 if len(rows) <= 40 else 6
    figure.set_size_inches(
        7.5 + 1.5 * (len(parts) > 2),
        0.9 + size / 60 * min(len(parts[0]), MOST_IN_PANEL * is_labelled or 40) + 0.5 * (len(rows) < 12),
    )
    for own, axes in zip(parts, figure.subplots(1, len(parts), squeeze=False)[0]):
        axes.hlines(range(len(own)), summary["lower"][own], summary["upper"][own], colors[own], linewidth=size / 6)
        axes.scatter(summary["mean"][own], range(len(own)), size**2 / 4, colors[own], zorder=3)
        axes.set_yticks(range(len(own) * is_labelled), names(result)[own[: len(own) * is_labelled]], fontsize=size)
        axes.set(xlabel=result.design.traits[0], ylim=(len(own) - 0.3, -0.7))


def paths(result: Fitted, figure: Figure) -> None:
    """Each voter's position over time. Of few voters, each has a name and a 95% band."""
    table = pd.DataFrame(describe(sampled.traits(result.design, result.draws)[..., 0]))
    table = table.assign(time=result.data[result.model.time], color=_colors(result, figure)).sort_values("time")
    each, axes = table.groupby(names(result), sort=False), figure.subplots()
    figure.set_size_inches(7.5, 4.6)
    ends = {}
    for k, (name, own) in enumerate(each):
        color = own["color"].iloc[-1] if result.model.color_by or len(each) > MOST_PATHS else f"C{k}"
        if len(each) > MOST_PATHS:
            axes.plot(own["time"], own["mean"], ".-", color=color, linewidth=0.6, markersize=2, alpha=0.7)
        else:
            drawing.band(axes, own["time"].to_numpy(), own, color)
            ends[str(name)] = own["time"].iloc[-1], own["mean"].iloc[-1], color
    _name_ends(axes, ends)
    axes.set(xlabel=result.model.time, ylabel="trait")


def _name_ends(axes: Axes, ends: dict[str, tuple]) -> None:
    """Each name is lifted until it clears the one below it."""
    room, heights = np.ptp(axes.get_ylim()) / 28, dict[object, float]()
    for name, (time, height, color) in sorted(ends.items(), key=lambda pair: pair[1][1]):
        heights[time] = max(height, heights.get(time, -np.inf) + room)
        axes.annotate(f" {name}", (time, heights[time]), color=color, va="center", annotation_clip=False)


def two_traits(result: Fitted, figure: Figure) -> None:
    """The voters on the first two traits, with 95% intervals. Those furthest out are named."""
    summary, colors = describe(sampled.traits(result.design, result.draws)[..., :2]), _colors(result, figure)
    (x, y), lower, upper, axes = summary["mean"].T, summary["lower"], summary["upper"], figure.subplots()
    figure.set_size_inches(7.5, 5.5)
    axes.hlines(y, lower[:, 0], upper[:, 0], colors, linewidth=0.6, alpha=0.35)
    axes.vlines(x, lower[:, 1], upper[:, 1], colors, linewidth=0.6, alpha=0.35)
    axes.scatter(x, y, 14, colors, zorder=3)
    for row in np.argsort(-np.hypot(x, y))[:MOST_PATHS]:
        axes.annotate(names(result)[row], (x[row], y[row]), (3, 3), textcoords="offset points", fontsize=7)
    axes.set(xlabel=result.design.traits[0], ylabel=result.design.traits[1])


def cut_points(result: Fitted, figure: Figure) -> None:
    """Where on the first trait each item divides the voters, and how sharply. Ticks mark the voters."""
    discrimination = structures(result).discrimination[..., 0]
    cuts = np.median(-result.draws["item_intercept"] / discrimination, axis=0)
    positions, axes = sampled.traits(result.design, result.draws)[..., 0].mean(axis=0), figure.subplots()
    low, high = positions.min() - 0.5, positions.max() + 0.5
    axes.scatter(cuts.clip(low, high), abs(discrimination.mean(axis=0)), 9, "0.35", alpha=0.5, linewidths=0)
    axes.scatter(positions, 0 * positions, 60, _colors(result, figure), marker="|", linewidths=0.8, clip_on=False)
    axes.set(xlabel="cut point (those beyond the voters lie at the edges)", ylabel="size of the discrimination")
