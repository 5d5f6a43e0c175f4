"""CausalGraph's parameters, and its generative story in PyMC."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.models.causal_graph.descent import Solution
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.structure import Structure
from latentzoo.models.pairwise import standardised
from latentzoo.models.records import Point
from latentzoo.priors import Parameter, declare
from latentzoo.priors.sources import fit_law, law, source_parameters

if TYPE_CHECKING:
    import pymc as pm

    from latentzoo.models.causal_graph import CausalGraph

COMPONENTS = 3


def build(model: CausalGraph, design: Design, data: pd.DataFrame) -> pm.Model:
    """variable = weight . its parents + noise,     column = variable (+ error, if measured)

    Every noise and error is a mixture of normals. Columns are adjusted for the covariates and standardised.
    """
    import pymc as pm
    import pytensor.tensor as pt

    structure, values = Structure.of(model), design.adjusted.complete(data)
    layout, size, point = structure.layout, len(model.columns), start(structure, design.solution)
    true, seen = layout.loadings(point["weight_raw"], point["noise_sd_raw"])
    sources = values @ np.linalg.pinv(seen).T
    point["source_odds"], point["source_gap"] = fit_law(standardised(sources), COMPONENTS)
    with pm.Model(coords={"row": range(len(values))}) as story:
        p = declare(
            [
                *parameters(model, structure),
                *source_parameters(model.prior, {"source": source_names(structure)}, COMPONENTS),
            ],
            point,
        )
        weight, location, spread = law(p["source_odds"], p["source_gap"], COMPONENTS)

        def noisy(name: str, mean: Any, source: int, sd: Any, **options: Any) -> Any:
            components = pt.as_tensor(mean)[..., None] + sd * location[source]
            return pm.NormalMixture(name, weight[source], components, sd * spread[source], dims="row", **options)

        variables: dict[int, Any] = dict(enumerate(values.T))
        for i in np.argsort(structure.graph.ancestors.sum(axis=1)):
            mean = sum(
                p["weight_raw"][e] * variables[parent] for e, (child, parent) in enumerate(layout.edges) if child == i
            )
            sd = p["noise_sd_raw"][i] if i < size else 1.0
            if i >= size or i in layout.errors:
                variables[i] = noisy(f"true_{i}", 1.0 * mean, i, sd, initval=sources @ true[i])
            elif data[model.columns[i]].nunique() > 2:
                noisy(f"column_{i}", 1.0 * mean, i, sd, observed=values[:, i])
        for k, i in enumerate(layout.errors):
            noisy(f"column_{i}", variables[i], len(true) + k, p["noise_sd_raw"][size + k], observed=values[:, i])

        shown = sorted((parent, child, e) for e, (child, parent) in enumerate(layout.edges) if parent < size)
        if shown:
            parents, children, places = np.transpose(shown)
            story.add_coord("direct", [f"{model.columns[j]} -> {model.columns[i]}" for j, i in zip(parents, children)])
            scale = design.adjusted.scaling.scale
            pm.Deterministic("direct_effect", p["weight_raw"][places] * scale[children] / scale[parents], dims="direct")
    return story


def source_names(structure: Structure) -> list[str]:
    names = structure.names
    return [*(f"noise of {name}" for name in names), *(f"error of {names[i]}" for i in structure.layout.errors)]


def parameters(model: CausalGraph, structure: Structure) -> list[Parameter]:
    edges = [f"{structure.names[parent]} -> {structure.names[child]}" for child, parent in structure.layout.edges]
    scaled = source_names(structure)
    del scaled[len(model.columns) : len(structure.names)]
    return [
        Parameter("weight_raw", model.prior("weight"), {"edge": edges}),
        Parameter("noise_sd_raw", model.prior("noise_sd"), {"scaled_source": scaled}),
    ]


def start(structure: Structure, solution: Solution) -> Point:
    size, layout = structure.graph.columns, structure.layout
    sd = np.concatenate([solution.sd[:size], solution.sd[size + layout.errors]])
    return {"weight_raw": solution.weights[*layout.edges.T], "noise_sd_raw": np.maximum(sd, 0.05)}
