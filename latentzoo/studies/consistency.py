"""Posterior consistency: how errors and intervals behave as the data grow."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.errors import InputError
from latentzoo.inference.engine import Settings, run
from latentzoo.models.registry import simulate
from latentzoo.numerics.intervals import describe
from latentzoo.studies.runner import run_study


@dataclass(frozen=True, repr=False)
class Consistency:
    """What `consistency` found: a `table` by quantity and size, and how many replicates `failed`."""

    table: pd.DataFrame
    """For each quantity and size: bias, RMSE, coverage and the posterior's sd, pooled over the quantity's cells."""
    failed: int

    def rates(self) -> pd.DataFrame:
        """The power of the size at which RMSE and sd fall: -0.5 is root-n, and 0 is no convergence."""

        def slopes(rows: pd.DataFrame) -> pd.Series:
            return rows[["rmse", "sd"]].apply(lambda x: np.polyfit(np.log(rows["size"]), np.log(x + 1e-300), 1)[0])

        return self.table.groupby("quantity", sort=False).apply(slopes)

    def __repr__(self) -> str:
        return (
            f"{self.table.round(4).to_string(index=False)}\n\nRates\n{self.rates().round(2)}\n\n{self.failed} "
            "replicates failed."
        )


def consistency(
    name: str,
    sizes: Sequence[int] = (250, 1000, 4000),
    *,
    grow: str | Mapping[str, float] = "n",
    replicates: int = 20,
    seed: int = 0,
    executor: Executor | None = None,
    folder: str | os.PathLike | None = None,
    **settings: Any,
) -> Consistency:
    """Fit simulations of growing size, to see whether errors and intervals shrink as they should.

    Args:
        name: A model's name, as for `simulate`.
        sizes: The values that the growing setting takes.
        grow: That setting or, for several, each one's multiple of the size: {"n": 1, "channels": 0.1}.
        replicates: How many data sets to fit at each size.
        seed: Fixes the random numbers.
        executor: Runs the replicates, as in `run_study`.
        folder: Keeps finished replicates, as in `run_study`.
        **settings: The other settings of `simulate`.

    Returns:
        Each quantity's bias, RMSE, coverage and posterior sd at each size.

    Raises:
        InputError: With fewer than two sizes, or if every replicate fails.
    """
    if len(set(sizes)) < 2:
        raise InputError("A rate needs at least two different `sizes`.")

    def at(size: int) -> dict[str, Any]:
        if isinstance(grow, str):
            return settings | {grow: size}
        return settings | {setting: round(size * multiple) for setting, multiple in grow.items()}

    simulate(name, **at(min(sizes)))
    parts, failed = [], 0
    for size in sizes:
        task, place = partial(_replicate, name, at(size)), folder and Path(folder, str(size))
        study = run_study(task, replicates, seed=seed, executor=executor, folder=place)
        failed += study.failed
        parts += [{"size": size, **row} for rows in study.table.get("rows", pd.Series()).dropna() for row in rows]
    if not parts:
        raise InputError(f"Every replicate failed: {study.table['error'].iloc[0]}")
    table = pd.DataFrame(parts).groupby(["quantity", "size"], sort=False).mean().reset_index()
    table["rmse"] **= 0.5
    return Consistency(table.sort_values("quantity", kind="stable", ignore_index=True), failed)


def _replicate(name: str, settings: dict[str, Any], seed: int) -> dict[str, Any]:
    simulation = simulate(name, seed=seed, **settings)
    model, table = simulation.model.read(simulation.data)
    result, rows = run(model, table.used, Settings(seed + 1, chains=2, cores=1, progress=False, effort=0.25)).result, []
    for quantity, errors in model.errors(result, simulation.truth).items():
        own = describe(errors)
        covered = np.mean((own["lower"] <= 1e-12) & (own["upper"] >= -1e-12))
        rows.append(
            {
                "quantity": quantity,
                "bias": own["mean"].mean(),
                "rmse": np.mean(own["mean"] ** 2),
                "coverage": covered,
                "sd": own["sd"].mean(),
            }
        )
    return {"rows": rows}
