"""How far a model's likelihood falls short of one with free means and covariances."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import digamma

from latentzoo.likelihoods.gaussian import Patterns


@dataclass(frozen=True)
class Moments:
    patterns: Patterns
    cross: np.ndarray
    """Of the regressors, then the outcomes, in each pattern."""
    split: int

    @classmethod
    def of(cls, regressors: np.ndarray, values: np.ndarray) -> Self:
        patterns = Patterns.of(values)
        return cls(patterns, patterns.cross_products(np.hstack([regressors, values])), regressors.shape[1])

    def deviance(self, regression: np.ndarray, covariance: np.ndarray) -> float:
        precision, constant = self.patterns.precisions(covariance)
        residual = np.vstack([-regression, np.eye(len(covariance))])
        return float(self.patterns.counts @ constant + np.sum(precision * (residual.T @ self.cross @ residual)))

    def saturate(self, regression: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Maximum likelihood with nothing constrained, by EM from the given values."""
        counts, split = self.patterns.counts, self.split
        zz = np.linalg.pinv(self.cross[:, :split, :split].sum(axis=0))
        for _ in range(300):
            gain = covariance @ self.patterns.precisions(covariance)[0]
            # In each pattern, the expected outcomes are linear in the regressors and the present outcomes.
            fill = np.concatenate([regression - regression @ gain.mT, gain.mT], axis=1)
            mixed = self.cross @ fill
            yy = np.sum(fill.mT @ mixed, axis=0) + np.tensordot(counts, covariance - gain @ covariance, 1)
            zy = mixed[:, :split].sum(axis=0)
            regression, previous = zz @ zy, covariance
            covariance = (yy - zy.T @ regression) / counts.sum()
            covariance = (covariance + covariance.T) / 2
            if counts.sum() * np.sum((covariance - previous) ** 2) < 1e-3:
                break
        return regression, covariance

    def expected_chi_square(self, rows: float) -> float:
        """Of the true values against the saturated fit. With few rows it exceeds the count of parameters."""
        size = self.cross.shape[1] - self.split
        log_determinant = np.sum(digamma((rows - self.split - np.arange(size)) / 2) + np.log(2 / rows))
        return float(-rows * log_determinant)
