"""The form of MultivariateMeasurement that `fit` samples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, Point, Sandwich, Target, packed, points, thin
from latentzoo.identification import align, congruence
from latentzoo.likelihoods import mixture
from latentzoo.models.multivariate_measurement import structure
from latentzoo.models.multivariate_measurement.cross_moments import skewed_components
from latentzoo.models.multivariate_measurement.design import Design
from latentzoo.models.multivariate_measurement.generative import parameters, start
from latentzoo.models.multivariate_measurement.structure import factor_law
from latentzoo.priors.correlation import correlation_factor, free_numbers

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement

GRID_TOLERANCE = 0.15
# For each parameter. With fewer, the noise in the sandwich is enough to spoil a posterior that was right.
SANDWICH_ROWS = 10
# By the number of factors: the cost is nodes to that power.
MOST_NODES = (200, 96, 44)


def target(model: MultivariateMeasurement, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    values, reference = design.columns.matrix(data), design.moments.loadings
    candidates = [reference]
    if design.identified.all():
        turned = skewed_components(values, len(design.factors), rng)[0]
        candidates.append(turned[:, align(turned, reference)[0]])
    starts = [start(model, design, values, loadings) for loadings in candidates]

    def same_answer(one: Point, other: Point) -> bool:
        return bool(
            abs(congruence(one["loading_raw"], other["loading_raw"])).max(axis=1)[design.identified].min(initial=1)
            > 0.98
        )

    # A few normals only approximate a factor, and errors need not be normal: the sandwich allows for both.
    enough = len(values) >= SANDWICH_ROWS * sum(p.size for p in parameters(model, design))
    rows = pointwise(design, values)
    sandwich = Sandwich(lambda point, _: rows(point)) if enough and design.identified.all() else None
    return Target(
        parameters(model, design),
        partial(structure.mixture, design),
        mixture.likelihood,
        mixture.pack(values)[0],
        starts,
        partial(_held_rotation, design, len(values)),
        sandwich=sandwich,
        same_answer=same_answer,
        warmup=150,
    )


def _held_rotation(design: Design, rows: int, point: Point) -> Any:
    """Factors without skew can turn into each other freely. Nothing reported depends on that, so hold it still."""
    reference = design.moments.loadings[:, ~design.identified]
    overlap = (reference / np.linalg.norm(reference, axis=0)).T @ point["loading_raw"][:, ~design.identified]
    return -rows * ((overlap - overlap.T) ** 2).sum() / 4


def pointwise(design: Design, values: np.ndarray) -> Callable[[Point], np.ndarray]:
    rows, place = mixture.pack(values)
    return lambda point: mixture.pointwise(packed(structure.mixture(design, point)), rows)[place]


def grid_errors(model: MultivariateMeasurement, design: Design, data: pd.DataFrame, draws: Draws) -> np.ndarray:
    """The sd over draws of the change in log-likelihood from a shifted grid, and from one longer at either end."""
    nodes, values, sample = design.nodes, design.columns.matrix(data), points(thin(draws, 8))
    step = nodes[1] - nodes[0]
    grids = (
        nodes,
        np.append(nodes, nodes[-1] + step) - step / 2,
        np.append(nodes[0] - step * np.arange(3, 0, -1), nodes),
        np.append(nodes, nodes[-1] + step * np.arange(1, 4)),
    )
    totals = np.array(
        [
            [rows(point).sum() for point in sample]
            for rows in (pointwise(replace(design, nodes=grid), values) for grid in grids)
        ]
    )
    return np.nan_to_num(np.std(totals[1:] - totals[0], axis=1), nan=np.inf) * [0.5, 1, 1]


def revise(
    model: MultivariateMeasurement, design: Design, data: pd.DataFrame, draws: Draws, margin: float
) -> Design | None:
    most = MOST_NODES[len(design.factors) - 1] if model.link == "monotone" else 0
    if len(design.nodes) == most:
        return None
    coarse, low, high = margin * grid_errors(model, design, data, draws) > GRID_TOLERANCE
    if not (coarse or low or high):
        return None
    first, last = design.nodes[0] - 1.5 * low, design.nodes[-1] + 1.5 * high
    step = (design.nodes[1] - design.nodes[0]) / (1.35 if coarse and not (low or high) else 1)
    return replace(design, nodes=np.linspace(first, last, min(round((last - first) / step) + 1, most)))


def complete(
    model: MultivariateMeasurement, design: Design, data: pd.DataFrame, draws: Draws, rng: np.random.Generator
) -> Draws:
    """Match each draw's factors to those of one draw and then of their mean, and fix their signs and their order."""
    reference = draws["loading_raw"][0] if design.identified.all() else design.moments.loadings
    draws = relabel(model, draws, *align(draws["loading_raw"], reference))
    for _ in range(3 * design.identified.all()):
        draws = relabel(model, draws, *align(draws["loading_raw"], draws["loading_raw"].mean(axis=0)))
    skew, mean = (
        factor_law(draws).skew().mean(axis=0),
        draws["loading_raw"].mean(axis=0),
    )
    order = np.argsort(-np.sum(mean**2, axis=0)) if design.identified.all() else np.arange(len(skew))
    shape = len(draws["loading_raw"]), len(order)
    return relabel(
        model, draws, np.broadcast_to(order, shape), np.broadcast_to(np.where(skew[order] < 0, -1, 1), shape)
    )


def relabel(model: MultivariateMeasurement, draws: Draws, order: np.ndarray, sign: np.ndarray) -> Draws:
    """Reorder and reflect each draw's factors. A monotone link's knots are not symmetric, so it is never reflected."""
    each = np.arange(len(order))[:, None]
    sign = sign if model.link == "linear" else np.ones_like(sign)
    found = draws | {"loading_raw": (draws["loading_raw"].mT[each, order] * sign[..., None]).mT}
    for name in ("source_odds", "source_gap"):
        found[name] = np.where(sign[..., None] < 0, draws[name][each, order, ::-1], draws[name][each, order])
    found["link_slope"] = np.moveaxis(draws["link_slope"][each, :, order], 1, 2)
    if draws["factor_correlation_raw"].size:
        factor = correlation_factor(draws["factor_correlation_raw"], order.shape[1])[each, order] * sign[..., None]
        found["factor_correlation_raw"] = free_numbers(factor @ factor.mT)
    return found
