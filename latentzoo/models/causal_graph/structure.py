"""A named graph: its canonical form, the members of its class, and which of its effects they agree on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.errors import InputError, listing, unknown
from latentzoo.identification.equivalence import Choice, effects, equivalent_models, signature
from latentzoo.identification.graphs import ZERO, Graph, reachable

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph

MOST_COLUMNS = 9
MOST_HIDDEN = 6
KINDS = ("direct", "total")


class Layout(NamedTuple):
    """A graph for the kernels. Its parameters are the edges' weights, then the sds of the sources that have one."""

    edges: np.ndarray
    """(edges, 2): child and parent."""
    errors: np.ndarray
    """The measured columns that have children. Sources are every variable's noise, then these errors."""
    sizes: np.ndarray
    """The numbers of columns and of variables. Hidden variables' noises have sd 1."""

    @classmethod
    def of(cls, edges: np.ndarray, measured: np.ndarray) -> Layout:
        errors = np.flatnonzero(measured & edges[:, : len(measured)].any(axis=0))
        return cls(np.ascontiguousarray(np.argwhere(edges)), errors, np.array([len(measured), len(edges)]))

    def weights(self, flat: np.ndarray) -> np.ndarray:
        """Keeps leading axes."""
        matrix = np.zeros((*flat.shape[:-1], self.sizes[1], self.sizes[1]))
        matrix[..., *self.edges.T] = flat
        return matrix

    def loadings(self, flat: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From unit-variance sources to the variables' true values, and to the columns."""
        (columns, count), lead = self.sizes, flat.shape[:-1]
        own = np.concatenate([sd[..., :columns], np.ones((*lead, count - columns))], axis=-1)
        true = np.zeros((*lead, count, count + len(self.errors)))
        true[..., :count] = np.linalg.inv(np.eye(count) - self.weights(flat)) * own[..., None, :]
        seen = true[..., :columns, :].copy()
        seen[..., self.errors, count + np.arange(len(self.errors))] = sd[..., columns:]
        return true, seen


class Effect(NamedTuple):
    kind: int
    effect: int
    cause: int
    members: list[int]
    """One member for each value that it takes."""


def parse_edges(texts: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """[i, j]: whether there is an edge j -> i."""
    edges = np.zeros((len(names), len(names)), bool)
    for text in texts:
        chain = [part.strip() for part in text.split("->")]
        if len(chain) < 2 or not all(chain):
            raise InputError(f"The edge {text!r} must be written like 'x -> y'.")
        for name in chain:
            if name not in names:
                raise unknown("observed, measured or hidden variable", name, names)
        for parent, child in pairwise(chain):
            edges[names.index(child), names.index(parent)] = True
    return edges


def refuse_cycles(edges: np.ndarray, names: Sequence[str]) -> None:
    if (looped := np.diag(reachable(edges))).any():
        raise InputError(f"The edges make a cycle through {listing(np.array(names)[looped])}. Remove one of them.")


def edge_texts(edges: np.ndarray, names: Sequence[str]) -> list[str]:
    return [f"{names[parent]} -> {names[child]}" for parent, child in np.argwhere(edges.T)]


@dataclass(frozen=True)
class Structure:
    names: list[str]
    graph: Graph
    """Canonical, with generic weights."""
    required: np.ndarray
    forbidden: np.ndarray

    @classmethod
    def of(cls, model: CausalGraph) -> Structure:
        columns, names = model.columns, [*model.columns, *model.hidden]
        if repeated := {name for name in names if [*names, *model.covariates].count(name) > 1}:
            raise InputError(
                f"{listing(sorted(repeated))} is declared twice. A variable is observed, measured, hidden "
                "or a covariate."
            )
        if not 2 <= len(columns) <= MOST_COLUMNS or len(model.hidden) > MOST_HIDDEN:
            raise InputError(
                f"The graph has {len(columns)} columns and {len(model.hidden)} hidden variables. It takes "
                f"2 to {MOST_COLUMNS} "
                f"columns and up to {MOST_HIDDEN} hidden variables; other columns can be `covariates`."
            )
        edges = parse_edges(model.edges, names)
        refuse_cycles(edges, names)
        graph, kept = Graph.generic(edges, np.isin(columns, model.measured)).canonical()
        # Paths through a hidden variable leave proportional weights, but the fit takes each edge as free.
        graph = Graph.generic(graph.edges, graph.measured)
        found = cls(
            [*columns, *(model.hidden[h] for h in kept)],
            graph,
            *(parse_edges(x, columns) for x in (model.required, model.forbidden)),
        )
        if not found.admits(graph.edges):
            raise InputError("`edges` lacks a `required` edge, or has a `forbidden` one. Make them agree.")
        return found

    def admits(self, edges: np.ndarray) -> bool:
        own = edges[: self.graph.columns, : self.graph.columns]
        return not (self.required & ~own).any() and not (self.forbidden & own).any()

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.graph.edges, self.graph.measured)

    @cached_property
    def others(self) -> list[tuple[Choice, Graph]]:
        """The class's members after the given graph, which is the first."""
        cogent = np.flatnonzero(~self.graph.mleaf).tolist()
        own = set(zip(cogent, range(len(cogent))))
        members = equivalent_models(self.graph.reduced_mixing(), self.graph.measured)
        return [(c, graph) for c, graph in members if set(zip(c.centers, c.noises)) != own and self.admits(graph.edges)]

    @property
    def member_edges(self) -> list[np.ndarray]:
        return [self.graph.edges, *(graph.edges for _, graph in self.others)]

    def member_effects(self, weights: np.ndarray) -> np.ndarray:
        """Shape (..., members, kinds, effect, cause), from the given graph's weights."""
        size = self.graph.columns
        reduced = np.linalg.inv(np.eye(weights.shape[-1]) - weights)[..., :size, self.graph.sources]
        return np.stack(
            [effects(each, size) for each in (weights, *(choice.weights(reduced) for choice, _ in self.others))],
            axis=-4,
        )

    @cached_property
    def effects(self) -> list[Effect]:
        """Those that are not zero in some member, by kind and then by cause."""
        values, found = self.member_effects(self.graph.weights), []
        for kind, cause, effect in np.argwhere((abs(values) > ZERO).any(axis=0).mT):
            distinct = np.unique(values[:, kind, effect, cause].round(7) + 0.0, return_index=True)[1]
            found.append(Effect(kind, effect, cause, sorted(distinct.tolist())))
        return found

    @cached_property
    def by_covariances(self) -> np.ndarray:
        """For each of `effects`, whether no change of the parameters moves it without moving a covariance."""
        layout, count = self.layout, len(self.layout.edges)
        at = np.concatenate(
            [self.graph.weights[*layout.edges.T], np.linspace(0.7, 1.2, self.graph.columns + len(layout.errors))]
        )
        steps = at + 1e-20j * np.eye(len(at))
        weights = layout.weights(steps.real[:, :count]) + 1j * layout.weights(steps.imag[:, :count])
        size, hidden = self.graph.columns, len(self.names) - self.graph.columns
        mixing = (
            np.linalg.inv(np.eye(len(self.names)) - weights)[:, :size]
            * np.pad(steps[:, count : count + size], ((0, 0), (0, hidden)), constant_values=1)[:, None]
        )
        covariance = mixing @ mixing.mT
        covariance[:, layout.errors, layout.errors] += steps[:, count + size :] ** 2
        directions, strengths, _ = np.linalg.svd(covariance.imag.reshape(len(at), -1) * 1e20)
        free = directions[:, np.sum(strengths > 1e-7) :]
        slopes = effects(weights, size).imag * 1e20
        return np.array(
            [
                len(e.members) == 1 and np.all(abs(slopes[:, e.kind, e.effect, e.cause] @ free) < 1e-6)
                for e in self.effects
            ],
            dtype=bool,
        )

    def twins(self) -> list[list[int]]:
        """Sets of members that have the same edges, and differ only in their weights."""
        sets: dict[tuple, list[int]] = {}
        for member, edges in enumerate(self.member_edges):
            sets.setdefault(signature(edges, self.graph.columns), []).append(member)
        return [members for members in sets.values() if len(members) > 1]

    def identification(self) -> pd.DataFrame:
        rows = [
            (self.names[e.cause], self.names[e.effect], KINDS[e.kind], len(e.members) == 1, len(e.members), plain)
            for e, plain in zip(self.effects, self.by_covariances)
        ]
        return pd.DataFrame(rows, columns=["cause", "effect", "kind", "identified", "values", "by_covariances"])
