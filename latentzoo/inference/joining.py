"""One run from those of a model's independent parts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from latentzoo.core.model import Model
from latentzoo.core.records import Result, Run, labelled
from latentzoo.inference.convergence import Convergence
from latentzoo.numerics.mixing import chain_diagnostics

SUMMED = ("lp", "energy", "n_steps")


def joined(
    model: Model, design: Any, runs: Sequence[Run], draws: int, seed: int, effort: float, spread: Callable
) -> Run:
    """With so many draws a chain. A part that needed fewer repeats some, as if it had not been updated in that turn."""
    results, statistics, data, chains = [], [], runs[0].result.data, runs[0].result.posterior.sizes["chain"]
    for run in runs:
        own = run.result.posterior.sizes["draw"]
        chosen = np.arange(draws) * own // draws
        places = np.ravel(own * np.arange(chains)[:, None] + chosen)
        results.append(replace(run.result, draws={name: x[places] for name, x in run.result.draws.items()}))
        statistics.append(run.statistics.isel(draw=chosen, missing_dims="ignore"))
    design, values = model.joined(design, results)
    result = Result(model, design, data, values, labelled(model.quantities(design, data, values), chains), seed)
    worst = [min(each, key=lambda finding: finding.ok) for each in zip(*(run.findings for run in runs))]
    if runs[0].method == "laplace":
        return replace(runs[0], result=result, findings=tuple(worst))

    names = [name for name in statistics[0] if all(name in own for own in statistics)]
    each = xr.concat([own[names].assign_coords(draw=range(draws)) for own in statistics], "part")
    merged = each.mean("part").assign(
        {name: each[name].sum("part") for name in SUMMED} | {"diverging": each["diverging"].any("part")}
    )
    divergences = sum(int(run.statistics["diverging"].sum()) for run in runs)
    convergence = Convergence(chain_diagnostics(result.posterior, spread), divergences, effort)
    return Run(result, "nuts", merged, convergence.diagnostics, (convergence.finding(), *worst[1:]))
