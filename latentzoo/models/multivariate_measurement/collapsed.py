"""The form of MultivariateMeasurement that `fit` samples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.records import Coordinates, Draws, Point, Sandwich, Target, packed, points, thin
from latentzoo.identification import align, congruence, signs
from latentzoo.likelihoods import mixture, nodes
from latentzoo.likelihoods.gaussian import sort_rows
from latentzoo.models.multivariate_measurement import structure
from latentzoo.models.multivariate_measurement.correlated import by_moments, with_laws
from latentzoo.models.multivariate_measurement.cross_moments import skewed_components
from latentzoo.models.multivariate_measurement.design import Design, regression
from latentzoo.models.multivariate_measurement.generative import parameters, start
from latentzoo.priors.correlation import correlation_factor, free_numbers
from latentzoo.priors.covariance import from_entries, to_entries

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement

GRID_TOLERANCE = 0.15
# For each parameter. With fewer, the noise in the sandwich is enough to spoil a posterior that was right.
SANDWICH_ROWS = 10
# By the number of factors: the cost is nodes to that power.
MOST_NODES = (200, 96, 44)


def target(model: MultivariateMeasurement, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    values = regression(design.columns.matrix(data), design.regressors(data), model.row_weights(data))[1]
    candidates = [design.moments.loadings]
    if design.identified.all():
        turned = skewed_components(values[:, design.measured], len(design.factors), rng)[0]
        candidates.append(turned[:, align(turned, candidates[0])[0]])
    starts = [start(model, design, data, loadings)[0] for loadings in candidates]

    def same_answer(one: Point, other: Point) -> bool:
        return bool(
            abs(congruence(one["loading_raw"], other["loading_raw"])).max(axis=1)[design.identified].min(initial=1)
            > 0.98
        )

    # A few normals only approximate a factor, and errors need not be normal: the sandwich allows for both.
    enough = len(values) >= SANDWICH_ROWS * sum(p.size for p in parameters(model, design))
    each, survey, sandwich = pointwise(design, data), model.survey(data), None
    if survey or (enough and design.identified.all()):
        sandwich = Sandwich(lambda point, _: survey.totals(each(point)) if survey else each(point))
    (integrator, natural), (rows, place) = _integrator(design), sorted_rows(design, data, model.row_weights(data))
    found = Target(
        parameters(model, design),
        natural,
        integrator.likelihood,
        rows,
        starts,
        partial(_held_rotation, design, len(values)),
        coordinates=_covariance_entries(design),
        sandwich=sandwich,
        same_answer=same_answer,
        short_first_run=True,
    )
    return by_moments(found, model, design, data, place) if model.correlated else found


def _covariance_entries(design: Design) -> Coordinates:
    """Many factors can take over nearly all of some combination of a block's errors."""
    names, sizes = ("error_sd_raw", "error_correlation_raw"), list(map(len, design.members))

    def converted(convert: Callable, point: Point) -> Any:
        return convert(*(point[name] for name in names), sizes)

    return Coordinates(
        lambda moved: dict(zip(names, converted(from_entries, moved))),
        lambda free: dict(zip(names, converted(to_entries, free))),
        lambda moved: converted(from_entries, moved)[2],
    )


def _integrator(design: Design) -> tuple[Any, Callable]:
    return (
        (nodes, partial(structure.on_nodes, design))
        if len(design.nodes)
        else (mixture, partial(structure.mixture, design))
    )


