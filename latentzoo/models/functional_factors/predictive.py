"""New readings from FunctionalFactors, and the features by which they could differ from the real ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from itertools import chain, combinations, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.model import Model
from latentzoo.core.records import Discrepancy, Point, Predictive, Result, points, stack, thin
from latentzoo.models.functional_factors import collapsed, links
from latentzoo.models.functional_factors.design import Design
from latentzoo.models.functional_factors.generative import parameters, pattern_parameters
from latentzoo.models.functional_factors.timing import cycle
from latentzoo.numerics.pairwise import above_diagonal, pair_labels, pairwise_correlation, standardised
from latentzoo.numerics.special import LOG_2PI
from latentzoo.priors import draw_point
from latentzoo.priors.drift import whitened
from latentzoo.priors.neighbours import draw_path

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors


def predictive(model: FunctionalFactors, design: Design, data: pd.DataFrame) -> Predictive:
    """A draw includes its paths, so the discrepancies look at what the paths leave over: that can still fail."""
    series, scaling = design.series(model, data), design.channels
    seen = ~np.isnan(series.values)
    adjacent = seen[1:] & seen[:-1] & (np.diff(series.subject) == 0)[:, None]

    def residuals(cells: np.ndarray, point: Point) -> np.ndarray:
        """Whitened, so that drift is not taken for misfit."""
        left = links.residuals(
            design, point, series._replace(values=scaling.standardise(cells[series.order])), point["paths"]
        )
        return np.where(seen, whitened(links.taps(model.noise_floor, point, series), np.nan_to_num(left)), np.nan)

    def replicate(point: Point, rng: np.random.Generator) -> np.ndarray:
        noise, mean = links.noise(model.noise_floor, point), links.evaluate(design, point, point["paths"])
        mean += series.covariates @ point["coef_raw"] + noise.draw_drift(series.gaps, rng)
        return series.unsort(scaling.restore(rng.normal(mean, noise.sigma)))

    def log_likelihood(point: Point) -> np.ndarray:
        """Of each row, given the paths and the few rows before it."""
        cells = (
            np.log(np.where(seen, links.taps(model.noise_floor, point, series)[0], 1) / scaling.scale)
            - (residuals(observed, point) ** 2 + LOG_2PI) / 2
        )
        return series.unsort(np.nansum(cells, axis=1))

    def autocorrelation(cells: np.ndarray, point: Point) -> np.ndarray:
        scaled = standardised(residuals(cells, point))
        return np.sum(scaled[1:] * scaled[:-1] * adjacent, axis=0) / np.maximum(adjacent.sum(axis=0), 10)

    def correlation(cells: np.ndarray, point: Point) -> np.ndarray:
        return above_diagonal(pairwise_correlation(residuals(cells, point)))

    def for_persistence(flagged: np.ndarray, _: np.ndarray) -> FunctionalFactors | None:
        period = None if model.seasons else cycle(series.values[:, flagged], data[model.time].iloc[series.order])
        seasonal = model.amended(data, season=[period]) if period else None
        return model.amended(drift=True) or seasonal or model.without([scaling.names[j] for j in flagged])

    def for_pairs(flagged: np.ndarray, _: np.ndarray) -> FunctionalFactors | None:
        """One of each pair is left out, first those that are in most."""
        every = list(combinations(scaling.names, 2))
        pairs, dropped = [every[k] for k in flagged], list[str]()
        for _step in range(min(len(pairs), len(scaling.names))):
            left, counts = model.without(dropped) or model, Counter(chain(*pairs))
            dropped += islice((name for name, _ in counts.most_common() if left.without([name])), 1)
            pairs = [pair for pair in pairs if not set(pair) & set(dropped)]
        return model.amended(drift=True) or model.without(dropped)

    observed = scaling.restore(series.unsort(series.values))
    discrepancies = [
        Discrepancy(
            "residual autocorrelation",
            scaling.names,
            autocorrelation,
            0.15,
            "These channels' residuals persist, or alternate, otherwise than the model says.",
            remedy=for_persistence,
        ),
        Discrepancy(
            "residual correlations",
            pair_labels(scaling.names),
            correlation,
            0.15,
            "These channels move together beyond what their factors explain, and so count for too much.",
            remedy=for_pairs,
        ),
    ]
    return Predictive(scaling.names, observed, replicate, log_likelihood, discrepancies)


def prior_point(model: FunctionalFactors, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Point:
    point, series = draw_point(parameters(model, design), rng), design.series(model, data)
    pattern = np.column_stack(list(draw_point(pattern_parameters(model, design), rng).values()))
    each = zip(point["lengthscale_raw"], links.roughness(point))
    paths = series.waves @ pattern.T + np.column_stack(
        [draw_path(series.lags, scale, rough, rng) for scale, rough in each]
    )
    priors = [
        group.basis.prior_sd(point["link_amplitude_raw"][group.channels], point["link_lengthscale_raw"][group.channels])
        for group in design.groups
    ]
    return point | {
        "index_raw": rng.standard_normal(sum(len(group.factors) for group in design.groups if group.mixture)),
        "coef_raw": model.prior("coef").draw((len(design.predictors.terms), len(design.q)), {}, rng),
        "pattern": pattern / paths.std(axis=0)[:, None],
        "path_mean": paths.mean(axis=0),
        "path_log_sd": np.log(paths.std(axis=0)),
        "paths": standardised(paths),
        "link_weights": rng.normal(0, np.concatenate([sd.ravel() for sd in priors])),
    }


def match(model: FunctionalFactors, result: Result[FunctionalFactors, Design], truth: Point) -> Point:
    """The truth joins the draws for their rule of signs. Its links' weights are not turned with it."""
    joined = stack([truth, *points(thin(result.draws, 200))])
    return points(collapsed.oriented(result.design, result.design.series(model, result.data), joined))[0]


def errors(
    model: FunctionalFactors, result: Result[FunctionalFactors, Design], truth: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """Because of the warp, factors are judged by their ranks, and links by their values along the path."""
    design, sample = result.design, thin(result.draws, 200)
    order = design.series(model, result.data).order
    true = np.column_stack([truth[name] for name in design.factors])[order]
    sign = np.sign(np.sum(sample["paths"].mean(axis=0) * true, axis=0))
    ranks = [np.argsort(np.argsort(x, axis=-2), axis=-2) / len(true) for x in (sample["paths"] * sign, true)]
    fitted = np.array(
        [design.channels.restore(links.evaluate(design, point, point["paths"])) for point in points(sample)]
    )
    return Model.errors(model, result, truth) | {
        "factor ranks": ranks[0] - ranks[1],
        "links": fitted - truth["signal"][order],
    }
