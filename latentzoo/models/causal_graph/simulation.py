"""The poster's four graphs, a mismeasured cause, and random models."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Simulation
from latentzoo.errors import unknown
from latentzoo.models.causal_graph.structure import KINDS, Structure, edge_texts
from latentzoo.priors.laws import standard_draws

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph

GRAPHS = {
    "negative-control": ["h -> y1", "h -> y2 -> y3", "h -> y3"],
    "front-door": ["h -> y1 -> y2 -> y3", "h -> y3"],
    "instrument": ["y1 -> y2 -> y3", "h -> y2", "h -> y3"],
    "union": ["h -> y1 -> y2 -> y3", "h -> y2", "h -> y3"],
    "mismeasured": ["y1 -> y2 -> y3"],
}
ERROR_SD = 0.7


def simulate(
    kind: type[CausalGraph],
    rng: np.random.Generator,
    n: int = 2000,
    graph: str = "negative-control",
    noise: str = "exponential",
) -> Simulation:
    """Weights have either sign and a size from 0.5 to 1, and are redrawn until no total effect is below 0.2.

    A "random" graph has five columns, two of them measured, one hidden cause, and only identified effects.
    """
    if graph not in (*GRAPHS, "random"):
        raise unknown("graph", graph, [*GRAPHS, "random"])
    if graph == "mismeasured":
        model = kind(["y1", "y3"], ["y2"], edges=GRAPHS[graph])
    else:
        model = (
            _random_model(kind, rng)
            if graph == "random"
            else kind(["y1", "y2", "y3"], hidden=["h"], edges=GRAPHS[graph])
        )
    structure = Structure.of(model)
    layout, size, total = structure.layout, len(model.columns), np.zeros(structure.graph.edges.shape)
    while abs(total[structure.graph.ancestors]).min() < 0.2:
        weights = layout.weights(rng.choice([-1, 1], len(layout.edges)) * rng.uniform(0.5, 1, len(layout.edges)))
        total = np.linalg.inv(np.eye(len(weights)) - weights)
    sd = np.concatenate([np.ones(size), np.full(len(layout.errors), ERROR_SD)])
    true, seen = layout.loadings(weights[*layout.edges.T], sd)
    sources = standard_draws(noise, (n, seen.shape[1]), rng)

    values = structure.member_effects(weights)[0]
    truth = {
        f"{name}_effect": np.array([values[k, e.effect, e.cause] for e in structure.effects if e.kind == k])
        for k, name in enumerate(KINDS)
    }
    truth |= {name: sources @ true[i] for i, name in enumerate(structure.names) if i >= size}
    truth |= {f"true_{model.columns[i]}": sources @ true[i] for i in layout.errors}
    return Simulation(model, pd.DataFrame(sources @ seen.T, columns=model.columns), truth)


def _random_model(kind: type[CausalGraph], rng: np.random.Generator) -> CausalGraph:
    names = ["y1", "y2", "y3", "x1", "x2", "h"]
    while True:
        rank = rng.permutation(5)
        edges = np.pad((rank[:, None] > rank) & (rng.random((5, 5)) < 0.4), (0, 1))
        edges[rng.choice(5, rng.integers(2, 4), replace=False), 5] = True
        model = kind(names[:3], names[3:5], names[5:], edge_texts(edges, names))
        structure = Structure.of(model)
        if structure.effects and not structure.others and (edges | edges.T).any(axis=0).all():
            return model