def sorted_rows(design: Design, data: pd.DataFrame, weights: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
    values, weights = design.columns.matrix(data), np.ones(len(data)) if weights is None else weights
    if not len(design.nodes):
        rows, place = sort_rows(values, design.regressors(data), weights)
        return mixture.in_blocks(rows, design.block), place
    return nodes.in_lanes(values, weights)


def _held_rotation(design: Design, rows: int, point: Point) -> Any:
    """Factors without skew can turn into each other freely. Nothing reported depends on that, so hold it still."""
    reference = design.moments.loadings[:, ~design.identified]
    overlap = (reference / np.linalg.norm(reference, axis=0)).T @ point["loading_raw"][
        design.measured, ~design.identified
    ]
    return -rows * ((overlap - overlap.T) ** 2).sum() / 4


def pointwise(design: Design, data: pd.DataFrame) -> Callable[[Point], np.ndarray]:
    (rows, place), (integrator, natural) = sorted_rows(design, data), _integrator(design)
    return lambda point: integrator.pointwise(packed(natural(point)), rows)[place]


def grid_errors(model: MultivariateMeasurement, design: Design, data: pd.DataFrame, draws: Draws) -> np.ndarray:
    """The sd over draws of the change in log-likelihood from a shifted grid, and from one longer at either end."""
    own, sample = design.nodes, points(thin(draws, 8))
    step = own[1] - own[0]
    grids = (
        own,
        np.append(own, own[-1] + step) - step / 2,
        np.append(own[0] - step * np.arange(3, 0, -1), own),
        np.append(own, own[-1] + step * np.arange(1, 4)),
    )
    totals = np.array(
        [
            [rows(point).sum() for point in sample]
            for rows in (pointwise(replace(design, nodes=grid), data) for grid in grids)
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


def as_fine_as(model: MultivariateMeasurement, design: Design, revised: Design) -> Design:
    is_alike = len(design.nodes) and len(revised.nodes) and design.factors == revised.factors
    return replace(design, nodes=revised.nodes) if is_alike else design


def complete(
    model: MultivariateMeasurement, design: Design, data: pd.DataFrame, draws: Draws, rng: np.random.Generator
) -> Draws:
    """Match each draw's factors to those of one draw and then of their mean, and fix their order and directions."""

    def loadings(draws: Draws) -> np.ndarray:
        return draws["loading_raw"][:, design.measured]

    draws = with_laws(model, design, draws) if "skew_raw" in draws else draws
    is_known = design.identified.all()
    draws = relabel(model, draws, *align(loadings(draws), loadings(draws)[0] if is_known else design.moments.loadings))
    for _ in range(3 * is_known):
        draws = relabel(model, draws, *align(loadings(draws), loadings(draws).mean(axis=0)))
    some = thin(draws, 200)
    reported, shape = structure.Reported.of(design, some), draws["source_tilt"].shape
    order = np.argsort(-reported.shares(design, some).mean(axis=0)) if is_known else np.arange(shape[1])
    mean = reported.loading.mean(axis=0)[design.measured][:, order]
    direction = np.tile(signs(mean[abs(mean).argmax(axis=0), range(shape[1])]), (shape[0], 1))
    return relabel(model, draws, np.broadcast_to(order, shape), np.ones(shape)) | {"direction": direction}


def relabel(model: MultivariateMeasurement, draws: Draws, order: np.ndarray, sign: np.ndarray) -> Draws:
    """Reorder and reflect each draw's factors. A monotone link's knots are not symmetric, so it is never reflected."""
    each = np.arange(len(order))[:, None]
    sign = sign if model.link == "linear" else np.ones_like(sign)
    found = draws | {"loading_raw": (draws["loading_raw"].mT[each, order] * sign[..., None]).mT}
    for name in ("source_odds", "source_gap"):
        found[name] = np.where(sign[..., None] < 0, draws[name][each, order, ::-1], draws[name][each, order])
    found["source_tilt"] = draws["source_tilt"][each, order] * sign
    found["link_slope"] = np.moveaxis(draws["link_slope"][each, :, order], 1, 2)
    if draws["factor_correlation_raw"].size:
        factor = correlation_factor(draws["factor_correlation_raw"], order.shape[1])[each, order] * sign[..., None]
        found["factor_correlation_raw"] = free_numbers(factor @ factor.mT)
    return found
