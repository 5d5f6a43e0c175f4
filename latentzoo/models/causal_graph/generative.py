"""CausalGraph's parameters, and its generative story in PyMC."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.records import Point
from latentzoo.models.causal_graph.covariances import PathFit
from latentzoo.models.causal_graph.descent import Solution
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.layout import Covariances, Layout, PathModel
from latentzoo.models.causal_graph.structure import Structure
from latentzoo.numerics.pairwise import standardised
from latentzoo.priors import Parameter, as_name, declare
from latentzoo.priors.sources import fit_law, law, source_parameters

if TYPE_CHECKING:
    import pymc as pm

    from latentzoo.models.causal_graph import CausalGraph

COMPONENTS = 3


def build(model: CausalGraph, design: Design, data: pd.DataFrame) -> pm.Model:
    """variable = weight . its parents + noise,     column = variable (+ error, if measured)

    Noises and errors are normal where `fit` uses covariances, and mixtures of normals where it uses higher cumulants.
    Columns are adjusted for the covariates and standardised.
    """
    import pymc as pm

    structure, layout, scale = Structure.of(model), sampled_layout(model, design), design.adjusted.scaling.scale
    with pm.Model(coords={"row": range(design.adjusted.is_complete(data).sum())}) as story:
        weight = (_normal_noises if design.sampled_paths else _mixture_noises)(model, design, data)
        known = structure.covariances_identify[0] | (design.highest > 2)
        edges = enumerate(layout.edges)
        if shown := sorted(
            (parent, child, e) for e, (child, parent) in edges if parent < len(scale) and known[child, parent]
        ):
            parents, children, places = np.transpose(shown)
            story.add_coord("direct", [f"{model.columns[j]} -> {model.columns[i]}" for j, i in zip(parents, children)])
            pm.Deterministic("direct_effect", weight[places] * scale[children] / scale[parents], dims="direct")
    return story


def _normal_noises(model: CausalGraph, design: Design, data: pd.DataFrame) -> Any:
    import pymc as pm

    paths = design.sampled_paths
    assert paths
    p = declare(parameters(model, design), path_starts(paths, design.fit_paths(data, np.random.default_rng(0)))[0])
    pm.modelcontext(None).add_coord("column", model.columns)
    values = design.adjusted.rows(data).values
    pm.MvNormal(
        "columns",
        np.zeros(len(model.columns)),
        paths.covariances(p).seen,
        observed=pm.Data("columns_data", values, dims=("row", "column")),
        dims=("row", "column"),
    )
    return p["weight_raw"]


def _mixture_noises(model: CausalGraph, design: Design, data: pd.DataFrame) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    assert design.cumulants
    structure, values, story = Structure.of(model), design.adjusted.rows(data).values, pm.modelcontext(None)
    layout, size, point = structure.layout, len(model.columns), start(structure.layout, design.cumulants.solution)
    true, seen = layout.loadings(point["weight_raw"], point["noise_sd_raw"])
    sources = values @ np.linalg.pinv(seen).T
    point["source_odds"], point["source_gap"] = fit_law(standardised(sources), COMPONENTS)
    laws = source_parameters(model.prior, {"source": source_names(structure.names, layout)}, COMPONENTS)
    p = declare([*parameters(model, design), *laws], point)
    weight, location, spread = law(p["source_odds"], p["source_gap"], COMPONENTS)

    def noisy(name: str, mean: Any, source: int, sd: Any, **options: Any) -> Any:
        components = pt.as_tensor(mean)[..., None] + sd * location[source]
        return pm.NormalMixture(
            as_name(name, story), weight[source], components, sd * spread[source, 0], dims="row", **options
        )

    variables: dict[int, Any] = dict(enumerate(values.T))
    for i in np.argsort(structure.graph.ancestors.sum(axis=1)):
        mean = sum(
            p["weight_raw"][e] * variables[parent] for e, (child, parent) in enumerate(layout.edges) if child == i
        )
        sd = p["noise_sd_raw"][i] if i < size else 1.0
        if i >= size or i in layout.errors:
            variables[i] = noisy(
                f"true_{structure.names[i]}" if i < size else structure.names[i],
                1.0 * mean,
                i,
                sd,
                initval=sources @ true[i],
            )
        elif i not in design.cumulants.given:
            noisy(
                model.columns[i],
                1.0 * mean,
                i,
                sd,
                observed=pm.Data(as_name(f"{model.columns[i]}_data", story), values[:, i], dims="row"),
            )
    for k, i in enumerate(layout.errors):
        noisy(
            model.columns[i],
            variables[i],
            len(true) + k,
            p["noise_sd_raw"][size + k],
            observed=pm.Data(as_name(f"{model.columns[i]}_data", story), values[:, i], dims="row"),
        )
    return p["weight_raw"]


def sampled_layout(model: CausalGraph, design: Design) -> Layout:
    return design.sampled_paths.layout if design.sampled_paths else Structure.of(model).layout


def source_names(names: list[str], layout: Layout) -> list[str]:
    return [*(f"noise of {name}" for name in names), *(f"error of {names[i]}" for i in layout.errors)]


def parameters(model: CausalGraph, design: Design) -> list[Parameter]:
    names, layout = Structure.of(model).names, sampled_layout(model, design)
    edges = [f"{names[parent]} -> {names[child]}" for child, parent in layout.edges]
    table = [
        Parameter("weight_raw", model.prior("weight"), {"edge": edges}),
        Parameter("noise_sd_raw", model.prior("noise_sd"), {"scaled_source": source_names(model.columns, layout)}),
    ]
    if design.sampled_paths:
        pairs = [f"{names[earlier]} <-> {names[later]}" for later, earlier in design.sampled_paths.pairs]
        table.insert(1, Parameter("noise_coef_raw", model.prior("weight"), {"noise_pair": pairs}))
    return table


def covariances(model: CausalGraph, design: Design, data: pd.DataFrame, draws: Point) -> Covariances:
    """Those that a point, or each of many draws, implies."""
    if design.sampled_paths:
        return design.sampled_paths.covariances(draws)
    assert design.cumulants
    true, seen = Structure.of(model).layout.loadings(draws["weight_raw"], draws["noise_sd_raw"])
    sources, given = np.eye(true.shape[-1]), design.cumulants.given
    if len(given) > 1:
        sources[np.ix_(given, given)] = np.corrcoef(design.adjusted.rows(data).values[:, given].T)
    return Covariances(true @ sources @ true.mT, seen @ sources @ seen.mT)


def start(layout: Layout, solution: Solution) -> Point:
    size = layout.sizes[0]
    sd = np.concatenate([solution.sd[:size], solution.sd[size + layout.errors]])
    return {"weight_raw": solution.weights[*layout.edges.T], "noise_sd_raw": np.maximum(sd, 0.05)}


def path_starts(paths: PathModel, found: PathFit) -> list[Point]:
    """The distinct solutions, best first."""
    distinct = np.sort(np.unique(abs(found.solutions).round(1), axis=0, return_index=True)[1])
    starts = map(paths.point, found.solutions[distinct])
    return [point | {"noise_sd_raw": np.maximum(point["noise_sd_raw"], 0.01)} for point in starts]
