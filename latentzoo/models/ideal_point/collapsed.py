"""The form of IdealPoint that `fit` samples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.linalg import polar

from latentzoo.core.factor_model import FactorModel
from latentzoo.core.records import Draws, Point, Result, Sandwich, Target, packed, points, stack, thin
from latentzoo.identification import quartimin, signs
from latentzoo.likelihoods import grid, grid_packing
from latentzoo.likelihoods.grid_packing import MOST_NODES, Grid, GridData
from latentzoo.models.ideal_point import voters
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.generative import structure
from latentzoo.models.ideal_point.starts import is_targeted

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint

# An error with this sd in the log-likelihood moves a posterior mean by at most as many posterior sds.
GRID_TOLERANCE = 0.08

type Pointwise = Callable[[Point], np.ndarray]


def target(model: IdealPoint, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    if design.explicit:
        return voters.target(model, design, data)
    found = _on_a_grid(model, design, data, rng) if design.is_plain else FactorModel.target(model, design, data, rng)
    advice = "Where items are chosen to suit each row, a folded scale can fit best. Give the items' signs in `reverse`."
    return replace(found, rival_log_mass=np.inf, rival_advice=advice) if is_targeted(design, data) else found


def _on_a_grid(model: IdealPoint, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    rows, distinct = on_grid(design, data, design.grid, model.row_weights(data))
    found = Target(
        model.parameters(design), partial(one_trait, design), grid.likelihood, rows, model.starts(design, data, rng)
    )
    if not (survey := model.survey(data)):
        return found
    return replace(
        found, sandwich=Sandwich(lambda point, _: survey.totals(grid.pointwise(found.at(point), rows)[distinct]))
    )


def one_trait(design: Design, point: Point) -> grid.OneTrait:
    s = structure(design, point)
    intercepts, absent = np.repeat(point["item_intercept"], np.diff(design.answers.cut_edges)), design.outcome is None
    return grid.OneTrait(
        s.discrimination[:, 0],
        design.answers.cuts(point["cutpoint_gap"]) - intercepts,
        s.trait_coef[0],
        s.trait_root.ravel(),
        np.zeros(1) if absent else point["intercept_raw"],
        np.zeros(1) if absent else point["slope_raw"],
        np.zeros(len(design.correlation)) if absent else point["coef_raw"],
        point["sigma_raw"] if point["sigma_raw"].size else np.ones(1),
        design.outcomes.cuts(point["outcome_gap"]),
    )


def on_grid(
    design: Design, data: pd.DataFrame, nodes: Grid, weights: np.ndarray | None = None, with_outcome: bool = True
) -> tuple[GridData, np.ndarray]:
    """Any rows on any grid, and the distinct row that stands for each."""
    outcome = design.outcome.encode(data) if design.outcome and with_outcome else np.full(len(data), np.nan)
    answers, weights = design.answers.encode(data), np.ones(len(data)) if weights is None else weights
    return grid_packing.pack(design.answers, answers, design.predictors.matrix(data), outcome, weights, nodes)


def pointwise(design: Design, data: pd.DataFrame, nodes: Grid) -> Pointwise:
    """Each row's log-likelihood, with its trait summed out."""
    rows, distinct = on_grid(design, data, nodes)
    return lambda point: grid.pointwise(packed(one_trait(design, point)), rows)[distinct]


