"""How the rows were sampled: their weights and their clusters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from latentzoo.data.column import as_numbers
from latentzoo.errors import InputError

LEAST_CLUSTERS = 5
MANY_CLUSTERS = 300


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

    def without_leverage(self, regressors: np.ndarray, stratum: np.ndarray) -> np.ndarray:
        """The regressors whose products with the residuals are Bell and McCaffrey's (2002) scores.

        A fit follows its largest clusters, so with few of them their residuals understate their errors. The first
        regressor is a constant, with a coefficient for each stratum.
        """
        if self.clusters > MANY_CLUSTERS:
            return regressors
        x = np.hstack([stratum[:, None] == np.unique(stratum), regressors[:, 1:]]) * np.sqrt(self.weights)[:, None]
        basis, sizes, _ = np.linalg.svd(x, full_matrices=False)
        basis, found = basis[:, sizes > 1e-9 * sizes[0]], regressors * np.sqrt(self.weights)[:, None]
        for rows in pd.DataFrame(regressors).groupby(self.cluster).indices.values():
            axes, root, _ = np.linalg.svd(basis[rows], full_matrices=False)
            widening = np.where(root < 1 - 1e-8, (1 - root.clip(max=1 - 1e-8) ** 2) ** -0.5, 1) - 1
            found[rows] += axes * widening @ (axes.T @ found[rows])
        return found / np.sqrt(np.maximum(self.weights, 1e-12))[:, None]

    def resampled(self, rng: np.random.Generator) -> np.ndarray:
        """The rows' weights under the Bayesian bootstrap of clusters."""
        weights = self.weights * rng.exponential(size=self.clusters)[self.cluster]
        return weights / weights.mean()
