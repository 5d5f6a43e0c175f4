"""Posterior predictive checks: does the table look like those that the fitted model makes?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr, stdtrit

from latentzoo.core import drawing
from latentzoo.core.records import Discrepancy, Finding, Point, Predictive, Result, points, thin
from latentzoo.core.workers import workers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPLICATES = 100
# Very large tables get half as many, the fewest that can reach the level below.
LARGE = 300_000
# Below this many cells, threads would only wait for each other.
MANY = 30_000
LEVEL = 0.02
SHOWN = 8


@dataclass(frozen=True)
class Comparison:
    discrepancy: Discrepancy
    gap: np.ndarray
    """Observed less replicated, for each label."""
    z: np.ndarray
    limit: float
    """A replicate's largest |z| passes this with chance `LEVEL`, however many labels there are."""
    in_failing_family: np.ndarray | bool = False

    @property
    def flagged(self) -> np.ndarray:
        return (abs(self.z) > np.where(self.in_failing_family, 2, self.limit)) & (
            abs(self.gap) > self.discrepancy.matters
        )

    def finding(self) -> Finding:
        what, flagged = self.discrepancy, np.flatnonzero(self.flagged)
        if not len(flagged):
            return Finding(what.name, True, "The data look like those that the model makes.")
        worst = flagged[np.argsort(-abs(self.z[flagged]))]
        # Most gaps are in correlations, and one beyond 1 would read as an impossible one.
        sizes = (
            f"{gap:+.2f}" if abs(gap) < 0.995 else f"{z:+.0f} sds" for gap, z in zip(self.gap[worst], self.z[worst])
        )
        where = "; ".join(f"{what.labels[i]} ({size})" for i, size in zip(worst[:3], sizes))
        more = f"; and {len(worst) - 3} more" if len(worst) > 3 else ""
        message = f"The data depart from the model: {where}{more}. {what.advice}"
        return Finding(what.name, False, message, remedy=what.remedy and what.remedy(worst, self.gap))


def replicated(predictive: Predictive, point: Point, rng: np.random.Generator) -> np.ndarray:
    """A new table that misses the same cells as the observed one."""
    return np.where(np.isnan(predictive.observed), np.nan, predictive.replicate(point, rng))


def compare_with_replicates(result: Result, only: str | None = None) -> list[Comparison]:
    predictive, rng = result.model.predictive(result.design, result.data), result.rng()
    if only:
        predictive = replace(predictive, discrepancies=[x for x in predictive.discrepancies if x.name == only])
    if not predictive.discrepancies:
        return []
    sample = points(thin(result.draws, REPLICATES // (2 if only or predictive.observed.size > LARGE else 1)))
    survey, observed_cells = predictive.survey, np.asfortranarray(predictive.observed)
    weights = [survey.weights] if survey else []

    def measures(point: Point, own: np.random.Generator | None = None) -> list[np.ndarray]:
        """Of a replicate or, without a generator, of the data. Sums over rows are quickest column by column."""
        table = np.asfortranarray(replicated(predictive, point, own)) if own else observed_cells
        return [what.measure(table, point, *weights) for what in predictive.discrepancies]

    with workers(None if observed_cells.size > MANY else 1) as spread:
        made, seen = list(spread(measures, sample, rng.spawn(len(sample)))), list(spread(measures, sample[::5]))
    comparisons = []
    for what, values, observed in zip(predictive.discrepancies, map(np.array, zip(*made)), zip(*seen)):
        count, deviations = len(values), values - values.mean(axis=0)
        squares = np.sum(deviations**2, axis=0) + 1e-12
        # Each replicate is scored against the others, as the data are scored against all.
        apart = deviations * count / (count - 1)
        own = abs(apart) / np.sqrt(np.maximum(squares - deviations * apart, 1e-12) / (count - 2))
        limit = _limit(own.max(axis=1))
        gap, variance = np.mean(observed, axis=0) - values.mean(axis=0), squares / (count - 1)
        if survey:
            # Replicates have independent rows, whose weights say nothing of their cells. Real rows vary more.
            resampled = [what.measure(observed_cells, sample[0], survey.resampled(rng)) for _ in sample]
            clusters = survey.clusters
            variance = np.maximum(variance, np.var(resampled, axis=0) * (clusters + 1) / (clusters - 1))
            limit = -stdtrit(clusters - 1, ndtr(-min(limit, 8)))
        z = gap / np.sqrt(variance)
        comparisons.append(
            Comparison(what, gap, z, limit, what.families is not None and _failing(what.families, z, own))
        )
    return comparisons


def _limit(replicates: np.ndarray) -> float:
    return np.sort(replicates)[-max(int(LEVEL * (len(replicates) + 1)), 1)]


def _failing(families: np.ndarray, z: np.ndarray, replicates: np.ndarray) -> np.ndarray:
    """For each label, whether its family's chi-square is beyond the replicates' largest."""
    weights = np.eye(families.max() + 1)[families] / np.sqrt(np.bincount(families))
    return ((z**2 - 1) @ weights > _limit(((replicates**2 - 1) @ weights).max(axis=1)))[families]


def plot(comparisons: Sequence[Comparison], figure: Figure) -> None:
    """Predictive checks: where the data lie furthest from replicates. Under the model, all stay in the grey band
    98 times in 100. Orange gaps are also large enough to matter.
    """
    longest = max(len(label) for comparison in comparisons for label in comparison.discrepancy.labels)
    panels = drawing.panels(figure, len(comparisons), columns=2 if longest <= 28 else 1, height=2.3)
    for comparison, axes in zip(comparisons, panels):
        shown = np.argsort(-abs(comparison.z))[:SHOWN]
        axes.axvspan(-comparison.limit, comparison.limit, color="0.9", zorder=0)
        axes.scatter(comparison.z[shown], range(len(shown)), 22, np.where(comparison.flagged[shown], "C1", "C0"))
        drawing.label_rows(axes, [comparison.discrepancy.labels[i] for i in shown], most=64)
        axes.set(title=comparison.discrepancy.name, xlabel="data less replicates, in sds")
