"""A graph's columns, with the covariates taken out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from latentzoo.data.predictors import Predictors, refuse_collinear
from latentzoo.data.scaling import Scaling
from latentzoo.errors import InputError, listing

LEAST_ROWS = 30


@dataclass(frozen=True)
class Adjusted:
    """Columns less their regression on the covariates, standardised."""

    scaling: Scaling
    predictors: Predictors
    regression: np.ndarray

    @classmethod
    def learn(cls, data: pd.DataFrame, columns: Sequence[str], covariates: Sequence[str]) -> Self:
        complete = data.dropna(subset=list(columns))
        if len(complete) < LEAST_ROWS:
            raise InputError(
                f"{len(complete)} rows have all of {listing(columns)}. A graph needs at least {LEAST_ROWS}."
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

    def is_complete(self, data: pd.DataFrame) -> np.ndarray:
        return data[self.scaling.names].notna().all(axis=1).to_numpy()

    def complete(self, data: pd.DataFrame) -> np.ndarray:
        """The rows that have every column, centred."""
        values = self.matrix(data)[self.is_complete(data)]
        return values - values.mean(axis=0)

    def leverage(self, data: pd.DataFrame) -> np.ndarray:
        """Of each complete row, on the intercept and the covariates."""
        x = self.predictors.matrix(data)[self.is_complete(data)]
        return 1 / len(x) + np.sum(x @ np.linalg.inv(x.T @ x) * x, axis=1)
