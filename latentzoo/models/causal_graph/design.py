"""What CausalGraph learns from the data before sampling, and above all which moments it will use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from latentzoo.errors import InputError, listing
from latentzoo.models.causal_graph.adjustment import Adjusted, Rows
from latentzoo.models.causal_graph.covariances import PathFit, fit_paths
from latentzoo.models.causal_graph.descent import Solution, best_fit, random_start
from latentzoo.models.causal_graph.gaussianity import gaussian_directions
from latentzoo.models.causal_graph.layout import PathModel
from latentzoo.models.causal_graph.packing import evidence_for_estimates
from latentzoo.models.causal_graph.paths import weakest
from latentzoo.models.causal_graph.search import count_parameters
from latentzoo.models.causal_graph.structure import Structure, parse_edges

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph

LEAST_CUMULANT_ROWS = 100
STARTS = 30
# Staiger and Stock's rule for the first stage's F. Other weights are held to it by their squared z.
LEAST_F = 10
# The shape of a column with no more values than a scale from 0 to 10 comes from its coding.
COARSE = 11


class Misfit(NamedTuple):
    value: float
    freedom: int

    @property
    def p_value(self) -> float:
        """With no degrees of freedom, a misfit means that a variance would have to be negative."""
        return float(chdtrc(max(self.freedom, 1), self.value))

    def __str__(self) -> str:
        return f"misfit {self.value:.0f} on {self.freedom} degrees of freedom"


@dataclass(frozen=True)
class CovarianceFit:
    paths: PathModel
    misfit: Misfit


@dataclass(frozen=True)
class CumulantFit:
    given: np.ndarray
    """The coarse roots, on which the cumulants are conditioned."""
    gaussian: int
    """How many directions of the other columns look Gaussian."""
    solution: Solution
    misfit: Misfit


@dataclass(frozen=True)
class Design:
    adjusted: Adjusted
    highest: int
    """The order of the highest moments in the posterior that is sampled: 2 or 4."""
    covariances: CovarianceFit | None
    """Absent if covariances identify no effect."""
    cumulants: CumulantFit | None
    """Absent if no effect needs them."""
    notes: list[str]

    @property
    def sampled_paths(self) -> PathModel | None:
        return self.covariances.paths if self.covariances and self.highest == 2 else None

    def fit_paths(self, data: pd.DataFrame, rng: np.random.Generator) -> PathFit:
        assert self.covariances
        return fit_paths(self.covariances.paths, self.adjusted.rows(data), rng)


def count_values(model: CausalGraph, data: pd.DataFrame) -> np.ndarray:
    """Of each column, in the complete rows."""
    counts = data[model.columns].dropna().nunique()
    if wrong := [name for name in model.measured if counts[name] == 2]:
        raise InputError(
            f"{listing(wrong)} is binary, so its error cannot be independent of it. Declare it as observed."
        )
    return counts.to_numpy()


def learn(model: CausalGraph, data: pd.DataFrame, rng: np.random.Generator, starts: Sequence[Solution] = ()) -> Design:
    """`starts` are fits to the cumulants that are already known."""
    structure, adjusted = (
        Structure.of(model),
        Adjusted.learn(data, model.columns, model.covariates, *model.survey_columns),
    )
    rows, counts, plain = adjusted.rows(data), count_values(model, data), structure.by_covariances
    notes = _notes(model, structure, len(data) - len(rows.values))
    caused = structure.graph.edges[: len(counts)].any(axis=1)
    wanted = model.moments == "higher" or (model.moments is None and not plain.all())
    obstacle = _obstacle(np.array(model.columns)[caused & (counts == 2)], rows.survey.clusters) if wanted else ""
    if obstacle and (model.moments == "higher" or not plain.any()):
        cure = (
            'Leave out moments="higher".' if plain.any() else "Add an instrument: covariances identify no effect here."
        )
        raise InputError(f"{obstacle} {cure}")
    if model.moments == "covariances" and len(plain) and not plain.any():
        raise InputError('Covariances identify no effect in this graph. Add an instrument, or use moments="higher".')
    if obstacle:
        notes.append(f"{obstacle} So only the effects that covariances identify are estimated.")

    covariances = cumulants = None
    if wanted and not obstacle:
        coarse = ~caused & ~structure.graph.measured & (counts <= COARSE)
        cumulants = _fit_cumulants(structure, rows, np.flatnonzero(coarse & ~coarse.all()), starts, rng)
    if plain.any() or not cumulants:
        covariances = _fit_covariances(structure, rows, rng)
    return Design(adjusted, 4 if cumulants else 2, covariances, cumulants, notes)


def _obstacle(binary: np.ndarray, rows: int) -> str:
    """Why the higher cumulants cannot be used, if they cannot."""
    if len(binary):
        return (
            f"{listing(binary)} is binary but has parents, so its noise is not independent, as higher cumulants need."
        )
    if rows < LEAST_CUMULANT_ROWS:
        return f"Higher cumulants need {LEAST_CUMULANT_ROWS} complete rows or clusters, and there are {rows}."
    return ""


def _fit_cumulants(
    structure: Structure, rows: Rows, given: np.ndarray, known: Sequence[Solution], rng: np.random.Generator
) -> CumulantFit:
    sample, correlation = evidence_for_estimates(rows, given)[0], rows.values.T @ rows.values / len(rows.values)
    starts = [random_start(structure.graph.edges, correlation, rng) for _ in range(STARTS)]
    solution = best_fit(sample, structure.layout, [*((s.weights, s.sd) for s in known), *starts], 100)
    misfit = Misfit(solution.misfit, len(sample.order) - count_parameters(structure.layout))
    return CumulantFit(given, gaussian_directions(rows.independent, given), solution, misfit)


def _fit_covariances(structure: Structure, rows: Rows, rng: np.random.Generator) -> CovarianceFit:
    """Where effects of columns are at stake, a hidden variable stays one only if the data clearly bear it out."""
    paths = weakest(structure.graph)
    found, parents = fit_paths(paths, rows, rng), paths.layout.edges[:, 1]
    unclear = paths.point(found.solutions[0] ** 2 < LEAST_F * np.diag(found.variance))["weight_raw"]
    refuted = Misfit(found.misfit, found.freedom).p_value < 0.05
    doubtful = parents[(parents >= structure.graph.columns) & (unclear | refuted)].tolist()
    if doubtful and structure.effects:
        paths = weakest(structure.graph, doubtful)
        found = fit_paths(paths, rows, rng)
    return CovarianceFit(paths, Misfit(found.misfit, found.freedom))


def _notes(model: CausalGraph, structure: Structure, incomplete: int) -> list[str]:
    notes, names = [], [*model.columns, *model.hidden]
    if incomplete:
        notes.append(f"{incomplete:,} rows miss a variable, and are left out of the fit.")
    if folded := [name for name in model.hidden if name not in structure.names]:
        notes.append(f"{listing(folded)} cannot be told from other noise, and is folded into it.")
    if parse_edges(model.edges, names)[len(model.columns) : len(names)].any():
        notes.append("A path through a hidden variable counts as a direct effect.")
    return notes
