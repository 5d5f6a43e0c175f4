"""New tables from CausalGraph."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.errors import InputError
from latentzoo.models.causal_graph import generative
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.structure import Structure
from latentzoo.models.records import Point, Predictive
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

    def log_likelihood(point: Point) -> np.ndarray:
        raise InputError(
            "CausalGraph is fitted to cumulants, and has no likelihood by row. Compare graphs with lz.discover."
        )

    return Predictive(
        model.columns, adjusted.scaling.restore(adjusted.scaling.matrix(data)), replicate, log_likelihood, []
    )


def parameters(model: CausalGraph, design: Design) -> list[Parameter]:
    return generative.parameters(model, Structure.of(model))


def prior_point(model: CausalGraph, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Point:
    return draw_point(parameters(model, design), rng)
