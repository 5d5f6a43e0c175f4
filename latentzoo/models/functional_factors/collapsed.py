"""The form of FunctionalFactors that `fit` samples."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.records import Coordinates, Draws, Paths, Point, Target, packed, points, stack, thin
from latentzoo.identification import signs
from latentzoo.likelihoods.paths import Linearised
from latentzoo.models.functional_factors import kernel, links, packing
from latentzoo.models.functional_factors.design import Design, Series
from latentzoo.models.functional_factors.generative import parameters, pattern_parameters
from latentzoo.models.functional_factors.starts import rough_coef, starts
from latentzoo.numerics.pairwise import standardised
from latentzoo.numerics.standardise import USUAL_SPREAD, standardise_draws
from latentzoo.priors import Parameter
from latentzoo.priors.drift import Noise
from latentzoo.priors.neighbours import FAR, innovation_variance, processes

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors

INDEX_LENGTH_SD = 0.2
WARP_DEGREE = 6


def sampled(model: FunctionalFactors, design: Design, rows: int) -> list[Parameter]:
    factors = {"factor": design.factors}
    weights = sum(len(group.factors) for group in design.groups if group.mixture)
    return [
        *parameters(model, design),
        Parameter("pattern", None, factors | {"wave": ["trend", *design.wave_names]}),
        Parameter("index_raw", None, {"weight": range(weights)}),
        Parameter("path_mean", None, factors),
        Parameter("path_log_sd", None, factors),
        Parameter("paths", None, {"row": range(rows), **factors}),
    ]


def natural(model: FunctionalFactors, design: Design, point: Point) -> kernel.Functional:
    """For one point, or for draws."""
    amplitude, lengthscale, groups = point["link_amplitude_raw"], point["link_lengthscale_raw"], design.groups
    lead, sds, mixing = amplitude.shape[:-1], [], []
    for g in groups:
        # The floor keeps the weights' sds above the numbers that processors handle slowly.
        own = g.basis.prior_sd(amplitude[..., g.channels], lengthscale[..., g.channels]) + 1e-26
        coef_sd = np.full((*own.shape[:-1], len(design.predictors.terms)), model.prior("coef").number("sigma", 1))
        sds.append(np.concatenate([own, coef_sd], axis=-1).reshape(*lead, -1))
        chosen = np.eye(len(design.factors))[g.factors]
        mixing.append(
            g.direction(point["index_raw"])[..., None, :] @ chosen if g.mixture else np.tile(chosen, (*lead, 1, 1))
        )
    noise, order = links.noise(model.noise_floor, point), np.concatenate([g.channels for g in groups])
    return kernel.Functional(
        point["lengthscale_raw"],
        links.roughness(point),
        point["path_mean"],
        point["path_log_sd"],
        point["paths"].reshape(*lead, -1),
        point["pattern"],
        np.concatenate(mixing, axis=-2),
        noise.sigma[..., order] ** 2,
        noise.drift_sd[..., order] ** 2,
        noise.timescale[..., order],
        np.concatenate(sds, axis=-1),
    )


def _pattern_prior(model: FunctionalFactors, design: Design, point: Point) -> Any:
    """The sampler moves the trend and the seasons in units of the path's sd, in which the data pin them down."""
    own = point["pattern"] * np.exp(point["path_log_sd"])[:, None]
    values = dict(zip(("trend_raw", "season_raw"), (own[:, 0], own[:, 1:])))
    density = sum(p.log_density(values[p.name], values) for p in pattern_parameters(model, design))
    return density + own.shape[1] * point["path_log_sd"].sum()


def _index_lengths(design: Design, point: Point) -> Any:
    """Only an index's direction matters. Its length gets a prior around 1."""
    lengths = [(point["index_raw"][g.mixture] ** 2).sum() ** 0.5 for g in design.groups if g.mixture]
    return sum(-(((length - 1) / INDEX_LENGTH_SD) ** 2) / 2 for length in lengths)


def _shear(step: float, free: Point) -> Point:
    """What the data tell best about a process is the size of its innovations, so that is what the sampler moves."""
    rough = 1 / (1 + np.exp(-free["rough_odds"]))
    shifts = {"path_log_sd": np.log(innovation_variance(step / np.exp(free["lengthscale_raw"]), rough)) / 2}
    if not np.size(free["drift_sd_raw"]):
        return shifts
    ratio = np.exp((free["drift_sd_raw"] - free["noise_raw"]) / 2)
    noise = Noise(1 / ratio, ratio, np.exp(free["drift_timescale_raw"]))
    return shifts | dict.fromkeys(("noise_raw", "drift_sd_raw"), -np.log(noise.innovation_variance(step)) / 2)


