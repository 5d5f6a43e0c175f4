"""Each effect of a fitted graph: its draws, what it rests on, and how strongly the data identify it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from latentzoo.core.records import Draws, Result, once
from latentzoo.identification import equivalence
from latentzoo.models.causal_graph.design import LEAST_F, Design
from latentzoo.models.causal_graph.generative import sampled_layout
from latentzoo.models.causal_graph.layout import Layout
from latentzoo.models.causal_graph.paths import generic, identified, path_model
from latentzoo.models.causal_graph.regression import Equation, ReducedForm, equation_for
from latentzoo.models.causal_graph.structure import KINDS, Structure

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph

type Basis = Literal["covariances", "higher cumulants", "nothing"]


class Estimate(NamedTuple):
    """One value of one effect. Variables are numbered as in `Structure.names`."""

    cause: int
    effect: int
    kind: int
    """A place in `KINDS`. A hidden variable's effects are direct ones."""
    member: int
    values: int
    """How many it takes in the class."""
    rests_on: Basis
    draws: np.ndarray
    """In the data's units."""
    unit: float
    """Of a standardised effect."""

    def described(self, names: list[str], columns: int) -> tuple[str, str]:
        """Its kind and its label, as in the summary."""
        label = f"{names[self.cause]} -> {names[self.effect]}" + f" | member {self.member + 1}" * (self.values > 1)
        return "hidden" if self.cause >= columns else KINDS[self.kind], label


def estimates(model: CausalGraph, design: Design, draws: Draws) -> list[Estimate]:
    structure, size = Structure.of(model), len(model.columns)
    scale = np.pad(design.adjusted.scaling.scale, (0, len(structure.names) - size), constant_values=1)
    plain, higher = _path_weights(model, design, draws), None
    if design.highest > 2:
        higher = structure.layout.weights(draws["weight_raw"])
        members = _member_effects(structure, higher)
    from_paths = None if plain is None else equivalence.effects(plain, size)

    found = []

    def add(cause: int, effect: int, kind: int, member: int, values: int, basis: Basis, raw: np.ndarray) -> None:
        unit = scale[effect] / scale[cause]
        found.append(Estimate(cause, effect, kind, member, values, basis, raw.round(12) * unit, unit))

    for e, by_covariances in zip(structure.effects, structure.by_covariances):
        if by_covariances and from_paths is not None:
            add(e.cause, e.effect, e.kind, 0, 1, "covariances", from_paths[:, e.kind, e.effect, e.cause])
        elif higher is None:
            add(e.cause, e.effect, e.kind, 0, 1, "nothing", np.full(len(draws["weight_raw"]), np.nan))
        else:
            for member in e.members:
                own = members[:, member, e.kind, e.effect, e.cause]
                add(e.cause, e.effect, e.kind, member, len(e.members), "higher cumulants", own)
    for h in (h for h in structure.shared_hidden if structure.names[h] in model.hidden):
        for child in np.flatnonzero(structure.graph.edges[:, h]).tolist():
            if plain is not None and plain[:, child, h].any() and structure.covariances_identify[0, child, h]:
                add(h, child, 0, 0, 1, "covariances", plain[:, child, h])
            elif higher is not None and design.cumulants and design.cumulants.gaussian <= 1:
                add(h, child, 0, 0, 1, "higher cumulants", higher[:, child, h] * draws.get("hidden_stretch", 1.0))
    return found


def _path_weights(model: CausalGraph, design: Design, draws: Draws) -> np.ndarray | None:
    """The weights that rest on covariances, if any are to be used. A draw from the priors has one set for all."""
    if design.covariances and "path_weight_raw" in draws:
        return design.covariances.paths.layout.weights(draws["path_weight_raw"])
    if design.covariances and model.moments != "higher":
        return sampled_layout(model, design).weights(draws["weight_raw"])
    return None


def _member_effects(structure: Structure, weights: np.ndarray) -> np.ndarray:
    values = structure.member_effects(weights)
    for twins in structure.twins():
        # A chain may pass between members that have the same edges. Sorting keeps each draw's set whole.
        flat = values[:, twins].reshape(len(values), len(twins), -1)
        order = np.argsort(flat[..., np.median(np.ptp(flat, axis=1), axis=0).argmax()], axis=1)
        values[:, twins] = np.take_along_axis(values[:, twins], order[..., None, None, None], axis=1)
    return values


