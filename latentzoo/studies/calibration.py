"""Simulation-based calibration: do fits to data from the priors rank the truth uniformly?"""

from __future__ import annotations

import os
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from latentzoo.core.model import Model
from latentzoo.core.records import cell_labels, labelled, points, stack, thin
from latentzoo.diagnostics.groups import as_data
from latentzoo.diagnostics.predictive import replicated
from latentzoo.errors import InputError, listing
from latentzoo.inference.engine import Settings, run
from latentzoo.numerics.intervals import TAILS
from latentzoo.numerics.mixing import LEAST_ESS
from latentzoo.studies.runner import run_study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 0.01
RANKED = 100


@dataclass(frozen=True, repr=False)
class Calibration:
    """What `calibrate` found: the `ranks`, and how many replicates `failed` or were `unconverged`."""

    ranks: pd.DataFrame
    """One row a replicate: the share of draws below the truth, for each quantity and the log-likelihood."""
    by_coverage: bool
    """A quasi-posterior promises only that its intervals cover."""
    failed: int
    unconverged: int

    def table(self) -> pd.DataFrame:
        """For each quantity, the 95% intervals' coverage, and a p-value that allows for all the tests made."""
        covered, count = ((self.ranks > TAILS[0]) & (self.ranks < TAILS[1])).sum(), len(self.ranks)
        if self.by_coverage:
            p_values = stats.binom.cdf(covered, count, TAILS[1] - TAILS[0])
        else:
            # Folding the ranks turns a wrong spread into a shift, which the test sees better.
            tests = [
                stats.kstest(x.to_numpy(), "uniform", axis=0).pvalue for x in (self.ranks, abs(2 * self.ranks - 1))
            ]
            p_values = 2 * np.minimum(*tests)
        table = pd.DataFrame({"coverage": covered / count, "p_value": np.minimum(p_values * len(covered), 1)})
        return table.rename_axis("quantity")

    @property
    def ok(self) -> bool:
        """Whether no replicate failed, and no test rejects at a familywise 1%."""
        return not self.failed and bool(self.table()["p_value"].min() >= LEVEL)

    def plot(self) -> Figure:
        """The ranks' distribution less the uniform, for the log-likelihood and the least uniform quantities."""
        from latentzoo.results.figures import draw

        return draw(_ecdf, self)

    def __repr__(self) -> str:
        table, how = self.table().sort_values("p_value"), "coverage" if self.by_coverage else "ranks"
        off = table.index[table["p_value"] < LEVEL]
        verdict = (
            "Calibrated"
            if self.ok
            else f"NOT calibrated in {listing(off)}"
            if len(off)
            else "NOT shown to be calibrated"
        )
        return (
            f"{verdict}, judged by the {how} of {len(table)} quantities in {len(self.ranks)} replicates "
            "at a familywise "
            f"{LEVEL:.0%}. {self.failed} more replicates failed; {self.unconverged} did not converge and are included."
        )


def calibrate(
    model: Model,
    data: Any,
    *,
    replicates: int = 200,
    seed: int = 0,
    executor: Executor | None = None,
    folder: str | os.PathLike | None = None,
) -> Calibration:
    """Draw parameters from the priors and a table like `data` from them, fit it, and rank the truth.

    Args:
        model: The model to calibrate, with its priors.
        data: Gives the design, the predictors and the missing cells of every table.
        replicates: How many tables to draw and fit.
        seed: Fixes the random numbers.
        executor: Runs the replicates, as in `run_study`.
        folder: Keeps finished replicates, as in `run_study`.

    Returns:
        The ranks of the true values among the draws. They are uniform if the posterior is right.

    Raises:
        InputError: If every replicate fails.
    """
    model, table = model.read(data)
    design = model.design(table.used, np.random.default_rng(seed))
    study = run_study(
        partial(_replicate, model, design, table.used),
        replicates,
        seed=seed,
        executor=executor,
        folder=folder,
    )
    if study.failed == replicates:
        raise InputError(f"Every replicate failed: {study.table['error'].iloc[0]}")
    done = study.table[study.table["error"].isna()]
    ranks = pd.DataFrame(list(done["ranks"])).dropna(axis=1)
    return Calibration(ranks, model.quasi, study.failed, int(done["converged"].eq(False).sum()))


def _replicate(model: Model, design: Any, data: pd.DataFrame, seed: int) -> dict[str, Any]:
    rng, source = np.random.default_rng(seed), model.predictive(design, data)
    truth = model.prior_point(design, data, rng)
    data = as_data(data, source, replicated(source, truth, rng))
    settings = Settings(int(rng.integers(2**31)), chains=2, cores=1, progress=False, effort=RANKED / LEAST_ESS)
    found = run(model, data, settings, design, revise=not model.revises_prior)
    design, sample = found.result.design, thin(found.result.draws, RANKED)
    true = labelled(model.quantities(design, data, stack([model.match(found.result, truth)])), chains=1)

    def rank(draws: np.ndarray, value: float) -> float:
        if np.ptp(draws) <= 1e-9 * abs(value):
            return np.nan
        return (np.sum(draws < value) + rng.random()) / (len(draws) + 1)

    ranks = {}
    if not model.quasi:
        # Returning the prior would rank every parameter uniformly, but not the likelihood.
        rows = model.predictive(design, data).log_likelihood
        ranks["log-likelihood"] = rank(np.array([rows(point).sum() for point in points(sample)]), rows(truth).sum())
    for name, variable in true.filter_by_attrs(in_summary=1).items():
        draws = thin({"x": found.result.values(str(name))}, RANKED)["x"].reshape(RANKED, -1)
        ranks |= dict(zip(cell_labels(variable), map(rank, draws.T, variable.to_numpy().ravel())))
    return {"ranks": ranks, "converged": found.converged}


def _ecdf(calibration: Calibration, figure: Figure) -> None:
    from latentzoo.core import drawing

    ranks, x = calibration.ranks, np.linspace(0, 1, 101)
    names = list(dict.fromkeys([ranks.columns[0], *calibration.table().sort_values("p_value").index]))[:6]
    low, high = (stats.binom.ppf(tail, len(ranks), x[1:-1]) / len(ranks) - x[1:-1] for tail in TAILS)
    for name, axes in zip(names, drawing.panels(figure, len(names), columns=3, height=2.0)):
        axes.fill_between(x[1:-1], low, high, color="0.88", label="95% at each point")
        axes.step(x, np.mean(ranks[name].to_numpy()[:, None] <= x, axis=0) - x)
        axes.set(title=drawing.short(name, 34), xlabel="rank of the truth", ylabel="ECDF less uniform")
