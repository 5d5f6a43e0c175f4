"""Replicated tables, pointwise likelihoods and log priors, as the groups that ArviZ's own functions read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from latentzoo.core.model import Model
from latentzoo.core.records import Draws, Point, Predictive, Result, labelled, points, stack
from latentzoo.data.columns import without_limits
from latentzoo.diagnostics.predictive import replicated
from latentzoo.errors import unknown

GROUPS = ("posterior_predictive", "log_likelihood", "log_prior")
# Draws are thinned until a group holds at most this many numbers, but not below 25 a chain.
MOST_VALUES = 20_000_000


def with_groups(result: Result, names: Sequence[str], draws: int | None = None) -> xr.DataTree:
    """The posterior, thinned to `draws` a chain, with the groups `names` and the observed data."""
    for name in names:
        if name not in GROUPS:
            raise unknown("group", name, GROUPS)
    predictive, (chains, length) = (
        result.model.predictive(result.design, result.data),
        (result.posterior.sizes[d] for d in ("chain", "draw")),
    )
    sizes = dict(zip(GROUPS, (predictive.observed.size, len(predictive.observed), 1)))
    size = max(map(sizes.__getitem__, names), default=1)
    kept = np.linspace(0, length - 1, min(length, draws or max(MOST_VALUES // (chains * size), 25))).astype(int)
    chosen = {name: x[(length * np.arange(chains)[:, None] + kept).ravel()] for name, x in result.draws.items()}

    def by_chain(variables: dict[str, np.ndarray], *dims: str) -> xr.Dataset:
        return xr.Dataset(
            {
                name: (("chain", "draw", *dims), x.reshape(chains, len(kept), *x.shape[1:]))
                for name, x in variables.items()
            }
        )

    groups = {"posterior": result.posterior.isel(draw=kept), "observed_data": _observed(predictive)}
    if "posterior_predictive" in names:
        groups["posterior_predictive"] = by_chain(_tables(predictive, points(chosen), result.rng()), "row")
    if "log_likelihood" in names:
        groups["log_likelihood"] = by_chain(
            {"rows": np.array([predictive.log_likelihood(p) for p in points(chosen)])}, "row"
        )
    if "log_prior" in names:
        groups["log_prior"] = by_chain(_log_priors(result, chosen))
    coords = {"chain": range(chains), "draw": range(len(kept))}
    return xr.DataTree.from_dict(
        {name: g.assign_coords(coords) if "draw" in g.dims else g for name, g in groups.items()}
    )


def prior_predictive(model: Model, data: Any, *, draws: int = 200, seed: int | None = None) -> xr.DataTree:
    """Draw parameters from the priors, and tables from those.

    Args:
        model: The model whose priors are to be checked.
        data: Gives the predictors, the scales and the missing cells.
        draws: How many tables to draw.
        seed: Fixes the random numbers.

    Returns:
        The groups `prior`, `prior_predictive` and `observed_data`, for ArviZ.

    Raises:
        InputError: If the model cannot be used with these data.
    """
    (model, table), rng = model.read(data), np.random.default_rng(seed)
    design = model.design(table.used, rng)
    predictive, sample = (
        model.predictive(design, table.used),
        [model.prior_point(design, table.used, rng) for _ in range(draws)],
    )
    tables = {name: (("chain", "draw", "row"), x[None]) for name, x in _tables(predictive, sample, rng).items()}
    return xr.DataTree.from_dict(
        {
            "prior": labelled(model.quantities(design, table.used, stack(sample)), chains=1),
            "prior_predictive": xr.Dataset(tables, {"chain": [0], "draw": range(draws)}),
            "observed_data": _observed(predictive),
        }
    )


def as_data(data: pd.DataFrame, predictive: Predictive, cells: np.ndarray) -> pd.DataFrame:
    """`data` with its modelled columns replaced, as numbers."""
    return without_limits(data).assign(**dict(zip(predictive.columns, cells.T)))


def _names(predictive: Predictive) -> list[str]:
    """A tree takes a slash for a path."""
    return [name.replace("/", "\N{DIVISION SLASH}") for name in predictive.columns]


def _observed(predictive: Predictive) -> xr.Dataset:
    return xr.Dataset({name: ("row", column) for name, column in zip(_names(predictive), predictive.observed.T)})


def _tables(predictive: Predictive, sample: list[Point], rng: np.random.Generator) -> dict[str, np.ndarray]:
    return dict(zip(_names(predictive), np.stack([replicated(predictive, point, rng).T for point in sample], axis=1)))


def _log_priors(result: Result, draws: Draws) -> dict[str, np.ndarray]:
    """The top level only. A hierarchy's lower levels are part of the model, and tempering them says nothing."""
    found = {p.name: p.top_level_log_prior(draws[p.name]) for p in result.model.parameters(result.design)}
    return {name: values for name, values in found.items() if values is not None}
