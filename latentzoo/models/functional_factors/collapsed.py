"""The form of FunctionalFactors that `fit` samples."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, Point, Target, packed, points, thin
from latentzoo.identification import signs
from latentzoo.models.functional_factors import kernel, links, packing
from latentzoo.models.functional_factors.design import MOST_FREQUENCY, Design, Series
from latentzoo.models.functional_factors.generative import parameters
from latentzoo.models.functional_factors.starts import starts
from latentzoo.numerics.pairwise import standardised
from latentzoo.numerics.standardise import standardise_draws
from latentzoo.priors import Parameter

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors

# The basis may omit this share of a channel's noise variance. Inputs must stay this far inside the boundary.
MOST_OMITTED = 0.2
FINER = (1.5, 1.25, 1.15)
LEAST_ROOM = 0.3
MOST_BOUNDARY = 12.0
INDEX_LENGTH_SD = 0.2


def sampled(model: FunctionalFactors, design: Design, rows: int) -> list[Parameter]:
    factors = {"factor": design.factors}
    weights = sum(len(group.factors) for group in design.groups if group.mixture)
    return [
        *parameters(model, design),
        Parameter("index_raw", None, {"weight": range(weights)}),
        Parameter("path_mean", None, factors),
        Parameter("path_log_sd", None, factors),
        Parameter("paths", None, {"row": range(rows), **factors}),
    ]


def natural(model: FunctionalFactors, design: Design, point: Point) -> kernel.Functional:
    amplitude, lengthscale, groups = point["link_amplitude_raw"], point["link_lengthscale_raw"], design.groups
    # The floor keeps the weights' sds above the numbers that processors handle slowly.
    sds = [g.basis.prior_sd(amplitude[g.channels], lengthscale[g.channels]).ravel() + 1e-26 for g in groups]
    return kernel.Functional(
        point["lengthscale_raw"],
        point["path_mean"],
        point["path_log_sd"],
        point["paths"].ravel(),
        np.vstack([row for g in groups for row in g.inputs(np.eye(len(design.factors)), point["index_raw"])]),
        model.noise_floor**2 + point["noise_raw"][np.concatenate([g.channels for g in groups])] ** 2,
        np.concatenate(sds),
    )


def _index_lengths(design: Design, point: Point) -> Any:
    """Only an index's direction matters. Its length gets a prior around 1."""
    lengths = [(point["index_raw"][g.mixture] ** 2).sum() ** 0.5 for g in design.groups if g.mixture]
    return sum(-(((length - 1) / INDEX_LENGTH_SD) ** 2) / 2 for length in lengths)


def target(model: FunctionalFactors, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    series = design.series(model, data)

    def band(point: Point) -> np.ndarray:
        noise, spread = links.sigma(model.noise_floor, point), point["paths"].std(axis=0)
        point = links.fit_weights(design, point | {"paths": standardised(point["paths"])}, series, noise)
        slopes = links.slopes(design, point, point["paths"]) * (~np.isnan(series.values) / noise)[:, :, None]
        priors = [prior / sd**2 for prior, sd in zip(links.prior_precisions(series, point), spread)]
        return links.path_precision(priors, slopes / spread)

    def same_answer(one: Point, other: Point) -> bool:
        ranks = [standardised(np.argsort(np.argsort(point["paths"], axis=0), axis=0) * 1.0) for point in (one, other)]
        return bool(abs(np.mean(ranks[0] * ranks[1], axis=0)).min() > 0.98)

    return Target(
        sampled(model, design, len(data)),
        partial(natural, model, design),
        kernel.likelihood,
        packing.pack(design, series),
        starts(model, design, series),
        partial(_index_lengths, design),
        band=band,
        warmup=150,
        same_answer=same_answer,
    )


def basis_use(model: FunctionalFactors, design: Design, data: pd.DataFrame, draws: Draws) -> tuple[np.ndarray, float]:
    """The share of each channel's noise variance that a finer basis would explain, and how far the inputs reach."""
    series, sample = design.series(model, data), thin(draws, 3)
    sample["paths"] = standardise_draws(sample["paths"])
    finer = replace(design, frequency=[FINER[d] * own for d, own in enumerate(design.frequency)])
    gains, reach = [], []
    for point in points(sample):
        noise = links.sigma(model.noise_floor, point)
        errors = [links.held_out_error(each, point, series, noise) for each in (design, finer)]
        gains.append((errors[0] - errors[1]) / np.maximum(errors[0], noise**2))
        reach.append(max(np.max(np.abs(g.inputs(point["paths"], point["index_raw"]))) for g in design.groups))
    return np.maximum(np.median(gains, axis=0), 0), float(np.median(reach))


def revise(model: FunctionalFactors, design: Design, data: pd.DataFrame, draws: Draws, margin: float) -> Design | None:
    omitted, reach = basis_use(model, design, data, draws)
    frequency = list(design.frequency)
    for group in design.groups:
        if group.basis.frequency and margin * omitted[group.channels].max() > MOST_OMITTED:
            d = group.basis.inputs - 1
            frequency[d] = min(design.frequency[d] * FINER[d], MOST_FREQUENCY[d])
    cramped = reach + margin * LEAST_ROOM > design.boundary
    boundary = min(reach + 1.2, MOST_BOUNDARY) if cramped else design.boundary
    if (frequency, boundary) == (design.frequency, design.boundary):
        return None
    return replace(design, frequency=frequency, boundary=boundary)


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
    return draws | {"paths": paths, "path_mean": draws["path_mean"] * sign, "index_raw": index}


def complete(
    model: FunctionalFactors, design: Design, data: pd.DataFrame, draws: Draws, rng: np.random.Generator
) -> Draws:
    series = design.series(model, data)
    draws, rows = oriented(design, series, draws), packing.pack(design, series)
    noise = rng.standard_normal((len(draws["paths"]), design.groups[-1].weights.stop))
    each = (packed(natural(model, design, point)) for point in points(draws))
    return draws | {"link_weights": np.array([kernel.draw_weights(at, rows, own) for at, own in zip(each, noise)])}
