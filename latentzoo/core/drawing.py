"""Marks that several models' figures use."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.text import Text


def short(name: str, most: int = 28) -> str:
    """Wrapped, and never cut."""
    return textwrap.fill(name, most)


def intervals(axes: Axes, rows: Any, summary: Any, color: str = "C0", label: str | None = None) -> None:
    """Points with horizontal intervals. `summary` has mean, lower and upper."""
    axes.hlines(rows, summary["lower"], summary["upper"], color=color, linewidth=1.6)
    axes.plot(np.asarray(summary["mean"]), rows, "o", color=color, markersize=4.5, label=label)


def label_rows(axes: Axes, names: Sequence[str], most: int = 48) -> None:
    """Names from the top down, and a line at zero."""
    axes.set_yticks(range(len(names)), [short(name, most) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.axvline(0, color="0.6", linewidth=0.8, zorder=0)


def row_height(names: Sequence[str], least: float) -> float:
    """In inches, with room for the longest of `label_rows`."""
    return max(least, 0.22 + 0.15 * max(short(name, 48).count("\n") for name in names))


def forest(figure: Figure, names: Sequence[str], series: Mapping[str, Any], title: str) -> None:
    """A row for each name, with an interval from each summary in `series`."""
    figure.set_size_inches(7.5, 1.2 + len(names) * row_height(names, 0.1 + 0.1 * len(series)))
    axes = figure.subplots()
    for k, summary in enumerate(series.values()):
        intervals(axes, np.arange(len(names)) + 0.7 * (k + 0.5) / len(series) - 0.35, summary, f"C{k}")
    legend(figure, axes.lines if len(series) > 1 else [], list(series))
    label_rows(axes, names)
    axes.set_xlabel(title)


def legend(figure: Figure, marks: Any, names: Sequence[str], title: str | None = None) -> None:
    """Beside the axes, if there are any marks."""
    if len(marks):
        figure.legend(list(marks), [short(name) for name in names], loc="outside right upper", title=title)


def band(axes: Axes, x: Any, summary: Any, color: str = "C0", dashed: bool = False) -> Any:
    """A curve in its interval. Returns the line, for a legend."""
    axes.fill_between(x, summary["lower"], summary["upper"], color=color, alpha=0.2, linewidth=0)
    return axes.plot(x, summary["mean"], "--" if dashed else "-", color=color, linewidth=1.3)[0]


def node(
    axes: Axes, position: tuple[float, float], name: str, latent: bool = False, align: str = "center", width: int = 22
) -> Text:
    """A variable in a path diagram: square if observed, round if latent."""
    style = {"boxstyle": "round,pad=0.5,rounding_size=1" if latent else "square,pad=0.25", "linewidth": 0.8}
    box = style | {"facecolor": "#dcecf7" if latent else "white", "edgecolor": "0.25"}
    return axes.text(*position, short(name, width), ha=align, va="center", bbox=box, zorder=3)


def arrow(
    axes: Axes, source: Text, to: Text, label: str = "", along: float = 0.5, bend: float = 0.0, **style: Any
) -> None:
    start, end = np.array(source.get_position()), np.array(to.get_position())
    ends = {
        "patchA": source.get_bbox_patch(),
        "patchB": to.get_bbox_patch(),
        "connectionstyle": f"arc3,rad={bend}",
    }
    # Arrows are drawn after the boxes, whose outlines they must know to stop at them.
    axes.annotate(
        "",
        tuple(end),
        tuple(start),
        arrowprops={"arrowstyle": "-|>", "color": "0.35", **ends, **style},
        zorder=4,
    )
    if label:
        x, y = start + along * (end - start) + bend / 2 * np.array([1, -1]) * (end - start)[::-1]
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
        axes.text(x, y, label, ha="center", va="center", fontsize=8, bbox=box, zorder=5)


def heat_map(axes: Axes, table: pd.DataFrame, label: str, least: float) -> None:
    """Signed values, on a scale that reaches at least `least` so that small ones look small."""
    reach = max(least, np.nanmax(abs(table.to_numpy())))
    image = axes.imshow(table, cmap="RdBu_r", vmin=-reach, vmax=reach)
    rows, columns = (range(0, size, 1 + size // 41) for size in table.shape)
    axes.set_xticks(columns, [short(str(table.columns[j]), 18) for j in columns], rotation=90, fontsize=8)
    axes.set_yticks(rows, [short(str(table.index[i]), 18) for i in rows], fontsize=8)
    axes.figure.colorbar(image, ax=axes, label=label, shrink=0.8)


def panels(figure: Figure, count: int, columns: int, height: float) -> list[Axes]:
    """`count` axes in rows, on a figure that grows to hold them."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure.set_size_inches(7.5, 0.3 + height * rows)
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
