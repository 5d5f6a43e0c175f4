"""The form of CausalGraph that `fit` samples: a quasi-posterior from cumulants, for one member of the class."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.identification import signs
from latentzoo.models.causal_graph import kernel, packing
from latentzoo.models.causal_graph.descent import best_fit, random_start
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.generative import parameters, start
from latentzoo.models.causal_graph.structure import Structure
from latentzoo.models.records import Draws, Point, Target

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph


def target(model: CausalGraph, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    structure, values = Structure.of(model), design.adjusted.complete(data)
    evidence = packing.evidence_for_estimates(values, design.highest)[0]
    layout, correlation = structure.layout, np.corrcoef(values.T)
    others = (best_fit(evidence, layout, [random_start(structure.graph.edges, correlation, rng)]) for _ in range(6))

    def same_answer(one: Point, other: Point) -> bool:
        """Another member of the class is no rival."""
        first, second = (structure.member_effects(layout.weights(point["weight_raw"])) for point in (one, other))
        return bool(abs(first - second[0]).max(axis=(1, 2, 3)).min() < 0.1)

    return Target(
        parameters(model, structure),
        kernel.likelihood,
        packing.GraphData(*evidence, *layout),
        [start(structure, solution) for solution in (design.solution, *others)],
        warmup=200,
        target_accept=0.9,
        same_answer=same_answer,
    )


def complete(model: CausalGraph, design: Design, data: pd.DataFrame, draws: Draws, rng: np.random.Generator) -> Draws:
    """A hidden variable rises with its first child."""
    structure, weights = Structure.of(model), draws["weight_raw"].copy()
    for h in range(len(model.columns), len(structure.names)):
        own = np.flatnonzero(structure.layout.edges[:, 1] == h)
        weights[:, own] *= signs(weights[:, own[:1]])
    return draws | {"weight_raw": weights}
