"""What CausalGraph learns from the data before sampling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri

from latentzoo.errors import InputError, listing
from latentzoo.models.causal_graph.descent import Solution, best_fit, random_start
from latentzoo.models.causal_graph.packing import evidence
from latentzoo.models.causal_graph.search import count_parameters
from latentzoo.models.causal_graph.structure import Structure, parse_edges
from latentzoo.models.predictors import Predictors, refuse_collinear
from latentzoo.models.scaling import Scaling

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph

LEAST_ROWS = 100
STARTS = 30
# A direction's cumulants must stand ten standard errors from zero. As with a weak instrument, a signal that is
# merely significant would let slight failures of independence decide the answer.
LEAST_STRENGTH = 100


@dataclass(frozen=True)
class Adjusted:
    """Columns less their regression on the covariates, standardised."""

    scaling: Scaling
    predictors: Predictors
    regression: np.ndarray

    @classmethod
    def learn(cls, data: pd.DataFrame, columns: Sequence[str], covariates: Sequence[str]) -> Adjusted:
        complete = data.dropna(subset=list(columns))
        if len(complete) < LEAST_ROWS:
            raise InputError(
                f"{len(complete)} rows have all of {listing(columns)}. Cumulants need at least {LEAST_ROWS}."
            )
        raw, predictors = Scaling.learn(complete, columns, "column"), Predictors.learn(complete, covariates)
        x, y = predictors.matrix(complete), raw.matrix(complete)
        refuse_collinear(np.hstack([x, y]), [*predictors.terms, *columns], "columns")
        regression = np.linalg.lstsq(x, y)[0]
        left = np.std(y - x @ regression, axis=0)
        return cls(Scaling(raw.names, raw.center, raw.scale * left), predictors, regression / left)

    def expected(self, data: pd.DataFrame) -> np.ndarray:
        return self.predictors.matrix(data) @ self.regression

    def matrix(self, data: pd.DataFrame) -> np.ndarray:
        return self.scaling.matrix(data) - self.expected(data)

    def complete(self, data: pd.DataFrame) -> np.ndarray:
        values = self.matrix(data)
        values = values[~np.isnan(values).any(axis=1)]
        return values - values.mean(axis=0)


class Misfit(NamedTuple):
    value: float
    freedom: int

    @property
    def rejects(self) -> bool:
        """Fourth cumulants reach their limit law slowly, so significance alone is not enough."""
        return bool(self.freedom > 0 and chdtrc(self.freedom, self.value) < 0.001 and self.value > 2 * self.freedom)

    def __str__(self) -> str:
        return f"misfit {self.value:.0f} on {self.freedom} degrees of freedom"


@dataclass(frozen=True)
class Design:
    adjusted: Adjusted
    highest: int
    """The order of the highest cumulants that the posterior uses."""
    gaussian: int
    """How many directions of the data look Gaussian."""
    solution: Solution
    misfit: Misfit
    """Of the graph to all cumulants."""
    notes: list[str]


def gaussian_directions(values: np.ndarray) -> int:
    """How many orthogonal directions of the whitened columns take part in no clear third or fourth cumulant."""
    (rows, size), eye = values.shape, np.eye(values.shape[1])
    white = values @ np.linalg.inv(np.linalg.cholesky(values.T @ values / rows)).T
    pairs = (white[:, :, None] * white[:, None, :]).reshape(rows, -1)
    third, fourth = white.T @ pairs / rows, (pairs.T @ pairs / rows).reshape((size,) * 4)
    fourth -= sum(np.einsum(f"{pairing}->abcd", eye, eye) for pairing in ("ab,cd", "ac,bd", "ad,bc"))
    strength = rows * (third @ third.T / 6 + fourth.reshape(size, -1) @ fourth.reshape(size, -1).T / 24)
    # In Gaussian data the trace is chi-square. Each direction may have twice its share of a rare value of it.
    count = size * (size + 1) * (size + 2) * (size + 7) / 24
    return int(np.sum(np.linalg.eigvalsh(strength) < max(2 * chdtri(count, 0.001) / size, LEAST_STRENGTH)))


def two_valued(data: pd.DataFrame, columns: Sequence[str], measured: Sequence[str]) -> np.ndarray:
    if wrong := [name for name in measured if data[name].nunique() == 2]:
        raise InputError(
            f"{listing(wrong)} is binary, so its error cannot be independent of it. Declare it as observed."
        )
    return data[list(columns)].nunique().to_numpy() == 2


def learn(model: CausalGraph, data: pd.DataFrame, rng: np.random.Generator) -> Design:
    structure, adjusted = Structure.of(model), Adjusted.learn(data, model.columns, model.covariates)
    edges, values = structure.graph.edges, adjusted.complete(data)
    caused = two_valued(data, model.columns, model.measured) & edges[: len(model.columns)].any(axis=1)
    if caused.any():
        raise InputError(
            f"{listing(np.array(model.columns)[caused])} is binary but has parents, which a linear model "
            "cannot describe. "
            "A binary column can be a root, such as an instrument, or a covariate."
        )
    everything, correlation = evidence(values), values.T @ values / len(values)
    solution = best_fit(
        everything, structure.layout, [random_start(edges, correlation, rng) for _ in range(STARTS)], 100
    )
    misfit, gaussian = (
        Misfit(solution.misfit, len(everything.order) - count_parameters(structure.layout)),
        gaussian_directions(values),
    )

    notes = []
    if len(values) < len(data):
        notes.append(f"{len(data) - len(values):,} rows miss a variable, and are left out of the fit.")
    if folded := [name for name in model.hidden if name not in structure.names]:
        notes.append(f"{listing(folded)} cannot be told from other noise, and is folded into it.")
    if parse_edges(model.edges, [*model.columns, *model.hidden])[len(model.columns) :].any():
        notes.append("A path through a hidden variable counts as a direct effect.")
    # Covariances hold under weaker assumptions, so they alone are used where the higher cumulants are empty or refuted.
    by_covariances = (gaussian > 1 or misfit.rejects) and structure.by_covariances.all()
    if by_covariances:
        why = "the sources look Gaussian" if gaussian > 1 else "the graph does not fit the higher cumulants"
        notes.append(f"The effects rest on covariances alone, which identify them, because {why}.")
    return Design(adjusted, 2 if by_covariances else 4, gaussian, solution, misfit, notes)
