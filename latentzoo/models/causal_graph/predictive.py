"""New tables from CausalGraph."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.errors import listing
from latentzoo.models.causal_graph import generative, kernel, packing
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.structure import Structure
from latentzoo.models.records import Point, Predictive, Score
from latentzoo.priors import Parameter, draw_point

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph


def predictive(model: CausalGraph, design: Design, data: pd.DataFrame) -> Predictive:
    """Replicates draw each source from a gamma law with its fitted skew. The checks use cumulants instead."""
    layout, adjusted = Structure.of(model).layout, design.adjusted
    skew = np.copysign(np.maximum(abs(design.solution.shapes[0]), 0.01), design.solution.shapes[0])

    def replicate(point: Point, rng: np.random.Generator) -> np.ndarray:
        # A hidden variable's sign was set after the skews were fitted.
        alike = np.sum(layout.weights(point["weight_raw"]) * design.solution.weights, axis=0)[len(model.columns) :]
        turned = np.insert(np.ones(len(skew) - len(alike)), len(model.columns), np.where(alike < 0, -1, 1))
        sources = (rng.gamma(4 / skew**2, size=(len(data), len(skew))) - 4 / skew**2) * skew * turned / 2
        return adjusted.scaling.restore(
            adjusted.expected(data) + sources @ layout.loadings(point["weight_raw"], point["noise_sd_raw"])[1].T
        )

    observed = adjusted.scaling.restore(adjusted.scaling.matrix(data))
    # A posterior that rests on covariances alone is still judged on all cumulants, or no two would compare.
    score = Score(f"cumulants given {listing(sorted(model.covariates)) or 'nothing'}", _by_row(model, design, data, 4))
    return Predictive(model.columns, observed, replicate, _by_row(model, design, data, design.highest), [], score)


def _by_row(model: CausalGraph, design: Design, data: pd.DataFrame, highest: int) -> Callable[[Point], np.ndarray]:
    """The quasi-likelihood is a normal density for each row's influence on the cumulants, whose mean is the
    model's error. This is its logarithm, less the row's own square, which no parameter enters.
    """
    layout, rng = Structure.of(model).layout, np.random.default_rng(0)
    complete = data[model.columns].notna().all(axis=1).to_numpy()

    @cache
    def prepared() -> tuple[packing.GraphData, np.ndarray]:
        evidence, influences = packing.evidence_for_estimates(design.adjusted.complete(data), highest)
        return packing.GraphData(*evidence, *layout), influences

    def rows(point: Point) -> np.ndarray:
        (packed, influences), found = prepared(), np.zeros(len(data))
        noise = rng.standard_normal(2 * (layout.sizes[1] + len(layout.errors)))
        residual = kernel.drawn_residual(point["weight_raw"].copy(), point["noise_sd_raw"].copy(), packed, noise)
        found[complete] = -influences @ residual - residual @ residual / (2 * len(influences))
        return found

    return rows


def parameters(model: CausalGraph, design: Design) -> list[Parameter]:
    return generative.parameters(model, Structure.of(model))


def prior_point(model: CausalGraph, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Point:
    return draw_point(parameters(model, design), rng)
