"""New tables from CausalGraph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Point, Predictive, Result
from latentzoo.errors import listing
from latentzoo.models.causal_graph import kernel, packing
from latentzoo.models.causal_graph.collapsed import oriented
from latentzoo.models.causal_graph.covariances import regressions
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.generative import covariances, parameters, sampled_layout
from latentzoo.models.causal_graph.structure import Structure
from latentzoo.priors import draw_point

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph

type Errors = tuple[np.ndarray, Callable[[Point], np.ndarray]]
"""Each row's influence on the whitened moments, and those moments less a point's."""


def predictive(model: CausalGraph, design: Design, data: pd.DataFrame) -> Predictive:
    """Replicates have normal noises or, under higher cumulants, gamma ones with the fitted skews."""
    adjusted, complete = design.adjusted, design.adjusted.is_complete(data)
    values = adjusted.rows(data).centred
    errors = cache(lambda: (_regression_errors if design.sampled_paths else _cumulant_errors)(model, design, data))

    def replicate(point: Point, rng: np.random.Generator) -> np.ndarray:
        if design.sampled_paths:
            seen = design.sampled_paths.covariances(point).seen
            made = rng.multivariate_normal(np.zeros(len(seen)), seen, len(data), method="cholesky")
        else:
            made = _skewed_columns(model, design, adjusted.matrix(data), point, rng)
        return adjusted.scaling.restore(adjusted.expected(data) + made)

    def quasi_likelihood(point: Point) -> np.ndarray:
        """A normal density for each row's influence on the moments, whose mean is the model's error. This is its
        logarithm, less the row's own square, which no parameter enters.
        """
        (influences, error), found = errors(), np.zeros(len(data))
        residual = error(point)
        found[complete] = -influences @ residual - residual @ residual / (2 * len(influences))
        return found

    def normal_likelihood(point: Point) -> np.ndarray:
        seen, found = covariances(model, design, data, point).seen, np.zeros(len(data))
        found[complete] = -(np.sum(values @ np.linalg.inv(seen) * values, axis=1) + np.linalg.slogdet(seen)[1]) / 2
        return found

    given, scores = listing(sorted(model.covariates)) or "nothing", {}
    if design.cumulants and design.highest > 2:
        roots = listing(sorted(model.columns[j] for j in design.cumulants.given))
        scores[f"cumulants given {given} {roots}".strip()] = quasi_likelihood
    scores[f"covariances given {given}"] = normal_likelihood
    observed = adjusted.scaling.restore(adjusted.scaling.matrix(data))
    return Predictive(model.columns, observed, replicate, quasi_likelihood, [], scores)


def _skewed_columns(
    model: CausalGraph, design: Design, observed: np.ndarray, point: Point, rng: np.random.Generator
) -> np.ndarray:
    assert design.cumulants
    layout, solution, given = Structure.of(model).layout, design.cumulants.solution, design.cumulants.given
    skew = np.copysign(np.maximum(abs(solution.shapes[0]), 0.01), solution.shapes[0])
    # A hidden variable's sign was set after the skews were fitted.
    alike = np.sum(layout.weights(point["weight_raw"]) * solution.weights, axis=0)[len(model.columns) :]
    turned = np.insert(np.ones(len(skew) - len(alike)), len(model.columns), np.where(alike < 0, -1, 1))
    sources = (rng.gamma(4 / skew**2, size=(len(observed), len(skew))) - 4 / skew**2) * skew * turned / 2
    sources[:, given] = np.nan_to_num(observed[:, given]) / point["noise_sd_raw"][given]
    return sources @ layout.loadings(point["weight_raw"], point["noise_sd_raw"])[1].T


def _regression_errors(model: CausalGraph, design: Design, data: pd.DataFrame) -> Errors:
    found, paths = design.fit_paths(data, np.random.default_rng(0)), design.sampled_paths
    assert paths

    def error(point: Point) -> np.ndarray:
        return (found.data.regressions - regressions(paths.covariances(point).seen, paths.order)) @ found.data.whitener

    return found.influence, error


def _cumulant_errors(model: CausalGraph, design: Design, data: pd.DataFrame) -> Errors:
    assert design.cumulants
    evidence, influences = packing.evidence_for_estimates(design.adjusted.rows(data), design.cumulants.given)
    packed, rng = packing.GraphData(*evidence, *Structure.of(model).layout), np.random.default_rng(0)
    return influences, lambda point: kernel.drawn_shapes(point, packed, rng)[1]


def prior_point(model: CausalGraph, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Point:
    """Correlations that no noises could have are drawn again."""
    while True:
        point = draw_point(parameters(model, design), rng)
        if not design.sampled_paths or np.linalg.eigvalsh(design.sampled_paths.covariances(point).seen)[0] > 0:
            return point | {"weight_raw": oriented(sampled_layout(model, design), point["weight_raw"][None])[0]}


def for_comparison(model: CausalGraph, result: Result[CausalGraph, Design], others: Sequence[Result]) -> CausalGraph:
    """If one graph needs the higher cumulants, all are judged on them."""
    needed = any(getattr(other.design, "highest", 2) > result.design.highest for other in others)
    return replace(model, moments="higher") if needed else model
