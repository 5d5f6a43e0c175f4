"""A named graph: its canonical form, the members of its class, and which of its effects they agree on."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.errors import InputError, listing, unknown
from latentzoo.identification.equivalence import Choice, effects, equivalent_models, signature
from latentzoo.identification.graphs import ZERO, Graph, reachable
from latentzoo.models.causal_graph import paths
from latentzoo.models.causal_graph.layout import Layout

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph

MOST_COLUMNS = 9
MOST_HIDDEN = 6
MOST_CONFOUNDED = 12
KINDS = ("direct", "total")


class GraphFields(NamedTuple):
    """The fields of a model that decide its structure, as a key for the cache."""

    observed: tuple[str, ...]
    measured: tuple[str, ...]
    hidden: tuple[str, ...]
    edges: tuple[str, ...]
    covariates: tuple[str, ...]
    required: tuple[str, ...]
    forbidden: tuple[str, ...]


class Effect(NamedTuple):
    kind: int
    effect: int
    cause: int
    members: list[int]
    """One member for each value that it takes."""


def _arrows(texts: Sequence[str], names: Sequence[str]) -> Iterator[tuple[int, str, int]]:
    for text in texts:
        parts = [part.strip() for part in re.split("(<?->)", text)]
        if len(parts) < 3 or not all(parts):
            raise InputError(f"The edge {text!r} must be written like 'x -> y' or 'x <-> y'.")
        for name in parts[::2]:
            if name not in names:
                raise unknown("observed, measured or hidden variable", name, names)
        for arrow, (left, right) in zip(parts[1::2], pairwise(parts[::2])):
            yield names.index(left), arrow, names.index(right)


def parse_edges(texts: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """[i, j]: whether there is an edge j -> i. Each pair `a <-> b` adds a variable, which is their common cause."""
    arrows = list(_arrows(texts, names))
    confounded = sorted({tuple(sorted([left, right])) for left, arrow, right in arrows if arrow == "<->"})
    edges = np.zeros((len(names) + len(confounded),) * 2, bool)
    for parent, arrow, child in arrows:
        edges[child, parent] |= arrow == "->"
    for cause, pair in enumerate(confounded, start=len(names)):
        edges[list(pair), cause] = True
    return edges


def parse_known(texts: Sequence[str], columns: Sequence[str]) -> np.ndarray:
    """`required` or `forbidden` edges."""
    edges = parse_edges(texts, columns)
    if len(edges) > len(columns):
        raise InputError(f"`required` and `forbidden` take only edges like 'x -> y', not {listing(texts)}.")
    return edges


def refuse_cycles(edges: np.ndarray, names: Sequence[str]) -> None:
    if (looped := np.diag(reachable(edges))).any():
        raise InputError(f"The edges make a cycle through {listing(np.array(names)[looped])}. Remove one of them.")


def edge_texts(edges: np.ndarray, names: Sequence[str]) -> list[str]:
    """The cause behind `a <-> b` is written so, if its children are still those two."""
    texts = []
    for parent in np.flatnonzero(edges.any(axis=0)).tolist():
        children = [names[child] for child in np.flatnonzero(edges[:, parent]).tolist()]
        is_pair = " <-> " in names[parent] and len(children) == 2
        texts += [" <-> ".join(children)] if is_pair else [f"{names[parent]} -> {child}" for child in children]
    return texts


@dataclass(frozen=True)
class Structure:
    names: list[str]
    """The columns, then the hidden variables. The cause behind `a <-> b` has that for its name."""
    graph: Graph
    """Canonical, with generic weights."""
    required: np.ndarray
    forbidden: np.ndarray

    @classmethod
    def of(cls, model: CausalGraph) -> Structure:
        return _known_structure(GraphFields(*(tuple(getattr(model, name)) for name in GraphFields._fields)))

    @classmethod
    def _of(cls, model: GraphFields) -> Structure:
        columns = [*model.observed, *model.measured]
        names = [*columns, *model.hidden]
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
        if len(edges) - len(names) > MOST_CONFOUNDED:
            raise InputError(
                f"The limit is {MOST_CONFOUNDED} pairs joined by '<->'. Give some a `hidden` cause instead."
            )
        names += [" <-> ".join(names[i] for i in np.flatnonzero(children)) for children in edges.T[len(names) :]]
        refuse_cycles(edges, names)
        graph, kept = Graph.generic(edges, np.isin(columns, model.measured)).canonical()
        # Paths through a hidden variable leave proportional weights, but the fit takes each edge as free.
        graph = Graph.generic(graph.edges, graph.measured)
        found = cls(
            [*columns, *(names[len(columns) + h] for h in kept)],
            graph,
            *(parse_known(x, columns) for x in (model.required, model.forbidden)),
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
    def covariances_identify(self) -> np.ndarray:
        """Shape (kinds, effect, cause), over all variables."""
        return paths.identified(paths.path_model(self.graph))

    @cached_property
    def by_covariances(self) -> np.ndarray:
        """For each of `effects`."""
        known = self.covariances_identify
        return np.array([len(e.members) == 1 and known[e.kind, e.effect, e.cause] for e in self.effects], dtype=bool)

    @cached_property
    def shared_hidden(self) -> list[int]:
        """The hidden variables that have the same direct effects in every member, up to sign."""
        size = self.graph.columns
        own, others = abs(self.graph.weights[:size]), [abs(graph.weights[:size, size:]) for _, graph in self.others]
        return [
            h
            for h in range(size, len(self.names))
            if all((abs(other - own[:, [h]]) < ZERO).all(axis=0).any() for other in others)
        ]

    def without(self, absent: np.ndarray) -> Structure:
        """The same variables, less the marked ones of `layout.edges`."""
        edges = self.layout.weights(1.0 * ~absent) > 0
        return replace(self, graph=Graph.generic(edges, self.graph.measured), required=np.zeros_like(self.required))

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


_known_structure = lru_cache(32)(Structure._of)
