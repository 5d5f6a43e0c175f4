"""Marks that several models' figures use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def short(name: str, most: int = 28) -> str:
    return name if len(name) <= most else f"{name[: most - 11]}…{name[-10:]}"


def intervals(axes: Axes, rows: Any, summary: Any, color: str = "C0", label: str | None = None) -> None:
    """Points with horizontal intervals. `summary` has mean, lower and upper."""
    axes.hlines(rows, summary["lower"], summary["upper"], color=color, linewidth=1.6)
    axes.plot(np.asarray(summary["mean"]), rows, "o", color=color, markersize=4.5, label=label)


def label_rows(axes: Axes, names: Sequence[str]) -> None:
    """Names from the top down, and a line at zero."""
    axes.set_yticks(range(len(names)), [short(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.axvline(0, color="0.6", linewidth=0.8, zorder=0)


def band(axes: Axes, x: Any, summary: Any, color: str = "C0", dashed: bool = False) -> Any:
    """A curve in its interval. Returns the line, for a legend."""
    axes.fill_between(x, summary["lower"], summary["upper"], color=color, alpha=0.2, linewidth=0)
    return axes.plot(x, summary["mean"], "--" if dashed else "-", color=color, linewidth=1.3)[0]
