"""A graph's columns, with the covariates taken out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from latentzoo.data.predictors import Predictors, refuse_collinear
from latentzoo.data.scaling import Scaling
from latentzoo.data.survey import Survey
from latentzoo.errors import InputError, listing
from latentzoo.numerics.intervals import TAILS, Z

LEAST_ROWS = 30


@dataclass(frozen=True)
class Rows:
    """The complete rows, adjusted and centred, and how they were sampled."""

    centred: np.ndarray
    covariates: np.ndarray
    survey: Survey

    @cached_property
    def values(self) -> np.ndarray:
        """Times the roots of their weights, so that plain cross-products are weighted ones."""
        return self.centred * np.sqrt(self.survey.weights)[:, None]

    @cached_property
    def leverage(self) -> np.ndarray:
        """On the intercept and the covariates."""
        x = np.column_stack([np.ones(len(self.centred)), self.covariates]) * np.sqrt(self.survey.weights)[:, None]
        return np.sum(x @ np.linalg.inv(x.T @ x) * x, axis=1)

    def by_cluster(self, influence: np.ndarray) -> np.ndarray:
        """Sums of the rows' influences, whose cross-products are the variance. With few clusters they are enlarged,
        so that a normal's 95% interval is as wide as Student's.
        """
        count = self.survey.clusters
        if count == len(influence):
            return influence
        return self.survey.sums(influence) * np.sqrt(count / (count - 1)) * stdtrit(count - 1, TAILS[1]) / Z

    @cached_property
    def independent(self) -> np.ndarray:
        """A simple random sample, for the tests that need one: at most a row of each cluster, kept by its weight."""
        weights, rng = self.survey.weights, np.random.default_rng(0)
        if np.ptp(weights) == 0 and self.survey.clusters == len(weights):
            return self.centred
        kept = rng.permutation(np.flatnonzero(rng.random(len(weights)) < weights / np.quantile(weights, 0.99)))
        chosen = self.centred[kept[np.unique(self.survey.cluster[kept], return_index=True)[1]]]
        return chosen - chosen.mean(axis=0)


@dataclass(frozen=True)
class Adjusted:
    """Columns less their regression on the covariates, standardised."""

    scaling: Scaling
    predictors: Predictors
    regression: np.ndarray
    weights: str | None = None
    cluster: str | None = None

    @classmethod
    def learn(
        cls,
        data: pd.DataFrame,
        columns: Sequence[str],
        covariates: Sequence[str],
        weights: str | None = None,
        cluster: str | None = None,
    ) -> Self:
        complete = data.dropna(subset=list(columns))
        if len(complete) < LEAST_ROWS:
            raise InputError(
                f"{len(complete)} rows have all of {listing(columns)}. A graph needs at least {LEAST_ROWS}."
            )
        weight = Survey.of(complete, weights, cluster).weights
        raw, predictors = Scaling.learn(complete, columns, "column"), Predictors.learn(complete, covariates, weight)
        raw = replace(raw, center=np.average(raw.restore(raw.matrix(complete)), axis=0, weights=weight))
        x, y = predictors.matrix(complete), raw.matrix(complete)
        both = np.hstack([x, y])
        refuse_collinear(both.T @ both / len(both), len(both), [*predictors.terms, *columns], "columns")
        x, y = x * np.sqrt(weight)[:, None], y * np.sqrt(weight)[:, None]
        regression = np.linalg.lstsq(x, y)[0]
        left = np.sqrt(np.mean((y - x @ regression) ** 2, axis=0))
        return cls(Scaling(raw.names, raw.center, raw.scale * left), predictors, regression / left, weights, cluster)

    def expected(self, data: pd.DataFrame) -> np.ndarray:
        return self.predictors.matrix(data) @ self.regression

    def matrix(self, data: pd.DataFrame) -> np.ndarray:
        return self.scaling.matrix(data) - self.expected(data)

    def is_complete(self, data: pd.DataFrame) -> np.ndarray:
        return data[self.scaling.names].notna().all(axis=1).to_numpy()

    def rows(self, data: pd.DataFrame) -> Rows:
        data = data[self.is_complete(data)]
        values, survey = self.matrix(data), Survey.of(data, self.weights, self.cluster)
        return Rows(values - survey.weights @ values / len(values), self.predictors.matrix(data), survey)