def grid_errors(model: IdealPoint, design: Design, data: pd.DataFrame, draws: Draws) -> tuple[float, float]:
    """The sd over draws of the change in log-likelihood from a finer grid, and from a wider one."""
    rows, reach, nodes = (
        on_grid(design, data, design.grid, model.row_weights(data))[0],
        design.grid.reach,
        design.grid.nodes,
    )
    extra = 8 * (1 + nodes // 32)
    grids = design.grid, Grid(reach, 2 * nodes), Grid(reach + extra * design.grid.spacing, nodes + 2 * extra)
    sample = [packed(one_trait(design, point)) for point in points(thin(draws, 16))]
    values = np.array(
        [[grid.pointwise(at, rows._replace(nodes=g.values())) @ rows.weight for at in sample] for g in grids]
    )
    finer, wider = np.std(values[1:] - values[0], axis=1)
    return finer, wider


def revise(model: IdealPoint, design: Design, data: pd.DataFrame, draws: Draws, margin: float) -> Design | None:
    if design.explicit or not design.is_plain or design.grid.nodes == MOST_NODES:
        return None
    finer, wider = margin * np.array(grid_errors(model, design, data, draws)) / GRID_TOLERANCE
    if max(finer, wider) <= 1:
        return None
    shrink = 1.15 if finer < 30 else 1.6
    reach = design.grid.reach * (1.25 if wider > 1 else 1)
    return replace(design, grid=Grid.spaced(reach, design.grid.spacing / (shrink if finer > 1 else 1)))


def as_fine_as(model: IdealPoint, design: Design, revised: Design) -> Design:
    return replace(design, grid=max(design.grid, revised.grid, key=lambda own: own.nodes))


def complete(model: IdealPoint, design: Design, data: pd.DataFrame, draws: Draws, rng: np.random.Generator) -> Draws:
    if design.explicit:
        draws = voters.completed(design, draws)
    if design.explicit and design.outcome:
        # The slope is per sd of the population, which these rows only estimate, given their covariates.
        count, rows = draws["trait"].shape
        noise = structure(design, draws).trait_root[:, 0, 0, 0]
        draws["population_sd"] = (rows / rng.chisquare(rows - 1, count)) ** (noise * np.sqrt(2 - noise**2) / 2)
        draws["population_mean"] = rng.normal(0, noise / np.sqrt(rows))
    return oriented(model, design, draws)


def match(model: IdealPoint, result: Result[IdealPoint, Design], truth: Point) -> Point:
    design, true = result.design, stack([truth])
    reference = structure(design, result.draws).loadings(design).mean(axis=0)
    overlap = reference.T @ structure(design, true).loadings(design)[0]
    if not model.is_exploratory:
        return points(_reflected(design, true, signs(np.diag(overlap))[None]))[0]
    return truth | {"rotation": polar(overlap)[0]} if design.explicit else points(_rotated(design, true, reference))[0]


def oriented(model: IdealPoint, design: Design, draws: Draws) -> Draws:
    """All draws of a trait are turned the same way, which is that of its anchor on the whole. Exploratory traits of
    many rows are instead rotated like those of the first draws.
    """
    if model.is_exploratory and not design.explicit:
        first = _rotated(design, thin(draws, 20), design.loadings)
        return _rotated(design, draws, structure(design, first).loadings(design).mean(axis=0))
    if design.keys:
        return draws
    each, traits = structure(design, draws).discrimination.T, np.arange(len(design.traits))
    axes = np.linalg.svd(each[..., :: 1 + each.shape[-1] // 100], full_matrices=False)[0][..., 0]
    sign = signs(np.einsum("kjd,kj->dk", each, axes))
    anchors = each[traits, design.anchors].T * signs(design.loadings[design.anchors, traits])
    for k, rows in enumerate(design.anchor_rows):
        if rows and design.explicit:
            anchors[:, k] = voters.traits(design, draws)[:, rows, k].mean(axis=1)
    return _reflected(design, draws, sign * signs(np.mean(sign * anchors, axis=0)))


def _reflected(design: Design, draws: Draws, sign: np.ndarray) -> Draws:
    later, earlier = np.tril_indices(len(design.traits), -1)
    flips = {
        "discrimination_raw": sign[:, np.nonzero(design.pattern)[1]],
        "trait_coef_raw": np.repeat(sign, len(design.correlation), axis=1),
        "slope_raw": np.tile(sign, len(design.outcomes.columns)),
        "moderation_raw": np.tile(sign, len(design.moderators)),
        "correlation_raw": (sign[:, later] * sign[:, earlier])[:, : draws["correlation_raw"].shape[1]],
        "trait": sign if len(design.traits) == 1 else sign[:, None],
    }
    return draws | {name: draws[name] * flip for name, flip in flips.items() if name in draws}


def _rotated(design: Design, draws: Draws, reference: np.ndarray) -> Draws:
    draws = {name: x for name, x in draws.items() if name != "rotation"}
    s = structure(design, draws)
    root = np.linalg.cholesky(s.covariance(design))
    return draws | {"rotation": quartimin(s.loadings(design) @ root, reference) @ np.linalg.inv(root)}
