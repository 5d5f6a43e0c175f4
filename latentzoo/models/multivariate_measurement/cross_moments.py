"""Loadings from the covariances and third moments between blocks, which no error enters."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from latentzoo.data.survey import Survey
from latentzoo.numerics.cumulants import Cumulants
from latentzoo.numerics.least_squares import least_squares
from latentzoo.numerics.pairwise import pairwise_correlation, standardised

STARTS = 8
MOST_TRIPLES = 600


@dataclass(frozen=True)
class MomentFit:
    """For standardised columns and unit-variance factors with positive skew, by falling variance explained."""

    loadings: np.ndarray
    skew: np.ndarray
    correlation: np.ndarray
    error: np.ndarray
    """The loadings' standard errors."""
    misfit: float
    parameters: int
    freedom: int


def across_blocks(block: np.ndarray, size: int) -> np.ndarray:
    """All sets of `size` columns from as many different blocks."""
    return np.array([each for each in combinations(range(len(block)), size) if len(set(block[list(each)])) == size])


def spread_of_triples(block: np.ndarray) -> np.ndarray:
    """Wide blocks have more third moments than the rows can weight. A spread of them serves as well."""
    triples = across_blocks(block, 3)
    return triples[np.sort(np.random.default_rng(0).permutation(len(triples))[:MOST_TRIPLES])]


