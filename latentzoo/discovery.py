"""`discover`: the causal graphs that fit a table, with their probabilities and effects."""

import os
import secrets
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from latentzoo.data.frames import as_frame
from latentzoo.diagnostics.checks import Checks
from latentzoo.errors import InputError, listing, unknown
from latentzoo.fitting import Fit, fit
from latentzoo.intervals import TAILS
from latentzoo.models.causal_graph import CausalGraph, checks, results
from latentzoo.models.causal_graph.design import Adjusted, Misfit, gaussian_directions, two_valued
from latentzoo.models.causal_graph.packing import evidence
from latentzoo.models.causal_graph.search import EXPANSIONS, Candidate, Search, Space
from latentzoo.models.causal_graph.structure import Structure, edge_texts, parse_edges, refuse_cycles
from latentzoo.models.records import Finding

MOST_HIDDEN = 3
MOST_FITS = 5
LEAST_PROBABILITY = 0.02
_EFFECT = ["cause", "effect", "kind"]


@dataclass(frozen=True, repr=False)
class Discovery:
    fits: list[Fit]
    """One for each leading class of graphs, most probable first. Empty if the data look Gaussian."""
    probabilities: list[float]
    findings: tuple[Finding, ...]
    seed: int

    tables: ClassVar[tuple[str, ...]] = ("graphs", "effects", "averaged")

    @property
    def best(self) -> Fit | None:
        return self.fits[0] if self.fits else None

    def check(self) -> Checks:
        return Checks(self.findings)

    def answer(self) -> str:
        if not self.best:
            return "No graph is named: the sources look Gaussian, and Gaussian data fit many graphs equally well."
        edges = self.table("graphs")["edges"][0] or "no edges"
        doubt = (
            ""
            if self.check()["independent sources"].ok
            else " But no graph fits these data, so do not take it as causal."
        )
        return f"The most probable graph ({self.probabilities[0]:.0%}) has {edges}.{doubt} {self.best.answer()}"

    def table(self, name: str) -> pd.DataFrame:
        """`graphs`; `effects` in each of them; or `averaged`, the effects over all of them."""
        if name not in self.tables:
            raise unknown("table", name, self.tables)
        numbered = [(number + 1, *pair) for number, pair in enumerate(zip(self.probabilities, self.fits))]
        if name == "graphs":
            rows = [
                (n, p, f.table("members")["edges"][0], len(f.table("members")), *f.design.misfit)
                for n, p, f in numbered
            ]
            return pd.DataFrame(
                rows, columns=["graph", "probability", "edges", "members", "misfit", "degrees_of_freedom"]
            )
        if name == "averaged":
            return self._averaged()
        columns = ["graph", "probability", *_EFFECT, "member", "mean", "sd", "lower", "upper", "identified"]
        parts = [f.table("effects").assign(graph=n, probability=p)[columns] for n, p, f in numbered]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)

    def _averaged(self) -> pd.DataFrame:
        """A graph without an effect counts it as zero. One that is a set in any graph gets bounds, but no mean."""
        each = [results.effect_draws(f.result.model, f.design, f.result.draws) for f in self.fits]
        shares, rows = np.array(self.probabilities) / max(sum(self.probabilities), 1e-12), []
        for key in dict.fromkeys(key for table, _ in each for key in table[_EFFECT].itertuples(index=False, name=None)):
            chosen = [(table[_EFFECT] == list(key)).all(axis=1) for table, _ in each]
            sets = [values[:, own] if own.any() else np.zeros((1, 1)) for (_, values), own in zip(each, chosen)]
            identified = all(table["identified"][own].all() for (table, _), own in zip(each, chosen))
            weights = np.concatenate([np.full(len(values), share / len(values)) for values, share in zip(sets, shares)])
            low, high = (np.concatenate([pick(values, axis=1) for values in sets]) for pick in (np.min, np.max))
            bounds = (
                np.quantile(x, tail, weights=weights, method="inverted_cdf") for x, tail in zip((low, high), TAILS)
            )
            rows.append(
                (
                    *key,
                    shares @ [own.any() for own in chosen],
                    weights @ low if identified else np.nan,
                    *bounds,
                    identified,
                )
            )
        return pd.DataFrame(rows, columns=[*_EFFECT, "probability", "mean", "lower", "upper", "identified"])

    def report(self, path: str | os.PathLike = "report.html") -> None:
        from latentzoo.report.page import Listing, Picture, write_page

        captions = {
            "graphs": "The leading classes of graphs. `members` counts the graphs in each that no data can tell apart.",
            "averaged": (
                "Effects over all leading classes, with the probability that each exists. A set is never averaged."
            ),
            "effects": "Effects in each class. One that differs between members has a row for each value.",
        }
        drawn = [
            f"Graph {n + 1}, with probability {p:.0%}. Round variables are hidden or, if starred, measured with error."
            for n, p in enumerate(self.probabilities)
        ]
        write_page(
            path,
            title="Causal discovery",
            answer=self.answer(),
            converged=not self.best or self.best.converged,
            approximate=False,
            checks=self.check(),
            pictures=[Picture.of(caption, found.plot("graph")) for caption, found in zip(drawn, self.fits)],
            tables=[Listing.of(name, caption, self.table(name)) for name, caption in captions.items() if self.fits],
            description=str(self.best.model) if self.best else "None.",
            method=f"Seed {self.seed}",
        )

    def __repr__(self) -> str:
        graphs = [self.table("graphs").to_string(index=False, float_format="{:.3g}".format)] if self.fits else []
        return "\n\n".join([self.answer(), *graphs, repr(self.check())])