def _warps(design: Design, paths: np.ndarray) -> np.ndarray:
    """Smooth functions of each factor, and lines in those that share a channel with it."""
    shares_channel, found = design.q.T @ design.q > 0, []
    for k, own in enumerate(np.eye(len(shares_channel))):
        curves = np.polynomial.chebyshev.chebvander(np.tanh(paths[:, k] / 3), min(WARP_DEGREE, len(paths) // 8))
        found += [np.outer(x, own) for x in [curves[:, 0], *paths.T[shares_channel[k]], *curves.T[2:]]]
    return np.stack(found, axis=-1)


def target(model: FunctionalFactors, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    series = design.series(model, data)

    def sources(point: Point) -> np.ndarray:
        own = processes(0.0, np.exp(-2 * point["path_log_sd"]), point["lengthscale_raw"], links.roughness(point))
        return np.concatenate([links.noise(model.noise_floor, point).processes(), own], axis=-2)

    def linearised(draws: Draws) -> Linearised:
        """Around the draws' mean path, with the mean of their links."""
        draws, coef = draws | {"paths": standardise_draws(draws["paths"])}, {"coef_raw": rough_coef(series)}
        fitted = [
            links.fit_weights(design, p | coef, series, links.taps(model.noise_floor, p, series))
            for p in points(thin(draws, 4))
        ]
        mean = {name: x.mean(axis=0) for name, x in (stack(fitted) | draws).items()}
        paths, own = mean["paths"], np.tile(np.eye(len(design.factors)), (len(data), 1, 1))
        return Linearised(
            USUAL_SPREAD * paths,
            np.hstack([links.residuals(design, mean, series, paths), links.prior_means(series, mean) - paths]),
            np.hstack([links.slopes(design, mean, paths), own]) / USUAL_SPREAD,
            series.lags,
            _warps(design, paths),
        )

    def same_answer(one: Point, other: Point) -> bool:
        ranks = [standardised(np.argsort(np.argsort(point["paths"], axis=0), axis=0) * 1.0) for point in (one, other)]
        return bool(abs(np.mean(ranks[0] * ranks[1], axis=0)).min() > 0.98)

    return Target(
        sampled(model, design, len(data)),
        partial(natural, model, design),
        kernel.likelihood,
        packing.pack(design, series),
        starts(model, design, series),
        lambda point: _index_lengths(design, point) + _pattern_prior(model, design, point),
        coordinates=Coordinates.sheared(partial(_shear, float(np.median(series.gaps[series.gaps < FAR])))),
        paths=Paths(sources, linearised),
        target_accept=0.88,
        same_answer=same_answer,
    )


def oriented(design: Design, series: Series, draws: Draws) -> Draws:
    """Each factor is made to rise with the channel that follows it most nearly linearly."""
    paths = standardise_draws(draws["paths"])
    pure = design.q / design.q.sum(axis=1, keepdims=True) ** 4
    association = standardised(series.values).T @ paths
    anchor = np.argmax(abs(association).mean(axis=0) * pure, axis=0)
    sign = signs(association[:, anchor, np.arange(len(anchor))])
    paths *= sign[:, None]
    index = draws["index_raw"].copy()
    for group in (group for group in design.groups if group.mixture):
        own = index[:, group.mixture] * sign[:, group.factors]
        index[:, group.mixture] = own * signs(own[:, abs(own).mean(axis=0).argmax()])[:, None]
    turned = {"paths": paths, "path_mean": draws["path_mean"] * sign, "pattern": draws["pattern"] * sign[..., None]}
    return draws | turned | {"index_raw": index}


def complete(
    model: FunctionalFactors, design: Design, data: pd.DataFrame, draws: Draws, rng: np.random.Generator
) -> Draws:
    series = design.series(model, data)
    draws, rows = oriented(design, series, draws), packing.pack(design, series)
    noise, terms = rng.standard_normal((len(draws["paths"]), rows.weight_edges[-1])), len(design.predictors.terms)
    each = map(kernel.Functional._make, zip(*packed(natural(model, design, draws))))
    weights = np.array([kernel.draw_weights(at, rows, own) for at, own in zip(each, noise)])
    is_coef = np.concatenate([np.arange(-len(g.basis.orders), terms) >= 0 for g in design.groups for _ in g.channels])
    place = np.argsort(np.concatenate([group.channels for group in design.groups]))
    coef = weights[:, is_coef].reshape(len(weights), len(place), terms)[:, place].mT
    return draws | {"link_weights": weights[:, ~is_coef], "coef_raw": coef}
