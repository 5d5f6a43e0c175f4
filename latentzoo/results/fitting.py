"""`fit`, `load`, and the `Fit` that they return."""

from __future__ import annotations

import os
import secrets
import warnings
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
import xarray as xr

from latentzoo.core.model import Model
from latentzoo.core.records import Run, cell_labels
from latentzoo.data.columns import Table
from latentzoo.diagnostics import comparison, groups, predictive
from latentzoo.diagnostics.checks import Checks, check
from latentzoo.errors import ConvergenceWarning, InputError, listing, unknown
from latentzoo.numerics.intervals import describe
from latentzoo.results import storage

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_STEPS = 10_000


def fit(
    model: Model,
    data: Any,
    *,
    seed: int | None = None,
    draws: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    progress: bool | None = None,
    method: Literal["nuts", "laplace"] = "nuts",
) -> Fit:
    """Fit a model to a data frame or a file.

    Args:
        model: One of the models, such as `IdealPoint(...)`.
        data: A data frame, or the path of a file.
        seed: Fixes every random stage. Without one, the seed that was drawn is `fit.seed`.
        draws: Draws a chain. By default 500 or 1,000 at first, and up to 8,000 if the chains need more to converge.
        chains: How many independent chains to run.
        cores: By default all of them. The result does not depend on it.
        progress: By default, progress shows on a terminal and in a notebook.
        method: "laplace" gives a Gaussian around the mode, for a quick look.

    Returns:
        The posterior, with its answer, checks, tables and plots.

    Raises:
        InputError: If a column is absent or ambiguous, or the data cannot identify the model.

    Warns:
        ConvergenceWarning: If the chains reach their cap without converging.
    """
    from latentzoo.inference.engine import Settings, run

    if not isinstance(model, Model):
        raise InputError(f"The first argument must be a model, such as lz.IdealPoint(...), not {type(model)}.")
    settings = Settings(secrets.randbits(31) if seed is None else seed, draws, chains, cores, progress, method)
    model, table = model.read(data)
    found = run(model, table.used, settings)
    if not found.converged:
        warnings.warn(found.findings[0].message, ConvergenceWarning, stacklevel=2)
    return Fit(found, table)


def load(path: str | os.PathLike) -> Fit:
    """Open a saved fit.

    Args:
        path: A file that `Fit.save` wrote, in this release or an earlier one.

    Returns:
        A fit that does all that a fresh one does.

    Raises:
        InputError: If the file is absent, damaged, or from a later release.
    """
    return Fit(*storage.read(path))


