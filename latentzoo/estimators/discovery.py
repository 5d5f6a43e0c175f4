"""`discover`: the causal graphs that fit a table, with their probabilities and effects."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from latentzoo.core.records import Finding
from latentzoo.core.workers import workers
from latentzoo.data.frames import as_frame
from latentzoo.diagnostics.checks import Checks
from latentzoo.errors import InputError, listing, unknown
from latentzoo.inference.engine import Settings, run
from latentzoo.models.causal_graph import CausalGraph, checks
from latentzoo.models.causal_graph.adjustment import Adjusted
from latentzoo.models.causal_graph.design import COARSE, LEAST_CUMULANT_ROWS, count_values, learn
from latentzoo.models.causal_graph.effects import assessed
from latentzoo.models.causal_graph.gaussianity import gaussian_copula, gaussian_directions
from latentzoo.models.causal_graph.packing import evidence
from latentzoo.models.causal_graph.search import EXPANSIONS, Candidate, Search, Space
from latentzoo.models.causal_graph.structure import Structure, edge_texts, parse_known, refuse_cycles
from latentzoo.numerics.intervals import TAILS
from latentzoo.results.fitting import Fit

MOST_HIDDEN = 3
MOST_FITS = 5
LEAST_PROBABILITY = 0.02
_EFFECT = ["cause", "effect", "kind"]


@dataclass(frozen=True, repr=False)
class Discovery:
    """What `discover` found: the `fits` of the leading classes of graphs, and their `probabilities`."""

    fits: list[Fit]
    """One for each leading class of graphs, most probable first. Empty if no graph can be named."""
    probabilities: list[float]
    findings: tuple[Finding, ...]
    seed: int
    caveat: str = ""
    """Why no graph is named, or what the named ones take for granted."""

    tables: ClassVar[tuple[str, ...]] = ("graphs", "effects", "averaged")

    @property
    def best(self) -> Fit | None:
        """The fit of the most probable class, or None if no graph is named."""
        return self.fits[0] if self.fits else None

    def check(self) -> Checks:
        """Whether to trust the search.

        Returns:
            The findings, with `.ok` and `.problems`.
        """
        return Checks(self.findings)

    def answer(self) -> str:
        """The most probable graph and its effects in words, or why no graph is named."""
        if not self.best:
            return f"No graph is named: {self.caveat}"
        edges = self.table("graphs")["edges"][0] or "no edges"
        leading = f"The most probable graph ({self.probabilities[0]:.0%}) has {edges}."
        return " ".join(filter(None, [leading, self.caveat, self.best.answer()]))

    def table(self, name: str) -> pd.DataFrame:
        """One of the search's tables.

        Args:
            name: "graphs"; "effects" in each of them; or "averaged", the effects over all of them.

        Returns:
            The table, which is empty if no graph is named.

        Raises:
            InputError: If the name is unknown.
        """
        if name not in self.tables:
            raise unknown("table", name, self.tables)
        numbered = [(number + 1, *pair) for number, pair in enumerate(zip(self.probabilities, self.fits))]
        if name == "graphs":
            rows = [
                (n, p, f.table("members")["edges"][0], len(f.table("members")), *f.design.cumulants.misfit)
                for n, p, f in numbered
            ]
            return pd.DataFrame(
                rows, columns=["graph", "probability", "edges", "members", "misfit", "degrees_of_freedom"]
            )
        if name == "averaged":
            return self._averaged()
        columns = ["graph", "probability", *_EFFECT, "member", "mean", "sd", "lower", "upper", "identified", "rests_on"]
        parts = [f.table("effects").assign(graph=n, probability=p)[columns] for n, p, f in numbered]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)

    def _averaged(self) -> pd.DataFrame:
        """A graph without an effect counts it as zero. One that is a set in any graph gets bounds, but no mean."""
        each = [
            (f.table("effects"), np.transpose([effect.estimate.draws for effect in assessed(f.result)]))
            for f in self.fits
        ]
        shares, rows = np.array(self.probabilities) / max(sum(self.probabilities), 1e-12), []
        keys = (table.query("kind != 'hidden'")[_EFFECT].itertuples(index=False, name=None) for table, _ in each)
        for key in dict.fromkeys(chain(*keys)):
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
        """A self-contained page with the answer, the checks and the leading graphs.

        Args:
            path: Where to write it.

        Raises:
            OSError: If the file cannot be written. An earlier one then stays whole.
        """
        from latentzoo.results.page import Listing, Picture, write_page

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
    """Search linear acyclic graphs for those that explain the data, hidden causes and measurement error included.

    Args:
        data: A data frame, or the path of a file.
        observed: Columns that hold a variable's true value.
        measured: Columns that hold it with an independent error.
        covariates: Columns to adjust every variable for. They are not part of the graph.
        max_hidden: The most hidden causes that a graph may have, up to 3.
        required: Edges, such as "x -> y", that are known to exist.
        forbidden: Edges that are known not to exist.
        seed: Fixes the search and the fits.
        cores: By default all of them.
        id: A column that names the rows.
        levels: By column, its labels from low to high.
        missing: By column, the codes that mean "no answer".

    Returns:
        The leading classes of graphs, each with its probability and its fit. If the data support no graph, there
            are none, and the answer says why.

    Raises:
        InputError: With more than six columns, or fewer than 100 complete rows.
    """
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
    rows = Adjusted.learn(table.used, empty.columns, empty.covariates).rows(table.used)
    values, counts = rows.values, count_values(empty, table.used)
    space, names = _space(empty, counts, required, forbidden, max_hidden), np.array(empty.columns)
    if len(values) < LEAST_CUMULANT_ROWS:
        raise InputError(f"{len(values)} rows are complete, and the search needs at least {LEAST_CUMULANT_ROWS}.")
    used = Finding(
        "data", True, " ".join([f"The search used {len(values):,} complete rows of {len(table.keep):,}.", *table.notes])
    )
    coding, given = _coding(names, counts, space), np.flatnonzero(space.roots)
    if not coding.ok:
        return Discovery([], [], (coding, used), seed, "the shape of a column with few values comes from its coding.")
    gaussian = checks.non_gaussian(gaussian_directions(values, given), is_moot=False)
    if not gaussian.ok:
        reason = "the sources look Gaussian, and Gaussian data fit many graphs equally well."
        return Discovery([], [], (gaussian, coding, used), seed, reason)

    rng, cumulants = np.random.default_rng(seed), evidence(rows, given)
    with workers(cores) as spread:
        classes = Search(cumulants, values, space, rng, spread).classes()
    # Where even the best graph misfits, differences between graphs count for that much less.
    dispersion = max(classes[0].solution.misfit / max(len(cumulants.order) - classes[0].parameters, 1), 1)
    scores = np.array([-(c.solution.misfit / dispersion + c.score - c.solution.misfit) / 2 for c in classes])
    size = len(names)
    learned = classes[scores.argmax()].edges[:size, :size] & ~space.required & ~space.forbidden.T & ~space.roots
    if learned.any() and gaussian_copula(values, given):
        message = (
            "On some scale of each column, such as its logarithm, these data are jointly normal. Their skew may then "
            "come from the scale alone, and is no evidence of direction. Give the graph to lz.CausalGraph."
        )
        reason = "monotone functions of Gaussian data fit as well, and those have no direction."
        return Discovery([], [], (Finding(gaussian.name, False, message), coding, used), seed, reason)
    rooted = [f"{parent} -> {root}" for root in names[given] for parent in names if parent != root]
    known = replace(empty, forbidden=[*forbidden, *rooted], moments="higher")
    fits: dict[int, Fit] = {}
    refuted: dict[int, Finding] = {}
    for i in np.argsort(-scores)[:MOST_FITS]:
        if fits and softmax(scores)[i] < LEAST_PROBABILITY:
            break
        # Only a graph that fits better can stand in for a refuted one. Two columns can hardly test such a graph.
        worse = any(size == 2 or classes[i].solution.misfit >= classes[j].solution.misfit for j in refuted)
        if worse and not fits:
            scores[i] = -np.inf
            continue
        model = _model(known, classes[i], required)
        design = learn(model, table.used, rng, [classes[i].solution])
        found = Fit(run(model, table.used, Settings(seed, cores=cores), design), table)
        if (verdict := _verdict(found)).ok:
            fits[i] = found
        else:
            refuted[i], scores[i] = verdict, -np.inf
    if not fits:
        reason = "no linear graph fits these data, or none that they can test."
        return Discovery([], [], (next(iter(refuted.values())), gaussian, coding, used), seed, reason)

    best, shown = next(iter(fits.values())), softmax(scores)[list(fits)]
    certainty = _certainty(shown, [classes[i].edges[:size, :size] for i in fits], empty.columns)
    findings = (
        best.check()["convergence"],
        gaussian,
        coding,
        _verdict(best),
        certainty,
        best.check()["equivalent graphs"],
        best.check()["weak identification"],
        used,
    )
    caveats = [certainty.message] * (not certainty.ok)
    caveats += [f"That nothing here causes {listing(names[given])} is assumed, not found."] * bool(len(given))
    return Discovery(list(fits.values()), shown.tolist(), findings, seed, " ".join(caveats))


def _certainty(probabilities: np.ndarray, edges: list[np.ndarray], columns: list[str]) -> Finding:
    top, covered = probabilities[0], probabilities.sum()
    message = f"The leading class has probability {top:.0%}, and the {len(edges)} shown have {covered:.0%} together."
    turned = edge_texts(edges[0] & (np.tensordot(probabilities, edges, 1).T >= 0.05), columns)
    if turned:
        message += f" The direction of {listing(turned)} is in doubt."
    elif top < 0.5:
        message += " The data do not single out a graph."
    return Finding("certainty", top >= 0.5 and not turned, message)


def _verdict(found: Fit) -> Finding:
    """A given graph is the user's claim, but one that was searched for must survive a test to be named."""
    fit, columns = found.check()["independent sources"], np.array(found.model.columns)
    untested = [test.columns for test in checks.source_tests(found.result) if np.isnan(test.p_value)]
    if fit.ok and untested:
        message = (
            f"The best graph gives {listing(columns[list(untested[0])])} so many sources that their independence "
            "cannot "
            "be tested. Add a column, lower `max_hidden`, or give the graph to lz.CausalGraph."
        )
        return Finding(fit.name, False, message)
    return fit


