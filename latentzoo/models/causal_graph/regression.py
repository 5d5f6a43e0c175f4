"""Least squares and two-stage least squares for a graph's effects, with tests that survive weak instruments."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import scipy.optimize
from scipy.special import chdtri

from latentzoo.identification.graphs import ZERO
from latentzoo.models.causal_graph.adjustment import Rows


class Equation(NamedTuple):
    """The columns of a regression. Those regressors that are not instruments are endogenous."""

    outcome: int
    regressors: list[int]
    """The cause comes first."""
    instruments: list[int]

    @property
    def instrumented(self) -> bool:
        return not set(self.regressors) <= set(self.instruments)

    def estimate(self, rows: Rows) -> tuple[float, float]:
        """The cause's coefficient and its robust (HC1) standard error."""
        values, absorbed = rows.values, 1 + rows.covariates.shape[1]
        x, z, y = values[:, self.regressors], values[:, self.instruments], values[:, self.outcome]
        fitted = z @ np.linalg.solve(z.T @ z, z.T @ x)
        influence = np.linalg.pinv(fitted.T @ fitted) @ fitted.T
        coef = influence @ y
        correction = (len(y) - 1) / (len(y) - absorbed - len(coef)) * rows.survey.clusters / (rows.survey.clusters - 1)
        return coef[0], float(np.linalg.norm(rows.survey.sums(influence[0] * (y - x @ coef))) * correction**0.5)


def equation_for(
    cause: int, outcome: int, effect: float, weights: np.ndarray, covariance: np.ndarray
) -> Equation | None:
    """A regression whose coefficient is the effect, with instruments only if it needs them.

    `effect`, the columns' `weights` and their `covariance` are those of the graph at generic parameters.
    """
    size, parents = len(covariance), np.flatnonzero(weights[outcome]).tolist()
    others = [j for j in range(size) if j not in (cause, outcome)]
    error = np.eye(size)[outcome] - effect * np.eye(size)[cause]

    def adjustments() -> Iterator[tuple[list[int], np.ndarray, np.ndarray]]:
        """Sets to adjust for, with each column's partial covariance with the cause and with the error."""
        usual = [[j for j in parents if j != cause], np.flatnonzero(weights[cause]).tolist()]
        for given in [*usual, *(list(part) for count in range(size - 1) for part in combinations(others, count))]:
            left = covariance - covariance[:, given] @ np.linalg.solve(
                covariance[np.ix_(given, given)], covariance[given]
            )
            yield given, abs(left[cause]) > ZERO, abs(left @ error) > ZERO

    conditional = None
    for given, relevant, invalid in adjustments():
        if not invalid[cause]:
            return Equation(outcome, [cause, *given], [cause, *given])
        if conditional is None and (instruments := np.flatnonzero(relevant & ~invalid).tolist()):
            conditional = Equation(outcome, [cause, *given], [*instruments, *given])
    if cause in parents and abs(weights[outcome, cause] - effect) < ZERO:
        valid = abs(covariance[outcome] - weights[outcome] @ covariance) < ZERO
        instruments = np.flatnonzero(valid & (abs(covariance[parents]) > ZERO).any(axis=0)).tolist()
        if len(instruments) >= len(parents) == np.linalg.matrix_rank(covariance[np.ix_(instruments, parents)], ZERO):
            return Equation(outcome, [cause, *(j for j in parents if j != cause)], instruments)
    return conditional


@dataclass(frozen=True)
class ReducedForm:
    """The excluded instruments' coefficients for the outcome, the cause and any other endogenous regressors."""

    coef: np.ndarray
    """(instruments, columns)"""
    variance: np.ndarray
    """(instruments, columns, instruments, columns), by the jackknife."""

    @classmethod
    def of(cls, equation: Equation, rows: Rows) -> Self:
        values, leverage = rows.values, rows.leverage
        cause, *others = equation.regressors
        excluded = [k for k, j in enumerate(equation.instruments) if j not in others]
        columns = [equation.outcome, cause, *(j for j in others if j not in equation.instruments)]
        z, y = values[:, equation.instruments], values[:, columns]
        per_residual = z @ np.linalg.inv(z.T @ z)
        coef, left = per_residual.T @ y, np.maximum(1 - leverage - np.sum(per_residual * z, axis=1), 0.1)
        influence = per_residual[:, excluded, None] * ((y - z @ coef) / left[:, None])[:, None]
        influence = rows.by_cluster(influence.reshape(len(z), -1)).reshape(-1, *influence.shape[1:])
        return cls(coef[excluded], np.tensordot(influence, influence, (0, 0)))

    @property
    def freedom(self) -> int:
        return self.coef.shape[0] - self.coef.shape[1] + 2

    def statistic(self, angle: float) -> float:
        """Anderson and Rubin's, for the effect tan(angle), at the best values of the other regressors' effects."""

        def wald(others: np.ndarray) -> float:
            weights = np.array([np.cos(angle), -np.sin(angle), *-others])
            gap = self.coef @ weights
            return gap @ np.linalg.solve(weights @ (self.variance @ weights), gap)

        start = np.linalg.lstsq(self.coef[:, 2:], self.coef[:, :2] @ [np.cos(angle), -np.sin(angle)])[0]
        return float(scipy.optimize.minimize(wald, start).fun if len(start) else wald(start))

    def first_stage_f(self) -> float:
        """Robust, and given any other endogenous regressors. It is the statistic for an infinite effect."""
        return self.statistic(np.pi / 2) / self.freedom

    def interval(self, probability: float) -> tuple[float, float]:
        """The smallest that holds all effects which the test accepts. It is valid however weak the instruments are.

        The statistic is measured from its least value, so that instruments which disagree cannot make it narrow.
        """
        angles = np.linspace(-np.pi / 2, np.pi / 2, 361)
        found = np.array([self.statistic(angle) for angle in angles])
        limit = found.min() * (self.freedom > 1) + chdtri(self.freedom, 1 - probability)
        inside = np.flatnonzero(found <= limit)
        if found[0] <= limit or not len(inside):
            return -np.inf, np.inf
        lower, upper = (
            np.tan(scipy.optimize.brentq(lambda angle: self.statistic(angle) - limit, angles[k], angles[k + 1]))
            for k in (inside[0] - 1, inside[-1])
        )
        return lower, upper
