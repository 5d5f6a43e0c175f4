"""New readings from FunctionalFactors, and the features by which they could differ from the real ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.kernels.special import LOG_2PI
from latentzoo.models.functional_factors import links
from latentzoo.models.functional_factors.design import Design
from latentzoo.models.pairwise import above_diagonal, pair_labels, pairwise_correlation, standardised
from latentzoo.models.records import Discrepancy, Point, Predictive

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors


def predictive(model: FunctionalFactors, design: Design, data: pd.DataFrame) -> Predictive:
    """A draw includes its paths, so the discrepancies look at what the paths leave over: that can still fail."""
    series, scaling = design.series(model, data), design.channels
    seen = ~np.isnan(series.values)
    adjacent = seen[1:] & seen[:-1] & (np.diff(series.subject) == 0)[:, None]

    def residuals(cells: np.ndarray, point: Point) -> np.ndarray:
        return scaling.standardise(cells[series.order]) - links.evaluate(design, point, point["paths"])

    def replicate(point: Point, rng: np.random.Generator) -> np.ndarray:
        noise = links.sigma(model.noise_floor, point) * rng.standard_normal(seen.shape)
        return series.unsort(scaling.restore(links.evaluate(design, point, point["paths"]) + noise))

    def log_likelihood(point: Point) -> np.ndarray:
        sigma = links.sigma(model.noise_floor, point)
        cells = -((residuals(observed, point) / sigma) ** 2 + LOG_2PI) / 2 - np.log(sigma * scaling.scale)
        return series.unsort(np.nansum(cells, axis=1))

    def autocorrelation(cells: np.ndarray, point: Point) -> np.ndarray:
        scaled = standardised(residuals(cells, point))
        return np.sum(scaled[1:] * scaled[:-1] * adjacent, axis=0) / np.maximum(adjacent.sum(axis=0), 10)

    def correlation(cells: np.ndarray, point: Point) -> np.ndarray:
        return above_diagonal(pairwise_correlation(residuals(cells, point)))

    observed = scaling.restore(series.unsort(series.values))
    discrepancies = [
        Discrepancy(
            "residual autocorrelation",
            scaling.names,
            autocorrelation,
            0.15,
            "These channels' residuals persist from one time to the next, so the intervals are too narrow. "
            "Look for a missing factor or a drifting sensor, or average over longer steps.",
        ),
        Discrepancy(
            "residual correlations",
            pair_labels(scaling.names),
            correlation,
            0.15,
            "These channels move together beyond what their factors explain. Check `factors`, or add one.",
        ),
    ]
    return Predictive(scaling.names, observed, replicate, log_likelihood, discrepancies)