class Fit:
    """A model's posterior for one data set, as `fit` and `load` return it.

    Attributes:
        model: The model, with its patterns replaced by the columns that they matched.
        design: What the model learned from the data before sampling.
        seed: The seed that repeats this fit.
        converged: Whether the chains met the standard of convergence.
    """

    def __init__(self, run: Run, table: Table) -> None:
        self._run, self._table = run, table
        self.result = run.result
        self.model, self.design, self.seed = run.result.model, run.result.design, run.result.seed
        self.method, self.converged = run.method, run.converged

    def __reduce__(self) -> tuple:
        """What has been computed since, such as the checks, is computed again."""
        return Fit, (self._run, self._table)

    def __repr__(self) -> str:
        how = "Laplace approximation" if self.method == "laplace" else "HMC"
        state = "" if self.converged else ", NOT CONVERGED"
        return f"<Fit of {type(self.model).__name__} to {len(self.result.data)} rows by {how}{state}>"

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, for ArviZ."""
        return storage.inference_data(self._run)

    def with_groups(self, *names: str, draws: int | None = None) -> xr.DataTree:
        """`idata` with further groups, for ArviZ's plots and LOO.

        Args:
            *names: Any of "posterior_predictive", "log_likelihood" and "log_prior".
            draws: How many to keep of each chain. By default only large fits are thinned.

        Returns:
            The posterior, the observed data and those groups.

        Raises:
            InputError: If a name is unknown.
        """
        return groups.with_groups(self.result, names, draws)

    def sensitivity(self) -> pd.DataFrame:
        """How much the headline quantity moves if the priors, or the likelihood, count a little more.

        Returns:
            ArviZ's power-scaling summary, with a row for each headline value. Above 0.05, it matters.
        """
        return comparison.sensitivity(self.result)

    def answer(self) -> str:
        """The main finding in words, with the label that counts as high in each column whose sign it shows."""
        highest: dict[str, list[str]] = {}
        for name in self.model.signed_columns():
            if isinstance(kind := self.result.data[name].dtype, pd.CategoricalDtype):
                highest.setdefault(kind.categories[-1], []).append(name)
        directions = "; in ".join(f"{listing(names, 4)}, {label!r} counts as high" for label, names in highest.items())
        return self.model.answer(self.result) + f" In {directions}." * bool(highest)

    def summary(self, probability: float = 0.95) -> pd.DataFrame:
        """Every reported quantity in the data's units, headline first.

        Args:
            probability: What each central interval holds.

        Returns:
            By quantity: `mean`, `sd`, `lower`, `upper`, R-hat and the effective sample sizes.

        Raises:
            InputError: If `probability` is not between 0 and 1.
        """
        if not 0 < probability < 1:
            raise InputError(f"`probability` must lie between 0 and 1, not {probability!r}.")
        tails, parts = ((1 - probability) / 2, (1 + probability) / 2), []
        for name, variable in self.result.posterior.filter_by_attrs(in_summary=1).items():
            labels = cell_labels(variable)
            draws = self.result.values(str(name)).reshape(-1, len(labels))
            part = pd.DataFrame(describe(draws, tails), labels).assign(interval=f"{100 * probability:g}%")
            if name in self._run.diagnostics:
                diagnostics = self._run.diagnostics[name]
                part[list(diagnostics["diagnostic"].to_numpy())] = diagnostics.to_numpy().reshape(3, -1).T
            parts.append(part[draws.any(axis=0)] if variable.attrs.get("sparse") else part)
        summary = pd.concat(parts).rename_axis("quantity")
        for label, bounds in self.model.intervals(self.result, probability).items():
            if label in summary.index:
                summary.loc[label, ["lower", "upper"]] = bounds
        if not self.converged:
            summary["warning"] = "not converged"
        elif self.method == "laplace":
            summary["warning"] = "Laplace approximation"
        return summary

    def check(self) -> Checks:
        """Whether to trust the fit, and what to fit if not.

        Returns:
            The findings, with `.ok`, `.problems`, `.notes` and `.remedy`.
        """
        return self._checks

    @cached_property
    def _checks(self) -> Checks:
        return check(self._run, self._table, self._comparisons)

    @cached_property
    def _comparisons(self) -> list[predictive.Comparison]:
        return predictive.compare_with_replicates(self.result)

    def scores(self, data: Any = None, *, draws: int | None = None) -> pd.DataFrame:
        """Each row's latent values.

        Args:
            data: New rows, as a data frame or a path. By default the fitted ones.
            draws: Instead, this many plausible values of each, as NAME_1 and so on. Unlike scores, they are drawn given
                all of a row's cells, so an analysis that is pooled over them is not attenuated.

        Returns:
            NAME, NAME_sd, NAME_lower and NAME_upper for each latent, under the input's index.

        Raises:
            InputError: If the new rows lack a predictor, or have a label that the fit did not.
        """
        if draws is not None:
            if not (isinstance(draws, Integral) and draws >= 1):
                raise InputError(f"`draws` must be a whole number of at least 1, not {draws!r}.")
            return self._per_row(partial(self.model.draw_scores, count=draws), data)
        return self._scores.copy() if data is None else self._per_row(self.model.scores, data)

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return self._per_row(self.model.scores, None)

    def predict(self, data: Any = None) -> pd.DataFrame:
        """Every modelled column, given the other cells that are present.

        Args:
            data: New rows, as a data frame or a path. By default the fitted ones.

        Returns:
            NAME, NAME_sd, NAME_lower and NAME_upper for each column, under the input's index.

        Raises:
            InputError: If the new rows lack a predictor, or have a label that the fit did not.
        """
        return self._per_row(self.model.predict, data)

    def forecast(self, steps: int) -> pd.DataFrame:
        """`predict` at the next times of each series.

        Args:
            steps: How many times to look ahead, up to 10,000.

        Returns:
            The subject, the time, and each channel's prediction with its 95% interval.

        Raises:
            InputError: If the model has no time, or `steps` is out of range.
        """
        return self.predict(self.future_rows(steps))

    def future_rows(self, steps: int) -> pd.DataFrame:
        """The next times of each series, to pass to `scores`.

        Args:
            steps: How many times to look ahead, up to 10,000.

        Returns:
            Rows that hold only the subject and the time.

        Raises:
            InputError: If the model has no time, or `steps` is out of range.
        """
        if not (isinstance(steps, Integral) and 1 <= steps <= MOST_STEPS):
            raise InputError(f"`steps` must be a whole number from 1 to {MOST_STEPS:,}, not {steps!r}.")
        return self.model.future_rows(self.result, steps)

    def _per_row(self, compute: Any, data: Any) -> pd.DataFrame:
        model, table = self.model, self._table
        if data is not None:
            table = model.read_new(data, table.used)
        rows = table.align(compute(self.result, None if data is None else table.used), model.time_columns)
        rows.attrs["notes"] = table.notes
        return rows

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        return [name for name in self.model.tables() if name not in self.model.omitted_tables(self.design)]

    @property
    def plots(self) -> list[str]:
        """The names that `plot` takes."""
        return [*self._own_plots, *(["predictive"] if self._comparisons else [])]

    @property
    def _own_plots(self) -> dict[str, Any]:
        return {name: f for name, f in self.model.plots().items() if name not in self.model.omitted_plots(self.design)}

    def table(self, name: str) -> pd.DataFrame:
        """One of the model's tables.

        Args:
            name: One of `fit.tables`.

        Returns:
            The table, which the model's page describes.

        Raises:
            InputError: If the name is unknown.
        """
        if name not in self.tables:
            raise unknown("table", name, self.tables)
        return self.model.tables()[name](self.result)

    def plot(self, name: str | None = None) -> Figure:
        """One of the model's plots.

        Args:
            name: One of `fit.plots`, by default the first.

        Returns:
            A Matplotlib figure.

        Raises:
            InputError: If the name is unknown.
        """
        from latentzoo.results.figures import draw

        own = self._own_plots
        if name in own or (name is None and own):
            return draw(own[name or next(iter(own))], self.result)
        if (name or "predictive") not in self.plots:
            raise unknown("plot", name, self.plots)
        return draw(predictive.plot, self._comparisons)

    def save(self, path: str | os.PathLike) -> None:
        """One netCDF file with the draws, the model, the cells that were used, and every row's index and id.

        Args:
            path: Where to write it.

        Raises:
            OSError: If the file cannot be written. An earlier one then stays whole.
        """
        storage.write(self._run, self._table, path)

    def report(self, path: str | os.PathLike = "report.html") -> None:
        """A self-contained page that leads with the answer and whether to trust it.

        Args:
            path: Where to write it.

        Raises:
            OSError: If the file cannot be written. An earlier one then stays whole.
        """
        from latentzoo.results.page import write_report

        write_report(self, path)
