"""What FunctionalFactors reports: quantities, the answer and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, Quantity, Result, points, thin
from latentzoo.errors import listing
from latentzoo.identification import support
from latentzoo.models.functional_factors.design import Design, Group
from latentzoo.models.functional_factors.links import evaluate, sigma
from latentzoo.numerics.intervals import describe, labelled_table, phrase

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors


def quantities(model: FunctionalFactors, design: Design, data: pd.DataFrame, draws: Draws) -> dict[str, Quantity]:
    factors, channels = {"factor": design.factors}, {"channel": design.channels.names}
    indices = [group for group in design.groups if group.mixture]
    labels = [f"{design.channels.names[g.channels[0]]}, {design.factors[k]}" for g in indices for k in g.factors]
    directions = np.hstack([draws["index_raw"][:, :0], *(group.direction(draws["index_raw"]) for group in indices)])
    curved = np.setdiff1d(range(len(design.q)), design.straight)
    bending = {"curved_channel": np.array(design.channels.names)[curved]}
    paths = design.series(model, data).unsort(draws["paths"], axis=1)
    return {
        "lengthscale": Quantity(design.time_unit * draws["lengthscale_raw"], factors),
        "sigma": Quantity(design.channels.scale * sigma(model.noise_floor, draws), channels),
        "index_weight": Quantity(directions, {"index": labels}),
        "link_amplitude": Quantity(draws["link_amplitude_raw"][:, curved], bending),
        "link_lengthscale": Quantity(draws["link_lengthscale_raw"][:, curved], bending),
        "path": Quantity(paths, {"row": range(len(data)), **factors}, in_summary=False),
    }


def answer(model: FunctionalFactors, result: Result[FunctionalFactors, Design]) -> str:
    design, explained = result.design, channels(result)["explained"]
    unit = "hours" if result.data[model.time].dtype.kind == "M" else f"units of {model.time}"
    scales = "; ".join(f"{name} {phrase(x)}" for name, x in zip(design.factors, result.values("lengthscale").T))
    return (
        f"{len(design.factors)} factor(s) explain from {explained.min():.0%} to {explained.max():.0%} of "
        "the variance of "
        f"each of {len(explained)} channels. Their lengthscales, in {unit}: {scales}. "
        "A factor's order of values is identified; its spacing is a convention."
    )


def notes(model: FunctionalFactors, design: Design) -> list[str]:
    straight = listing(design.channels.names[j] for j in design.straight)
    return [f"The links of {straight} are held straight, which fixes their factors' warp."] if straight else []


def channels(result: Result[FunctionalFactors, Design]) -> pd.DataFrame:
    """Each channel's factors, the share of its variance that they explain, and its noise sd."""
    design, floor = result.design, result.model.noise_floor
    noise = sigma(floor, result.draws).mean(axis=0)
    columns = {
        "factors": [", ".join(np.array(design.factors)[row]) for row in design.q],
        "readings": result.data[design.channels.names].count().to_numpy(),
        "explained": np.maximum(1 - noise**2, 0),
        "sigma": noise * design.channels.scale,
        "at_floor": noise < 1.05 * floor,
    }
    return pd.DataFrame(columns, pd.Index(design.channels.names, name="channel"))


def factors(result: Result[FunctionalFactors, Design]) -> pd.DataFrame:
    """Each factor's lengthscale (in hours for dates), and the number of channels that its identification rests on."""
    design = result.design
    table = labelled_table(result.values("lengthscale"), factor=design.factors).rename(columns={"mean": "lengthscale"})
    return table.assign(channels=design.q.sum(axis=0), rests_on=support(design.q))


def link_grid(
    result: Result[FunctionalFactors, Design], group: Group, steps: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Factor values (points, factors) across those that were seen, and the group's links there, in the data's units."""
    design, paths = result.design, thin(result.draws, 200)["paths"].mean(axis=0)
    if group.mixture:
        direction = group.direction(result.draws["index_raw"].mean(axis=0))
        index = paths[:, group.factors] @ direction
        own = np.linspace(index.min(), index.max(), steps)[:, None] * direction
    else:
        axes = [np.linspace(x.min(), x.max(), steps) for x in paths[:, group.factors].T]
        own = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    grid = np.zeros((len(own), len(design.factors)))
    grid[:, group.factors] = own
    values = [
        design.channels.restore(evaluate(design, point, grid))[:, group.channels]
        for point in points(thin(result.draws, 200))
    ]
    return grid, describe(np.array(values))


def links(result: Result[FunctionalFactors, Design]) -> pd.DataFrame:
    """Each channel's link on a grid of its factors, with a 95% band."""
    design, tables = result.design, []
    for group in design.groups:
        grid, summary = link_grid(result, group, (25, 11, 6)[group.basis.inputs - 1])
        where = pd.DataFrame(np.where(design.q[group.channels[0]], grid, np.nan), columns=design.factors)
        for c, j in enumerate(group.channels):
            values = pd.DataFrame({name: column[:, c] for name, column in summary.items()})
            tables.append(
                pd.concat([pd.DataFrame({"channel": [design.channels.names[j]] * len(grid)}), where, values], axis=1)
            )
    return pd.concat(tables, ignore_index=True)
