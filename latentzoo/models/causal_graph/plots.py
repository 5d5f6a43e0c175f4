"""CausalGraph's figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from latentzoo.intervals import describe
from latentzoo.models import drawing
from latentzoo.models.causal_graph import results
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.structure import Structure
from latentzoo.models.records import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from latentzoo.models.causal_graph import CausalGraph

MOST_MEMBERS = 4


def graph(result: Result[CausalGraph, Design], figure: Figure) -> None:
    """The graph and its equivalents, with direct effects. Round variables are hidden or, if
    starred, measured with error.
    """
    structure, size = Structure.of(result.model), len(result.model.columns)
    members, table = structure.member_edges[:MOST_MEMBERS], results.effects(result).query("kind == 'direct'")
    generic = structure.member_effects(structure.graph.weights)[:, 0]
    # On a circle no edge passes behind a variable.
    angle = np.pi * (
        1 - 2 * np.argsort(np.argsort(structure.graph.ancestors.sum(axis=1), kind="stable")) / len(structure.names)
    )
    for number, (edges, axes) in enumerate(zip(members, drawing.panels(figure, len(members), columns=2, height=2.9))):
        axes.set(xlim=(-1.5, 1.5), ylim=(-1.2, 1.2), title=f"member {number + 1}" if len(members) > 1 else "")
        axes.axis("off")
        is_measured = np.pad(structure.graph.measured, (0, len(edges) - size))
        nodes = [
            drawing.node(
                axes,
                (np.cos(angle[i]), np.sin(angle[i])),
                name + "*" * int(is_measured[i]),
                latent=i >= size or is_measured[i],
            )
            for i, name in enumerate(structure.names[: len(edges)])
        ]
        for child, parent in np.argwhere(edges):
            if parent >= size:
                drawing.arrow(axes, nodes[parent], nodes[child], linestyle="--")
                continue
            own = table[(table["cause"] == structure.names[parent]) & (table["effect"] == structure.names[child])]
            nearest = abs(generic[own["member"] - 1, child, parent] - generic[number, child, parent]).argmin()
            drawing.arrow(axes, nodes[parent], nodes[child], f"{own['mean'].iloc[nearest]:.3g}", along=0.4)


def effects(result: Result[CausalGraph, Design], figure: Figure) -> None:
    """Total effects with 95% intervals, in sds of the effect per sd of the cause. Orange ones are not identified."""
    table, values = results.effect_draws(result.model, result.design, result.draws)
    scale = dict(zip(result.model.columns, result.design.adjusted.scaling.scale))
    total = (table["kind"] == "total").to_numpy()
    table, values = table[total], values[:, total]
    values = values * (table["cause"].map(scale) / table["effect"].map(scale)).to_numpy(dtype=float)
    figure.set_size_inches(7.5, 1.1 + 0.28 * len(table))
    axes = figure.subplots()
    for row, identified in enumerate(table["identified"]):
        drawing.intervals(axes, [row], describe(values[:, [row]]), "C0" if identified else "C1")
    drawing.label_rows(axes, results.labels(table) or ["none"])
    axes.set_xlabel("standardised total effect")