def discover(
    data: Any,
    observed: Sequence[str] = (),
    measured: Sequence[str] = (),
    covariates: Sequence[str] = (),
    *,
    max_hidden: int = 1,
    required: Sequence[str] = (),
    forbidden: Sequence[str] = (),
    seed: int | None = None,
    cores: int | None = None,
    id: str | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
    missing: Mapping[str, Sequence[Any]] | None = None,
) -> Discovery:
    """Search linear acyclic graphs with up to `max_hidden` hidden causes. The fields are those of `CausalGraph`."""
    data, seed = as_frame(data), secrets.randbits(31) if seed is None else seed
    empty, table = CausalGraph(
        observed, measured, covariates=covariates, id=id, levels=levels or {}, missing=missing or {}
    ).read(data)
    if len(empty.columns) not in EXPANSIONS or max_hidden not in range(MOST_HIDDEN + 1):
        raise InputError(
            f"The search takes up to {max(EXPANSIONS)} columns and a `max_hidden` of 0 to {MOST_HIDDEN}, "
            f"not {len(empty.columns)} "
            f"and {max_hidden}. Make the others `covariates`, or give the graph to lz.CausalGraph."
        )
    # In the order of their names, so that the order in which they were given changes nothing.
    empty = replace(empty, observed=sorted(empty.observed), measured=sorted(empty.measured))
    required, forbidden = ([x] if isinstance(x, str) else list(x) for x in (required, forbidden))
    space = _space(empty, table.used, required, forbidden, max_hidden)
    values = Adjusted.learn(table.used, empty.columns, empty.covariates).complete(table.used)
    used = Finding(
        "data", True, " ".join([f"The search used {len(values):,} complete rows of {len(table.keep):,}.", *table.notes])
    )
    gaussian = checks.non_gaussian(gaussian_directions(values), is_moot=False)
    if not gaussian.ok:
        return Discovery([], [], (gaussian, used), seed)

    cumulants = evidence(values)
    with threadpool_limits(1), ThreadPoolExecutor(cores or os.cpu_count()) as pool:
        classes = Search(cumulants, values, space, np.random.default_rng(seed), pool.map).classes()
    misfit = Misfit(classes[0].solution.misfit, len(cumulants.order) - classes[0].parameters)
    # Where even the best graph misfits, differences between graphs count for that much less.
    dispersion = max(misfit.value / max(misfit.freedom, 1), 1)
    probabilities = softmax([-(c.solution.misfit / dispersion + c.score - c.solution.misfit) / 2 for c in classes])
    leading = [
        i
        for rank, i in enumerate(np.argsort(-probabilities)[:MOST_FITS])
        if not rank or probabilities[i] >= LEAST_PROBABILITY
    ]
    rooted = [
        f"{parent} -> {root}"
        for root in np.array(empty.columns)[space.roots]
        for parent in empty.columns
        if parent != root
    ]
    known = replace(empty, forbidden=[*forbidden, *rooted])
    fits = [fit(_model(known, classes[i], required), data, seed=seed, cores=cores) for i in leading]

    top, covered = probabilities[leading[0]], probabilities[leading].sum()
    certainty = (
        f"The leading class has probability {top:.0%}, and the {len(leading)} shown have {covered:.0%} together."
    )
    findings = (
        fits[0].check()["convergence"],
        gaussian,
        checks.independence(misfit, "The best graph"),
        Finding("certainty", top >= 0.5, certainty + ("" if top >= 0.5 else " The data do not single out a graph.")),
        fits[0].check()["equivalent graphs"],
        used,
    )
    return Discovery(fits, probabilities[leading].tolist(), findings, seed)


def _space(model: CausalGraph, data: pd.DataFrame, required: list[str], forbidden: list[str], max_hidden: int) -> Space:
    needed, barred = parse_edges(required, model.columns), parse_edges(forbidden, model.columns)
    refuse_cycles(needed, model.columns)
    roots = two_valued(data, model.columns, model.measured)
    if clashes := edge_texts(needed & (barred | roots[:, None]), model.columns):
        raise InputError(
            f"{listing(clashes)} is required, but is forbidden too or points at a binary column, which must be a root."
        )
    return Space(Structure.of(model).graph.measured, needed, barred, roots, max_hidden)


def _model(known: CausalGraph, candidate: Candidate, required: list[str]) -> CausalGraph:
    free = (name for name in map("hidden{}".format, range(1, 99)) if name not in (*known.columns, *known.covariates))
    hidden = [next(free) for _ in range(len(candidate.edges) - len(known.columns))]
    return replace(
        known, hidden=hidden, edges=edge_texts(candidate.edges, [*known.columns, *hidden]), required=required
    )
