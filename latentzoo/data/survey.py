"""How the rows were sampled: their weights and their clusters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from latentzoo.data.column import as_numbers
from latentzoo.errors import InputError

LEAST_CLUSTERS = 5


@dataclass(frozen=True)
class Survey:
    weights: np.ndarray
    """With mean 1."""
    cluster: np.ndarray
    """Each row's, numbered from 0."""

    @classmethod
    def of(cls, data: pd.DataFrame, weights: str | None, cluster: str | None) -> Self:
        """Without a column of clusters, each row is its own."""
        values = as_numbers(data[weights]) if weights else np.ones(len(data))
        if values.min() < 0 or values.max() == 0:
            raise InputError(f"The weights in {weights!r} include {values.min():g}. They must be positive.")
        found = cls(
            values / values.mean(), pd.factorize(data[cluster], sort=True)[0] if cluster else np.arange(len(data))
        )
        if cluster and found.clusters < LEAST_CLUSTERS:
            raise InputError(
                f"{cluster!r} has fewer than {LEAST_CLUSTERS} clusters, too few for intervals. Make it a covariate."
            )
        return found

    @property
    def clusters(self) -> int:
        return int(self.cluster.max()) + 1

    def totals(self, rows: np.ndarray) -> np.ndarray:
        """Each cluster's weighted sum, along the first axis."""
        return self.sums((rows.T * self.weights).T)

    def sums(self, rows: np.ndarray) -> np.ndarray:
        if rows.ndim == 1:
            return np.bincount(self.cluster, rows)
        return (
            pd.DataFrame(rows).groupby(self.cluster).sum().to_numpy()
            if self.clusters < len(rows)
            else rows[np.argsort(self.cluster)]
        )

    def resampled(self, rng: np.random.Generator) -> np.ndarray:
        """The rows' weights under the Bayesian bootstrap of clusters."""
        weights = self.weights * rng.exponential(size=self.clusters)[self.cluster]
        return weights / weights.mean()