class CrossMoments:
    def __init__(self, values: np.ndarray, block: np.ndarray, correlated: bool, survey: Survey | None) -> None:
        self.values, self.correlated = values, correlated
        self.pairs, self.triples = across_blocks(block, 2), spread_of_triples(block)
        indices = [*map(tuple, self.pairs), *map(tuple, self.triples)]
        self.sample = Cumulants.of(values, indices, survey.weights if survey else None)
        if survey and survey.clusters < len(values):
            # Few clusters cannot give the moments' covariance, so it is only scaled by their mean design effect.
            influences = np.nan_to_num(np.hstack(list(self.sample.influences()))).T
            effect = np.mean(np.sum(survey.sums(influences) ** 2, axis=0) / (np.sum(influences**2, axis=0) + 1e-12))
            self.sample = replace(self.sample, covariance=max(effect, 1) * self.sample.covariance)

    @cached_property
    def _whitener(self) -> np.ndarray:
        return self.sample.whitener(min((len(self.sample.values) / len(self.values)) ** 2 / 4 + 1e-6, 0.5))

    def fit(self, factors: int, rng: np.random.Generator) -> list[MomentFit]:
        """The solutions from several starts, best first: unweighted, and then weighted by their precision."""
        columns, ties = self.values.shape[1], self.correlated * factors * (factors - 1) // 2
        loadings, skew = skewed_components(self.values, factors, rng)
        turns = [np.eye(factors), *np.linalg.qr(rng.standard_normal((STARTS - 1, factors, factors)))[0]]
        starts = np.array(
            [np.concatenate([(loadings @ turn).ravel(), skew @ turn**3, np.zeros(ties)]) for turn in turns]
        )
        rough, misfit = least_squares(lambda at: self._residuals(at, factors, None), starts, steps=60)
        distinct = rough[np.diff(misfit, prepend=-1) > 1e-3 * misfit][:3]
        solutions, misfits = least_squares(
            lambda at: self._residuals(at, factors, self._whitener), np.vstack([distinct, starts[:1]])
        )

        found = []
        for at, jacobian, own in zip(solutions, self._residuals(solutions, factors, self._whitener)[1], misfits):
            variance = np.diag(np.linalg.inv(jacobian @ jacobian.T + 0.1 * np.eye(len(at))))
            loadings, skew, correlation = (part[0] for part in self._split(at[None], factors))
            order, sign = np.argsort(-np.sum(loadings**2, axis=0)), np.where(skew < 0, -1, 1)
            error = np.sqrt(variance[: columns * factors]).reshape(columns, factors)
            correlation = (correlation * np.outer(sign, sign))[np.ix_(order, order)]
            freedom = len(self.sample.values) - len(at)
            found.append(
                MomentFit(
                    (loadings * sign)[:, order],
                    abs(skew)[order],
                    correlation,
                    error[:, order],
                    float(own),
                    len(at),
                    freedom,
                )
            )
        return found

    def _split(self, at: np.ndarray, factors: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size = self.values.shape[1] * factors
        correlation = np.zeros((len(at), factors, factors))
        if self.correlated:
            correlation[:, *np.triu_indices(factors, 1)] = at[:, size + factors :]
        return (
            at[:, :size].reshape(len(at), -1, factors),
            at[:, size : size + factors],
            correlation + correlation.mT + np.eye(factors),
        )

    def _residuals(self, at: np.ndarray, factors: int, whitener: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        loadings, skew, correlation = self._split(at, factors)
        split, count, size = len(self.pairs), len(self.sample.values), loadings[0].size
        two, three = [loadings[:, i] for i in self.pairs.T], [loadings[:, i] for i in self.triples.T]
        d_loadings = np.zeros((len(at), loadings.shape[1], count, factors))
        for own, columns in enumerate(self.pairs.T):
            d_loadings[:, columns, np.arange(split)] = two[1 - own] @ correlation
        for own, columns in enumerate(self.triples.T):
            d_loadings[:, columns, np.arange(split, count)] = three[own - 1] * three[own - 2] * skew[:, None]
        jacobian, cubes = np.zeros((*at.shape, count)), three[0] * three[1] * three[2]
        jacobian[:, :size] = d_loadings.mT.reshape(len(at), size, count)
        jacobian[:, size : size + factors, split:] = cubes.mT
        if self.correlated:
            one, other = np.triu_indices(factors, 1)
            jacobian[:, size + factors :, :split] = (
                two[0][..., one] * two[1][..., other] + two[0][..., other] * two[1][..., one]
            ).mT
        implied = np.hstack([np.sum(two[0] @ correlation * two[1], axis=2), (cubes @ skew[..., None])[..., 0]])
        if whitener is None:
            scale = np.diag(self.sample.covariance) ** -0.5
            return (implied - self.sample.values) * scale, jacobian * scale
        return (implied - self.sample.values) @ whitener.T, (jacobian.reshape(-1, count) @ whitener.T).reshape(
            jacobian.shape
        )


def skewed_components(values: np.ndarray, factors: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The leading principal components, turned to be as skewed as they can: their loadings and their skews."""
    variances, axes = np.linalg.eigh(pairwise_correlation(values))
    reach = np.nanstd(values, axis=0)[:, None] * axes[:, -factors:] * np.sqrt(np.maximum(variances[-factors:], 1e-3))
    scores = standardised(values) @ axes[:, -factors:]
    scores = scores @ np.linalg.inv(np.linalg.cholesky(scores.T @ scores / len(scores) + 1e-9 * np.eye(factors))).T
    third = np.array([(scores * score[:, None]).T @ scores for score in scores.T]) / len(scores)
    turns = np.linalg.qr(rng.standard_normal((6, factors, factors)))[0]
    for _ in range(80):
        pull = np.einsum("abc,sbl,scl->sal", third, turns, turns)
        left, _, right = np.linalg.svd(pull * np.sum(pull * turns, axis=1, keepdims=True) + 1e-3 * turns)
        turns = left @ right
    skews = np.einsum("abc,sal,sbl,scl->sl", third, turns, turns, turns)
    best = np.argmax(np.sum(skews**2, axis=1))
    return reach @ turns[best] * np.where(skews[best] < 0, -1, 1), abs(skews[best])


def criterion(fit: MomentFit, rows: int) -> float:
    """The misfit, with each parameter charged half of what BIC asks: a factor's loadings are all needed at once."""
    return fit.misfit + fit.parameters * np.log(rows) / 2
