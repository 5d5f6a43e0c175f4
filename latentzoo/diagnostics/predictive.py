"""Posterior predictive checks: does the table look like those that the fitted model makes?"""

from dataclasses import dataclass

import numpy as np

from latentzoo.models.records import Discrepancy, Finding, Point, Predictive, Result, points, thin

REPLICATES = 100
# Very large tables get half as many, the fewest that can reach the level below.
LARGE = 300_000
LEVEL = 0.02


@dataclass(frozen=True)
class Comparison:
    discrepancy: Discrepancy
    gap: np.ndarray
    """Observed less replicated, for each label."""
    z: np.ndarray
    limit: float
    """A replicate's largest |z| passes this with chance `LEVEL`, however many labels there are."""

    def finding(self) -> Finding:
        what = self.discrepancy
        flagged = np.flatnonzero((abs(self.z) > self.limit) & (abs(self.gap) > what.matters))
        if not len(flagged):
            return Finding(what.name, True, "The data look like those that the model makes.")
        worst = flagged[np.argsort(-abs(self.z[flagged]))]
        where = "; ".join(f"{what.labels[i]} ({self.gap[i]:+.2f})" for i in worst[:3])
        more = f"; and {len(worst) - 3} more" if len(worst) > 3 else ""
        return Finding(what.name, False, f"The data depart from the model: {where}{more}. {what.advice}")


def replicated(predictive: Predictive, point: Point, rng: np.random.Generator) -> np.ndarray:
    """A new table that misses the same cells as the observed one."""
    return np.where(np.isnan(predictive.observed), np.nan, predictive.replicate(point, rng))


def compare_with_replicates(result: Result) -> list[Comparison]:
    predictive, rng = result.model.predictive(result.design, result.data), result.rng()
    if not predictive.discrepancies:
        return []
    sample = points(thin(result.draws, REPLICATES // (2 if predictive.observed.size > LARGE else 1)))
    made = []
    for point in sample:
        table = replicated(predictive, point, rng)
        made.append([what.measure(table, point) for what in predictive.discrepancies])
    comparisons = []
    for what, values in zip(predictive.discrepancies, map(np.array, zip(*made))):
        observed = np.mean([what.measure(predictive.observed, point) for point in sample[::5]], axis=0)
        count, deviations = len(values), values - values.mean(axis=0)
        squares = np.sum(deviations**2, axis=0) + 1e-12
        # Each replicate is scored against the others, as the data are scored against all.
        apart = deviations * count / (count - 1)
        own = abs(apart) / np.sqrt(np.maximum(squares - deviations * apart, 1e-12) / (count - 2))
        limit = np.sort(own.max(axis=1))[-max(int(LEVEL * (count + 1)), 1)]
        gap = observed - values.mean(axis=0)
        comparisons.append(Comparison(what, gap, gap / np.sqrt(squares / (count - 1)), limit))
    return comparisons


def predictive_findings(result: Result) -> list[Finding]:
    return [comparison.finding() for comparison in compare_with_replicates(result)]
