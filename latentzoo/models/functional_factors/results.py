"""What FunctionalFactors reports: quantities, the answer and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, Quantity, Result, points, thin
from latentzoo.errors import counted
from latentzoo.identification import support
from latentzoo.models.functional_factors.design import Design, Group
from latentzoo.models.functional_factors.links import evaluate, noise, residuals, roughness
from latentzoo.models.functional_factors.timing import duration_unit
from latentzoo.numerics.intervals import TAILS, describe, labelled_table, scores_table

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors


def quantities(model: FunctionalFactors, design: Design, data: pd.DataFrame, draws: Draws) -> dict[str, Quantity]:
    factors, channels = {"factor": design.factors}, {"channel": design.channels.names}
    indices = [group for group in design.groups if group.mixture]
    labels = [f"{design.channels.names[g.channels[0]]}, {design.factors[k]}" for g in indices for k in g.factors]
    directions = np.hstack([draws["index_raw"][:, :0], *(group.direction(draws["index_raw"]) for group in indices)])
    paths, own = design.series(model, data).unsort(draws["paths"], axis=1), noise(model.noise_floor, draws)
    coef = draws["coef_raw"] * design.channels.scale / design.predictors.scale[:, None]
    times = {"time": data[model.time].to_numpy()} | (
        {"subject": data[model.subject].to_numpy(str)} if model.subject else {}
    )
    return {
        "lengthscale": Quantity(design.time_unit * draws["lengthscale_raw"], factors),
        "roughness": Quantity(roughness(draws), factors),
        "trend": Quantity(draws["pattern"][..., 0] / design.spread, factors),
        "coef": Quantity(coef, {"covariate": design.predictors.terms} | channels),
        "sigma": Quantity(design.channels.scale * own.sigma, channels),
        "drift_sd": Quantity(design.channels.scale[: draws["drift_sd_raw"].shape[1]] * draws["drift_sd_raw"], channels),
        "drift_timescale": Quantity(design.time_unit * draws["drift_timescale_raw"], channels),
        "index_weight": Quantity(directions, {"index": labels}),
        "link_amplitude": Quantity(draws["link_amplitude_raw"], channels),
        "link_lengthscale": Quantity(draws["link_lengthscale_raw"], channels),
        "path": Quantity(paths, {"row": range(len(data)), **factors}, in_summary=False, row_labels=times),
    }


def answer(model: FunctionalFactors, result: Result[FunctionalFactors, Design]) -> str:
    design, explained = result.design, channels(result)["explained"]

    def duration(draws: np.ndarray) -> str:
        is_dated = result.data[model.time].dtype.kind == "M"
        unit, size = duration_unit(float(np.median(draws))) if is_dated else (f"units of {model.time}", 1.0)
        middle, lower, upper = (f"{float(f'{x:.2g}'):,g}" for x in np.quantile(draws / size, [0.5, *TAILS]))
        return f"{middle} {unit} (95% interval {lower} to {upper})"

    scales = "; ".join(f"{name} {duration(x)}" for name, x in zip(design.factors, result.values("lengthscale").T))
    return (
        f"From {explained.min():.0%} to {explained.max():.0%} of the variance of each of {len(explained)} channels is "
        f"explained by {counted(len(design.factors), 'factor')}. Lengthscales: {scales}. "
        "A factor's order of values is identified; its spacing is a convention."
    )


def channels(result: Result[FunctionalFactors, Design]) -> pd.DataFrame:
    """Each channel's factors, the share of its variance that they and any covariates explain, and the sds of the
    rest.
    """
    design, sample = result.design, points(thin(result.draws, 20))
    series, own = design.series(result.model, result.data), noise(result.model.noise_floor, result.draws)
    left = np.mean([np.nanvar(residuals(design, point, series, point["paths"]), axis=0) for point in sample], axis=0)
    columns = {
        "factors": [", ".join(np.array(design.factors)[row]) for row in design.q],
        "readings": result.data[design.channels.names].count().to_numpy(),
        "explained": np.maximum(1 - left, 0),
        "sigma": own.sigma.mean(axis=0) * design.channels.scale,
        **({"drift_sd": own.drift_sd.mean(axis=0) * design.channels.scale} if result.model.drift else {}),
        "at_floor": own.sigma.mean(axis=0) < 1.05 * result.model.noise_floor,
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


def headline(model: FunctionalFactors, result: Result[FunctionalFactors, Design], like: Result) -> pd.DataFrame:
    return scores_table(model.scores(result, None), like.model.scores(like, None), result.design.factors)
