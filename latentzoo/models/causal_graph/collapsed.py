"""The form of CausalGraph that `fit` samples: a quasi-posterior from moments, for one member of the class."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, Point, Target, thin
from latentzoo.identification import signs
from latentzoo.models.causal_graph import covariances, kernel, packing
from latentzoo.models.causal_graph.descent import best_fit, random_start
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.generative import covariances as implied_covariances
from latentzoo.models.causal_graph.generative import parameters, path_starts, sampled_layout, start
from latentzoo.models.causal_graph.layout import Layout
from latentzoo.models.causal_graph.structure import Structure

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph


def target(model: CausalGraph, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    table = parameters(model, design)
    if paths := design.sampled_paths:
        found = design.fit_paths(data, rng)

        def regressions(point: Point) -> covariances.Regressions:
            return covariances.Regressions(covariances.regressions(paths.covariances(point).seen, paths.order))

        return Target(
            table, regressions, covariances.likelihood, found.data, path_starts(paths, found), target_accept=0.9
        )

    assert design.cumulants
    structure, rows = Structure.of(model), design.adjusted.rows(data)
    evidence = packing.evidence_for_estimates(rows, design.cumulants.given)[0]
    layout, correlation = structure.layout, np.corrcoef(rows.values.T)
    others = (best_fit(evidence, layout, [random_start(structure.graph.edges, correlation, rng)]) for _ in range(6))

    def same_answer(one: Point, other: Point) -> bool:
        """Another member of the class is no rival."""
        first, second = (structure.member_effects(layout.weights(point["weight_raw"])) for point in (one, other))
        return bool(abs(first - second[0]).max(axis=(1, 2, 3)).min() < 0.1)

    return Target(
        table,
        lambda point: kernel.Weights(point["weight_raw"], point["noise_sd_raw"]),
        kernel.likelihood,
        packing.GraphData(*evidence, *layout),
        [start(layout, solution) for solution in (design.cumulants.solution, *others)],
        warmup=200,
        target_accept=0.9,
        same_answer=same_answer,
    )


def complete(model: CausalGraph, design: Design, data: pd.DataFrame, draws: Draws, rng: np.random.Generator) -> Draws:
    """Where only some effects need the cumulants, the others come from the covariances' normal approximation."""
    draws = draws | {"weight_raw": oriented(sampled_layout(model, design), draws["weight_raw"])}
    if design.highest > 2:
        draws["hidden_stretch"] = np.full(len(draws["weight_raw"]), _stretch(model, design, data, draws))
    if design.covariances and design.highest > 2 and model.moments is None:
        found, paths = design.fit_paths(data, rng), design.covariances.paths
        normal = paths.point(rng.multivariate_normal(found.solutions[0], found.variance, len(draws["weight_raw"])))
        draws["path_weight_raw"] = oriented(paths.layout, normal["weight_raw"])
    return draws


def _stretch(model: CausalGraph, design: Design, data: pd.DataFrame, draws: Draws) -> float:
    """The columns' sds over those that the draws imply.

    A sample with short tails also has cumulants that look precise, so the fit makes all sources a little too small. An
    effect of one column on another is a ratio, and does not mind. That of a hidden variable's sd does.
    """
    seen = implied_covariances(model, design, data, thin(draws, 200)).seen
    implied = np.median(np.diagonal(seen, axis1=1, axis2=2), axis=0)
    return float(np.exp(np.mean(np.log(design.adjusted.rows(data).values.var(axis=0) / implied)) / 2))


def oriented(layout: Layout, weights: np.ndarray) -> np.ndarray:
    """A hidden variable rises with its first child."""
    weights = weights.copy()
    for h in range(*layout.sizes):
        own = np.flatnonzero(layout.edges[:, 1] == h)
        weights[:, own] *= signs(weights[:, own[:1]])
    return weights
