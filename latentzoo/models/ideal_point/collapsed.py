"""The form of IdealPoint that `fit` samples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.identification import orient, signs
from latentzoo.kernels.standardise import standardise_draws
from latentzoo.models.ideal_point import kernel, kernel_explicit, packing
from latentzoo.models.ideal_point.design import MOST_NODES, Design, Grid, rough_trait, row_weights, survey
from latentzoo.models.ideal_point.generative import parameters, start, trait_regression
from latentzoo.models.records import Draws, Point, Sandwich, Target, points, thin
from latentzoo.priors import Parameter

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint

# An error with this sd in the log-likelihood moves a posterior mean by at most as many posterior sds.
GRID_TOLERANCE = 0.08
ODD = ("discrimination_raw", "trait_coef_raw", "slope_raw", "trait")

type Pointwise = Callable[[Point], np.ndarray]


def target(model: IdealPoint, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    table, point = parameters(model, design), start(design, data)
    if design.explicit:
        table.append(Parameter("trait", None, {"row": range(len(data))}))
        point["trait"] = rough_trait(design.responses(data), design.loadings)
        return Target(table, kernel_explicit.likelihood, packing.for_explicit(design, data), [point], use_mode=False)

    weights = row_weights(model, data)
    packed, distinct = packing.for_grid(design, data, weights, design.grid)
    starts = [point]
    for _ in range(2):
        # A second trait in the items would show as a second mode, with other items in the lead.
        shaken = point["discrimination_raw"] * rng.lognormal(0, 1, len(design.items)).clip(max=2)
        starts.append(point | {"discrimination_raw": shaken})
    found = Target(table, kernel.likelihood, packed, starts)
    if not (sampled := survey(model, data)):
        return found
    rows = pointwise(found, distinct)
    return replace(found, sandwich=Sandwich(lambda point: np.bincount(sampled.cluster, weights * rows(point))))


def on_grid(
    model: IdealPoint, design: Design, data: pd.DataFrame, grid: Grid, with_outcome: bool = True
) -> tuple[Target, np.ndarray]:
    """The unweighted likelihood of any rows on any grid, and the distinct row that stands for each."""
    packed, distinct = packing.for_grid(design, data, np.ones(len(data)), grid, with_outcome)
    return Target(parameters(model, design), kernel.likelihood, packed, []), distinct


def pointwise(summed: Target, distinct: np.ndarray) -> Pointwise:
    """Each row's log-likelihood, with its trait summed out."""

    def evaluate(point: Point) -> np.ndarray:
        packed = summed.data._replace(pointwise=np.empty(len(summed.data.weight)))
        summed.likelihood(summed.flat(point), packed)
        return packed.pointwise[distinct]

    return evaluate


def grid_errors(model: IdealPoint, design: Design, data: pd.DataFrame, draws: Draws) -> tuple[float, float]:
    """The sd over draws of the change in log-likelihood from a finer grid, and from a wider one."""
    summed, distinct = on_grid(model, design, data, design.grid)
    packed = summed.data._replace(weight=np.bincount(distinct, row_weights(model, data)))
    reach, nodes = design.grid.reach, design.grid.nodes
    extra = 8 * (1 + nodes // 32)
    grids = design.grid, Grid(reach, 2 * nodes), Grid(reach + extra * design.grid.spacing, nodes + 2 * extra)
    sample = [summed.flat(point) for point in points(thin(draws, 16))]
    values = np.array([[summed.likelihood(at, packed._replace(nodes=g.values()))[0] for at in sample] for g in grids])
    finer, wider = np.std(values[1:] - values[0], axis=1)
    return finer, wider


def revise(model: IdealPoint, design: Design, data: pd.DataFrame, draws: Draws, margin: float) -> Design | None:
    if design.explicit or design.grid.nodes == MOST_NODES:
        return None
    finer, wider = margin * np.array(grid_errors(model, design, data, draws)) / GRID_TOLERANCE
    if max(finer, wider) <= 1:
        return None
    shrink = 1.15 if finer < 30 else 1.6
    reach = design.grid.reach * (1.25 if wider > 1 else 1)
    return replace(design, grid=Grid.spaced(reach, design.grid.spacing / (shrink if finer > 1 else 1)))


def complete(model: IdealPoint, design: Design, data: pd.DataFrame, draws: Draws, rng: np.random.Generator) -> Draws:
    if design.explicit:
        draws = draws | {"trait": standardise_draws(draws["trait"])}
        # The slope is per sd of the population, which these rows only estimate, given their covariates.
        count, rows = draws["trait"].shape
        noise = trait_regression(draws["trait_coef_raw"], design.correlation)[1]
        draws["population_sd"] = (rows / rng.chisquare(rows - 1, count)) ** (noise * np.sqrt(2 - noise**2) / 2)
        draws["population_mean"] = rng.normal(0, noise / np.sqrt(rows))
    return orient(draws, signs(draws["discrimination_raw"][:, design.anchor]), ODD)
