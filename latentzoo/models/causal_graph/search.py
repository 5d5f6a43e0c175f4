"""A best-first search over graphs, scored by their misfit to the cumulants plus a price for each parameter."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from latentzoo.identification.equivalence import equivalent_models, signature
from latentzoo.identification.graphs import Graph, reachable
from latentzoo.models.causal_graph.descent import Solution, best_fit, random_start
from latentzoo.models.causal_graph.layout import Layout
from latentzoo.models.causal_graph.packing import Evidence

type Start = tuple[np.ndarray, np.ndarray]

# By the number of columns: how many graphs have their neighbours tried, and from how many causal orders.
EXPANSIONS = {2: 10, 3: 40, 4: 150, 5: 300, 6: 300}
ORDERS = 40
VISITS = 3
FINALISTS = 20


class Candidate(NamedTuple):
    score: float
    parameters: int
    edges: np.ndarray
    solution: Solution


@dataclass(frozen=True)
class Space:
    """The graphs that may be considered."""

    measured: np.ndarray
    required: np.ndarray
    forbidden: np.ndarray
    roots: np.ndarray
    most_hidden: int

    def admits(self, edges: np.ndarray) -> bool:
        size = len(self.measured)
        own = edges[:size, :size]
        if (self.required & ~own).any() or (self.forbidden & own).any() or edges[:size][self.roots].any():
            return False
        return bool(np.all(edges[:, size:].sum(axis=0) > 1)) and not reachable(own).trace()


class Search:
    def __init__(
        self, evidence: Evidence, values: np.ndarray, space: Space, rng: np.random.Generator, spread: Callable
    ) -> None:
        self.evidence, self.space, self.rng, self.spread = evidence, space, rng, spread
        self.size, self.price, self.correlation = values.shape[1], np.log(len(values)), values.T @ values / len(values)
        self.found: dict[tuple, Candidate] = {}
        self._visits: Counter[tuple] = Counter()
        self._queue: list[tuple[float, tuple]] = []

    def classes(self) -> list[Candidate]:
        """The best member of each leading class, best first."""
        for edges in self._seeds():
            self._prune(edges)
        for _ in range(EXPANSIONS[self.size]):
            while self._queue and self._queue[0][0] > self.found[self._queue[0][1]].score + 1:
                heapq.heappop(self._queue)
            if self._queue:
                self._try(self._neighbours(self.found[heapq.heappop(self._queue)[1]]), extra=1)
        finalists = sorted(self.found.values(), key=lambda candidate: candidate.score)[:FINALISTS]
        self._try(((c.edges, (c.solution.weights, c.solution.sd)) for c in finalists), extra=12, always=True)

        best: dict[tuple, Candidate] = {}
        for candidate in sorted(self.found.values(), key=lambda candidate: candidate.score)[: 10 * FINALISTS]:
            graph = Graph.generic(candidate.edges, self.space.measured)
            members = {
                signature(member.edges, self.size)
                for _, member in equivalent_models(graph.reduced_mixing(), graph.measured)
            }
            # A graph that is not in its own class has a simpler equivalent, which is a candidate itself.
            if signature(candidate.edges, self.size) in members:
                best.setdefault(min(members), candidate)
        return list(best.values())

    def _try(
        self, graphs: Iterator[tuple[np.ndarray, Start | None]], extra: int, always: bool = False
    ) -> list[Candidate]:
        """Fit each graph from its given start and `extra` random ones, and keep whatever improves."""
        jobs = []
        for edges, start in graphs:
            key = signature(edges, self.size)
            if (always or self._visits[key] < VISITS) and self.space.admits(edges):
                self._visits[key] += 1
                jobs.append(
                    (
                        key,
                        edges,
                        [
                            *([start] if start else []),
                            *(random_start(edges, self.correlation, self.rng) for _ in range(extra)),
                        ],
                    )
                )
        candidates = list(self.spread(lambda job: self._fit(*job[1:]), jobs))
        for (key, *_), candidate in zip(jobs, candidates):
            known = self.found[key].score if key in self.found else np.inf
            if candidate.score < known:
                self.found[key] = candidate
            if candidate.score < known - 1:
                heapq.heappush(self._queue, (candidate.score, key))
        return candidates

    def _fit(self, edges: np.ndarray, starts: list[Start]) -> Candidate:
        layout = Layout.of(edges, self.space.measured)
        solution, parameters = best_fit(self.evidence, layout, starts, steps=25), count_parameters(layout)
        return Candidate(solution.misfit + self.price * parameters, parameters, edges, solution)

    def _seeds(self) -> list[np.ndarray]:
        """The required edges alone, and the full graphs of some causal orders, with and without hidden causes."""
        space, orders = self.space, list(permutations(range(self.size)))
        ranks = [np.array(orders[i]) for i in self.rng.permutation(len(orders))]
        ranks = [rank for rank in ranks if not (space.required & (rank[:, None] <= rank)).any()][:ORDERS]
        seeds = [space.required]
        for number, rank in enumerate(ranks * (1 + (len(ranks) < ORDERS))):
            edges = np.pad(
                (rank[:, None] > rank) & ~space.forbidden,
                (0, (number + number // len(ranks)) % (space.most_hidden + 1)),
            )
            edges[: self.size, self.size :] = True
            edges[: self.size][space.roots] = False
            seeds.append(edges)
        return seeds

    def _prune(self, edges: np.ndarray) -> None:
        """Drop the weakest edges one at a time, for as long as that does little harm."""
        steps = self._try(iter([(edges, None)]), extra=4, always=True)
        while steps:
            current = min(steps, key=lambda candidate: candidate.score)
            pairs = np.argwhere(current.edges)[np.argsort(abs(current.solution.weights[current.edges]))[:3]]
            steps = self._try((self._toggled(current, [tuple(pair)]) for pair in pairs), extra=0, always=True)
            steps = [step for step in steps if step.score < current.score]

    def _toggled(self, candidate: Candidate, pairs: list[tuple], grow: int = 0) -> tuple[np.ndarray, Start]:
        edges, weights = np.pad(candidate.edges, (0, grow)), np.pad(candidate.solution.weights, (0, grow))
        for child, parent in pairs:
            edges[child, parent] = ~edges[child, parent]
            is_hidden = parent >= self.size
            weights[child, parent] = (
                self.rng.normal(0, 0.3) if is_hidden else np.pad(candidate.solution.weights, (0, grow))[parent, child]
            )
        kept = np.flatnonzero((np.arange(len(edges)) < self.size) | (edges.sum(axis=0) > 1))
        return edges[np.ix_(kept, kept)], (weights[np.ix_(kept, kept)], np.maximum(candidate.solution.sd, 0.15))

    def _neighbours(self, candidate: Candidate) -> Iterator[tuple[np.ndarray, Start]]:
        edges, size = candidate.edges, self.size
        for child in range(size):
            for parent in (parent for parent in range(len(edges)) if parent != child):
                turns = parent < size and edges[parent, child]
                yield self._toggled(candidate, [(child, parent), *([(parent, child)] if turns else [])])
        for one, other in combinations(range(size), 2):
            if len(edges) - size < self.space.most_hidden:
                yield self._toggled(candidate, [(one, len(edges)), (other, len(edges))], grow=1)
            # Two columns trade places: measurement error makes a cause and its effect look alike.
            if edges[one, other] or edges[other, one]:
                order = np.arange(len(edges))
                order[[one, other]] = other, one
                sd = np.maximum(candidate.solution.sd.reshape(2, -1)[:, order[:size]].ravel(), 0.15)
                yield edges[np.ix_(order, order)], (candidate.solution.weights[np.ix_(order, order)], sd)
        for h in range(size, len(edges)):
            yield self._toggled(candidate, [(child, h) for child in np.flatnonzero(edges[:, h])])
        yield from self._equivalents(candidate)

    def _equivalents(self, candidate: Candidate) -> Iterator[tuple[np.ndarray, Start]]:
        """The same mixing matrix read another way, which may need fewer edges once small ones are dropped."""
        size, solution = self.size, candidate.solution
        graph, layout = (
            Graph.generic(candidate.edges, self.space.measured),
            Layout.of(candidate.edges, self.space.measured),
        )
        own = np.maximum(np.concatenate([solution.sd[:size], solution.sd[size + layout.errors]]), 1e-3)
        reduced = layout.loadings(solution.weights[candidate.edges] + 1e-6, own)[0][:size, graph.sources]
        errors = np.where(graph.mleaf, solution.sd[:size], solution.sd[size:])
        for choice, member in equivalent_models(graph.reduced_mixing(), graph.measured, direct=False)[:12]:
            weights, noise = choice.weights(reduced), errors.copy()
            noise[list(choice.centers)] = abs(reduced[choice.centers, choice.noises])
            for edges in (member.edges, member.edges & (abs(weights) > 0.08)):
                if len(edges) - size <= self.space.most_hidden:
                    yield edges, (weights, np.concatenate([noise, errors]))


def count_parameters(layout: Layout) -> int:
    """The weights, and each source's sd, skew and kurtosis, less the hidden variables' sds."""
    columns, variables = layout.sizes
    return int(len(layout.edges) + 3 * (columns + len(layout.errors)) + 2 * (variables - columns))
