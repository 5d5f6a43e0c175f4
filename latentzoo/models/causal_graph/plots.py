"""CausalGraph's figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from latentzoo.core import drawing
from latentzoo.core.records import Result
from latentzoo.models.causal_graph import results
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.effects import assessed
from latentzoo.models.causal_graph.structure import Structure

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
                "?" if " <-> " in name else name + "*" * int(is_measured[i]),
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
            row = own.iloc[nearest]
            label = f"{row['mean']:.3g}" if np.isfinite(row["lower"]) else "?"
            drawing.arrow(axes, nodes[parent], nodes[child], label, along=0.4)


def effects(result: Result[CausalGraph, Design], figure: Figure) -> None:
    """Total effects, with 95% intervals, in sds of the effect per sd of the cause. Orange ones are not identified."""
    names, size = Structure.of(result.model).names, len(result.model.columns)
    found = [effect.estimate for effect in assessed(result)]
    table = results.effects(result).assign(
        label=[e.described(names, size)[1] for e in found], unit=[e.unit for e in found]
    )
    table = table.query("kind != 'direct' and rests_on != 'nothing'")
    values = table[["mean", "lower", "upper"]].div(table["unit"], axis=0)
    figure.set_size_inches(7.5, 1.1 + 0.28 * len(table))
    axes = figure.subplots()
    drawing.label_rows(axes, list(table["label"]) or ["none"])
    # An unbounded interval runs from one side of the plot to the other.
    reach = 1 + 2 * abs(values.to_numpy(dtype=float)).max(where=np.isfinite(values.to_numpy(dtype=float)), initial=0)
    for row, identified in enumerate(table["identified"]):
        drawing.intervals(axes, [row], values.iloc[[row]].clip(-reach, reach), "C0" if identified else "C1")
    if np.isinf(values.to_numpy(dtype=float)).any():
        axes.set_xlim(-reach, reach)
    axes.set_xlabel("standardised total effect")
