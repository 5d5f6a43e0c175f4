"""A factor model of a row, composed of responses, a map to their loadings and regressions, and regressors.

From those follow its collapsed form, its replicates, its scores and its predictions.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, owens_t

from latentzoo.core.records import (
    Approximation,
    Draws,
    Point,
    Predictive,
    Sandwich,
    Target,
    chunks,
    packed,
    points,
    thin,
)
from latentzoo.data.column import as_numbers
from latentzoo.data.survey import Survey
from latentzoo.likelihoods import factors, propagation, quadrature
from latentzoo.likelihoods.factors import FactorData, Factors, Regressors
from latentzoo.likelihoods.responses import Responses, category_chances
from latentzoo.numerics.intervals import interval_columns, mixture_columns
from latentzoo.priors import Parameter

# Above this many cells a gradient is dear, and the first run is only as long as convergence may need.
MANY_CELLS = 30_000


@dataclass(frozen=True)
class Composition:
    responses: Responses
    parameters: Sequence[Parameter]
    natural: Callable[[Point], Factors]
    regressors: Callable[[pd.DataFrame], Regressors]
    latent_names: Sequence[str]
    latents: Callable[[Point], tuple[np.ndarray, np.ndarray]]
    """The named latents as linear functions: (groups, names, regressors) and (groups, names, latents)."""
    draws: int = 40
    """How many serve for scores and predictions."""

    @property
    def is_normal(self) -> bool:
        """Propagation is then exact."""
        return all(column.family == "normal" for column in self.responses.columns)

    def rows(self, data: pd.DataFrame, weights: np.ndarray | None = None) -> tuple[FactorData, np.ndarray]:
        weights = np.ones(len(data)) if weights is None else weights
        return factors.pack(self.responses, data, self.regressors(data), weights)

    def at(self, point: Point) -> Factors:
        return packed(self.natural(point))

    def target(
        self,
        data: pd.DataFrame,
        starts: Sequence[Point],
        survey: Survey | None,
        rng: np.random.Generator,
        **options: Any,
    ) -> Target:
        rows = self.rows(data, survey.weights if survey else None)[0]
        found = Target(self.parameters, self.natural, propagation.likelihood, rows, starts, **options)
        found = replace(found, short_first_run=rows.cells.size > MANY_CELLS)
        if survey:
            found = replace(found, sandwich=self._sandwich(data, survey))
        if self.is_normal:
            return found
        # A distinct row that stands for many has no others to cancel its error against, so it turns its nodes again.
        seeds = rng.integers(2**63, size=int(np.clip(len(data) / np.count_nonzero(rows.weight), 1, 4)))

        def corrected(point: Point, nodes: int, summed: bool = False) -> Target:
            at, rough = self.at(point), found
            if summed:
                placed = quadrature.place(at, rows, np.random.default_rng(seeds[0]))
                rough = replace(found, likelihood=quadrature.likelihood, data=placed, short_first_run=True)
            fine = (quadrature.place(at, rows, np.random.default_rng(seed), nodes) for seed in seeds)
            exact = zip(*(quadrature.likelihood(at, own, False)[1] for own in fine))
            gaps = [np.mean(own, axis=0) - part for own, part in zip(exact, rough.likelihood(at, rough.data, False)[1])]

            def log_factor(p: Point) -> Any:
                """Linear near the point. Further out it levels off, or it would outgrow the likelihood."""
                moves = (
                    np.array([np.tanh(x) for x in np.ravel(part - here)]) for part, here in zip(self.natural(p), at)
                )
                return found.log_factor(p) + sum(move @ gap.ravel() for move, gap in zip(moves, gaps))

            return replace(rough, log_factor=log_factor)

        return replace(found, approximation=Approximation(corrected, partial(corrected, summed=True)))

    def _sandwich(self, data: pd.DataFrame, survey: Survey) -> Sandwich:
        """A change in the coefficients reaches each cluster through regressors that undo its leverage."""
        given = self.regressors(data)
        both = given._replace(matrix=np.hstack([given.matrix, survey.without_leverage(given.matrix, given.group)]))
        rows, place = factors.pack(self.responses, data, both, survey.weights)

        def totals(point: Point, center: Point) -> np.ndarray:
            at, held = self.at(point), self.at(center).coef
            return survey.totals(
                propagation.pointwise(at._replace(coef=np.concatenate([held, at.coef - held], axis=2)), rows)[place]
            )

        return Sandwich(totals)

    def predictive(self, data: pd.DataFrame, discrepancies: Sequence, survey: Survey | None = None) -> Predictive:
        given, columns, rows = self.regressors(data), self.responses.columns, cache(lambda: self.rows(data))
        observed = np.transpose([as_numbers(data[name]) for name in self.responses.names])
        units = (self.responses.censor(data)[1] == 0) & ~np.isnan(observed)
        offset: list[np.ndarray] = []

        def replicate(point: Point, rng: np.random.Generator) -> np.ndarray:
            at = self.at(point)
            return self.responses.draw(
                given.means(at, rng.standard_normal((len(data), at.loading.shape[2]))), at.sd, at.cuts, rng
            )

        def log_likelihood(point: Point) -> np.ndarray:
            """Propagation's error in each row changes little between draws, so it is measured at the first."""
            at, (packed_rows, place) = self.at(point), rows()
            if not offset:
                nodes = quadrature.place(at, packed_rows, np.random.default_rng(0))
                gap = quadrature.likelihood(at, nodes, False)[2] - nodes.guess
                offset.append(gap[place] - units @ np.log([column.scale for column in columns]))
            return propagation.pointwise(at, packed_rows)[place] + offset[0]

        return Predictive(self.responses.names, observed, replicate, log_likelihood, discrepancies, survey=survey)

    def scores(self, draws: Draws, data: pd.DataFrame) -> pd.DataFrame:
        """Propagation's Gaussian under each draw, moved and stretched as the weighted nodes show it under one."""
        sample = points(thin(draws, self.draws))

        def normals(part: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            (rows, place), given, correction = (
                self.rows(part),
                self.regressors(part),
                (0.0, 1.0) if self.is_normal else None,
            )
            for point in sample:
                at, (coef, loading) = self.at(point), self.latents(point)
                gaussian, loading = propagation.posterior(at, rows), loading[np.repeat(rows.group, factors.TILE)]
                mean = (loading @ gaussian.mean[:, :, None])[..., 0]
                variance = np.maximum(np.sum(loading @ gaussian.covariance * loading, axis=2), 1e-300)
                if correction is None:
                    nodes = quadrature.place(at, rows, np.random.default_rng(0))
                    values, weights = loading @ nodes.latents(), quadrature.node_weights(at, nodes)[:, None]
                    center = np.sum(values * weights, axis=2)
                    correction = center - mean, np.sum((values - center[..., None]) ** 2 * weights, axis=2) / variance
                yield given.apply(coef, given.matrix) + (mean + correction[0])[place], (variance * correction[1])[place]

        return pd.concat(
            [mixture_columns(self.latent_names, normals(part)) for part in chunks(data, 4000)], ignore_index=True
        )

    def draw_scores(self, draws: Draws, data: pd.DataFrame, count: int, rng: np.random.Generator) -> pd.DataFrame:
        """NAME_1 to NAME_count, each under another draw of the parameters."""

        def drawn(part: pd.DataFrame) -> Iterator[np.ndarray]:
            (rows, place), given = self.rows(part), self.regressors(part)
            for point in points({name: np.resize(x, (count, *x.shape[1:])) for name, x in thin(draws, count).items()}):
                at, (coef, loading) = self.at(point), self.latents(point)
                nodes = quadrature.place(at, rows, rng, random=True)
                below = np.cumsum(quadrature.node_weights(at, nodes), axis=1)[place, :-1] < rng.random((len(part), 1))
                latents = nodes.center.T[place] + np.einsum(
                    "kmi,im->ik", nodes.root[..., place], nodes.nodes[below.sum(axis=1)]
                )
                yield given.apply(coef, given.matrix) + given.apply(loading, latents)

        values = np.concatenate([list(drawn(part)) for part in chunks(data, 4000)], axis=1)
        names = [f"{name}_{number + 1}" for name in self.latent_names for number in range(count)]
        return pd.DataFrame(values.transpose(1, 2, 0).reshape(-1, len(names)), columns=names)

    def predict(self, draws: Draws, data: pd.DataFrame) -> pd.DataFrame:
        """Each cell from the other cells of its row."""
        sample, parts = [self.at(point) for point in points(thin(draws, self.draws))], []
        for part in chunks(data, 4000):
            (rows, place), given = self.rows(part), self.regressors(part)
            cavities = [propagation.posterior(at, rows) for at in sample]
            mean = np.array(
                [given.apply(at.coef, given.matrix) + own.cavity_mean[place] for at, own in zip(sample, cavities)]
            )
            variance = np.array([own.cavity_variance[place] for own in cavities])
            sd, cuts = (
                np.array([at.sd for at in sample]),
                self.responses.with_cuts(np.array([at.cuts for at in sample])),
            )
            each = [
                _summary(column, mean[..., j], variance[..., j], sd[:, j, None], own)
                for j, (column, own) in enumerate(cuts)
            ]
            parts.append(interval_columns(self.responses.names, *np.stack(each, axis=-1)))
        return pd.concat(parts, ignore_index=True)


def _summary(column: Any, mean: np.ndarray, variance: np.ndarray, sd: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """From the (draws, rows) mean and variance of a column's propensity without its error."""
    if not column.is_graded:
        return column.normal_summary(mean.mean(axis=0), mean.var(axis=0) + np.mean(variance + sd**2, axis=0))
    z = (mean[..., None] - cuts[:, None]) / np.sqrt(variance + sd**2)[..., None]
    if column.family == "ordinal":
        return column.ordinal_summary(category_chances(ndtr(z).mean(axis=0), axis=1))
    chance, probit = ndtr(z[..., 0]), (mean - cuts) / sd
    square = chance - 2 * owens_t(z[..., 0], sd / np.sqrt(2 * variance + sd**2))
    return column.binary_summary(
        chance.mean(axis=0),
        square.mean(axis=0),
        probit.mean(axis=0),
        probit.var(axis=0) + np.mean(variance / sd**2, axis=0),
    )