@dataclass(frozen=True)
class Effect:
    """An estimate, with the regressions that stand beside it and any reason to doubt its posterior."""

    estimate: Estimate
    least_squares: Equation | None
    two_stage: Equation | None
    reduced: ReducedForm | None
    unclear: list[str]
    """The edges that identify it, but that may be zero."""
    rivals: np.ndarray | None
    """(draws, values): its standardised values without those edges, unless it could then be anything."""

    @property
    def weak(self) -> bool:
        return self.reduced.first_stage_f() < LEAST_F if self.reduced else bool(self.unclear)

    def interval(self, probability: float) -> tuple[float, float]:
        """The posterior's, unless weak identification would make that too narrow."""
        draws, unit = self.estimate.draws[:, None], self.estimate.unit
        if self.weak and self.reduced:
            lower, upper = self.reduced.interval(probability)
            return lower * unit, upper * unit
        if self.weak and self.rivals is None:
            return -np.inf, np.inf
        if self.weak and self.rivals is not None:
            draws = np.hstack([draws, self.rivals * unit])
        lower, upper = np.quantile(draws, [(1 - probability) / 2, (1 + probability) / 2], axis=0)
        return lower.min(), upper.max()


@once
def assessed(result: Result[CausalGraph, Design]) -> list[Effect]:
    model, design, structure = result.model, result.design, Structure.of(result.model)
    rows = design.adjusted.rows(result.data)
    size, whole = len(model.columns), path_model(structure.graph)
    at = whole.point(generic(whole))
    weights, covariance = whole.layout.weights(at["weight_raw"])[:size, :size], whole.covariances(at).seen
    generic_effects = equivalence.effects(weights, size)

    @cache
    def by_covariances(paths_of: str) -> tuple[list[str], np.ndarray]:
        paths = design.covariances.paths if design.covariances and paths_of != "whole" else whole
        absent = _unclear(result.draws.get(paths_of, result.draws["weight_raw"]))
        return _edge_names(structure, paths.layout, absent), identified(paths, absent)

    @cache
    def by_cumulants() -> tuple[list[str], Structure, np.ndarray]:
        absent = _unclear(result.draws["weight_raw"])
        sparser = structure.without(absent)
        members = _member_effects(sparser, structure.layout.weights(result.draws["weight_raw"] * ~absent))
        return _edge_names(structure, structure.layout, absent), sparser, members

    found = []
    for e in estimates(model, design, result.draws):
        plain = two_stage = equation = reduced = rivals = None
        unclear: list[str] = []
        if e.cause < size:
            equation = equation_for(e.cause, e.effect, generic_effects[e.kind, e.effect, e.cause], weights, covariance)
            parents = [
                j for j in np.flatnonzero(weights[e.effect]).tolist() if j != e.cause and KINDS[e.kind] == "direct"
            ]
            regressors = equation.regressors if equation else [e.cause, *parents]
            plain = Equation(e.effect, regressors, regressors)
        if equation and e.values == 1:
            two_stage = equation if equation.instrumented else None
            reduced = two_stage and ReducedForm.of(two_stage, rows)
        elif e.rests_on == "covariances" or (design.cumulants and design.cumulants.gaussian > 1):
            edges, known = by_covariances("path_weight_raw" if e.rests_on == "covariances" else "whole")
            lost = structure.covariances_identify[e.kind, e.effect, e.cause] and not known[e.kind, e.effect, e.cause]
            unclear = edges if lost else []
        elif e.rests_on == "higher cumulants" and _unclear(result.draws["weight_raw"]).any():
            edges, sparser, members = by_cumulants()
            if e.cause >= size:
                unclear = [] if e.cause in sparser.shared_hidden else edges
            elif any(x[:3] == (e.kind, e.effect, e.cause) and len(x.members) > e.values for x in sparser.effects):
                unclear, rivals = edges, members[:, :, e.kind, e.effect, e.cause]
        found.append(Effect(e, plain, two_stage, reduced, unclear, rivals))
    return found


def _unclear(weights: np.ndarray) -> np.ndarray:
    """Judged by size, since a hidden variable's sign is a convention."""
    return abs(weights).mean(axis=0) ** 2 < LEAST_F * abs(weights).var(axis=0)


def _edge_names(structure: Structure, layout: Layout, marked: np.ndarray) -> list[str]:
    return [f"{structure.names[parent]} -> {structure.names[child]}" for child, parent in layout.edges[marked]]