def _coding(names: np.ndarray, counts: np.ndarray, space: Space) -> Finding:
    """A column with few values is no linear function of others plus independent noise, so it can only be a root."""
    coarse = counts <= COARSE
    if (coarse & ~space.roots).any():
        message = (
            f"{listing(names[coarse & ~space.roots])} takes at most {COARSE} values, so its skew is no evidence of "
            "direction. If nothing here causes it, make it a covariate, or list the edges into it in `forbidden`."
        )
        return Finding("coarse columns", False, message)
    if np.sum(~coarse) < 2:
        message = (
            f"{listing(names[coarse])} takes few values, which leaves no two columns whose direction could be "
            "learned. Give the graph to lz.CausalGraph."
        )
        return Finding("coarse columns", False, message)
    return Finding("coarse columns", True, "Every column that may have a cause takes many values.")


def _space(model: CausalGraph, counts: np.ndarray, required: list[str], forbidden: list[str], max_hidden: int) -> Space:
    needed, barred = parse_known(required, model.columns), parse_known(forbidden, model.columns)
    refuse_cycles(needed, model.columns)
    measured, uncaused = Structure.of(model).graph.measured, (barred | np.eye(len(counts), dtype=bool)).all(axis=1)
    roots = (counts == 2) | (uncaused & ~measured & (counts <= COARSE))
    if clashes := edge_texts(needed & (barred | roots[:, None]), model.columns):
        raise InputError(
            f"{listing(clashes)} is required, but is forbidden too or points at a binary column, which must be a root."
        )
    return Space(measured, needed, barred, roots, max_hidden)


def _model(known: CausalGraph, candidate: Candidate, required: list[str]) -> CausalGraph:
    free = (name for name in map("hidden{}".format, range(1, 99)) if name not in (*known.columns, *known.covariates))
    hidden = [next(free) for _ in range(len(candidate.edges) - len(known.columns))]
    return replace(
        known, hidden=hidden, edges=edge_texts(candidate.edges, [*known.columns, *hidden]), required=required
    )
