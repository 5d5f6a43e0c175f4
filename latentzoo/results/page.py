"""The self-contained HTML report."""

from __future__ import annotations

import base64
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

from latentzoo import __version__
from latentzoo.core.fields import changes, toml_line
from latentzoo.diagnostics import predictive
from latentzoo.diagnostics.comparison import prior_sensitivity
from latentzoo.output import write_text
from latentzoo.results.figures import png

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from latentzoo.results.fitting import Fit

MOST_ROWS = 300
_HEADERS = {"lower": "lower 95%", "upper": "upper 95%"}


@dataclass(frozen=True)
class Picture:
    caption: str
    data: str

    @classmethod
    def of(cls, caption: str, figure: Figure) -> Picture:
        return cls(caption, base64.b64encode(png(figure)).decode())


@dataclass(frozen=True)
class Listing:
    title: str
    caption: str
    headers: list[str]
    rows: list[list[tuple[str, bool]]]
    """Each cell's text, and whether it is a number."""
    hidden: int

    @classmethod
    def of(cls, title: str, caption: str, table: pd.DataFrame) -> Listing:
        shown = with_labels(table).head(MOST_ROWS)
        rows = [[(cell_text(x), isinstance(x, Real)) for x in row] for row in shown.itertuples(index=False)]
        return cls(title, caption, [_HEADERS.get(name, name) for name in shown], rows, len(table) - len(shown))


def with_labels(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its index as columns, unless that merely counts rows."""
    return table if isinstance(table.index, pd.RangeIndex) else table.reset_index(allow_duplicates=True)


def cell_text(value: Any) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    if 1e-4 <= abs(value) < 0.01:
        return f"{value:.2g}"
    if value and not 1e-3 <= abs(value) < 1e9:
        return f"{value:.2e}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{3 if abs(value) < 100 else 1}f}"


def caption(function: Callable) -> str:
    return (inspect.getdoc(function) or "").split("\n\n")[0].replace("\n", " ")


def write_report(fit: Fit, path: str | os.PathLike) -> None:
    sizes = fit.result.posterior.sizes
    summary = fit.summary().drop(columns="interval")
    tables = [Listing.of(name, caption(fit.model.tables()[name]), fit.table(name)) for name in fit.tables]
    tables = [table for table in tables if table.rows]
    tables.append(Listing.of("prior sensitivity", caption(prior_sensitivity), prior_sensitivity(fit.result)))
    plots = fit.model.plots() | {"predictive": predictive.plot}
    write_page(
        path,
        title=type(fit.model).__name__,
        answer=fit.answer(),
        converged=fit.converged,
        approximate=fit.method == "laplace",
        checks=fit.check(),
        lines=lambda remedy: "\n".join(toml_line(*pair) for pair in changes(fit.model, remedy).items()),
        pictures=[Picture.of(caption(plots[name]), fit.plot(name)) for name in fit.plots],
        tables=[*tables, Listing.of("summary", "Every reported quantity, in the data's units.", summary)],
        description=str(fit.model),
        method=f"{sizes['chain']} x {sizes['draw']:,} draws, seed {fit.seed}",
    )


def write_page(path: str | os.PathLike, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("latentzoo.results", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    write_text(environment.get_template("report.html").render(version=__version__, **content), path)
