"""MultivariateMeasurement's parameters, and its generative story in PyMC."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.models.multivariate_measurement.design import Design, ramps
from latentzoo.models.pairwise import pairwise_correlation, standardised
from latentzoo.models.patterns import Patterns
from latentzoo.models.records import Point
from latentzoo.priors import Parameter, declare
from latentzoo.priors.correlation import free_numbers, lkj_log_prior
from latentzoo.priors.sources import fit_law, law, source_parameters

if TYPE_CHECKING:
    import pymc as pm

    from latentzoo.models.multivariate_measurement import MultivariateMeasurement


def build(model: MultivariateMeasurement, design: Design, data: pd.DataFrame) -> pm.Model:
    """factor[i, l] ~ a skewed mixture with mean 0 and variance 1
    block[i]     = intercept + loading @ link(factor[i]) + error[i],      error[i] ~ MvNormal within the block

    Variables that end in `_raw` are on standardised columns. The factors keep the order of their start.
    """
    import pymc as pm
    import pytensor.tensor as pt

    values, scaling, count = design.columns.matrix(data), design.columns, len(design.factors)
    point = start(model, design, values, design.moments.loadings)
    with pm.Model(coords={"row": range(len(data))}) as story:
        p = declare([parameter for parameter in parameters(model, design) if parameter.prior], point)
        weight, location, spread = law(p["source_odds"], p["source_gap"], design.components)
        shared = 0.0
        if model.correlated and count > 1:
            # Some of each component's noise stays its own, which gives the mixture a density.
            root = pm.LKJCorr("correlation_factor", n=count, eta=model.prior("factor_correlation").number("eta", 1))
            own = 0.9 / pt.sum(pt.linalg.inv(root) ** 2)
            noise = pm.Normal("shared_noise", dims=("row", "factor"))
            shared = spread * (noise @ pt.linalg.cholesky(root @ root.T - own * pt.eye(count)).T)
            spread = spread * pt.sqrt(own)
        guess = rough_scores(values, point["loading_raw"])
        sources = pm.NormalMixture("sources", weight, location, spread[:, None], dims=("row", "factor"), initval=guess)
        factors = pm.Deterministic("factors", sources + shared, dims=("row", "factor"))

        for number, members in enumerate(design.members):
            seen = factors
            if model.link == "monotone" and number:
                slopes = p["link_slope"][number - 1]
                seen = (ramps(factors) * slopes).sum(axis=-1) / slopes.mean(axis=-1)
            mean = scaling.center[members] + scaling.scale[members] * (
                p["intercept_raw"][members] + seen @ p["loading_raw"][members].T
            )
            root = pt.diag(scaling.scale[members] * p["error_sd_raw"][members])
            if len(members) > 1:
                root = root @ pm.LKJCorr(
                    f"error_factor_{number}",
                    n=len(members),
                    eta=model.prior("error_correlation").number("eta", 1),
                )
            patterns, cells = Patterns.of(values[:, members]), scaling.restore(values)[:, members]
            for g, (rows, present) in enumerate(zip(patterns.rows, map(np.flatnonzero, patterns.present))):
                if len(present):
                    covariance = root[present] @ root[present].T
                    pm.MvNormal(
                        f"block_{number}_{g}",
                        mean[rows][:, present],
                        covariance,
                        observed=cells[np.ix_(rows, present)],
                    )
        pm.Deterministic("loading", scaling.scale[:, None] * p["loading_raw"], dims=("column", "factor"))
        pm.Deterministic("error_sd", scaling.scale * p["error_sd_raw"], dims="column")
    return story


def parameters(model: MultivariateMeasurement, design: Design) -> list[Parameter]:
    """In the order in which the kernel takes them."""
    columns, factors, count = (
        {"column": design.columns.names},
        {"factor": design.factors},
        len(design.factors),
    )
    within = sum(len(members) * (len(members) - 1) // 2 for members in design.members)
    curved = list(model.blocks)[1:] if model.link == "monotone" else []
    return [
        Parameter("loading_raw", model.prior("loading"), columns | factors),
        Parameter("intercept_raw", model.prior("intercept"), columns),
        Parameter("error_sd_raw", model.prior("error_sd"), columns),
        Parameter(
            "error_correlation_raw",
            None,
            {"error_pair": range(within)},
            log_prior=partial(
                lkj_log_prior, list(map(len, design.members)), model.prior("error_correlation").number("eta", 1)
            ),
        ),
        *source_parameters(model.prior, factors, design.components),
        Parameter(
            "factor_correlation_raw",
            None,
            {"factor_pair": range(model.correlated * count * (count - 1) // 2)},
            log_prior=partial(lkj_log_prior, [count], model.prior("factor_correlation").number("eta", 1)),
        ),
        Parameter("link_slope", model.prior("link_slope"), {"curved_block": curved, **factors, "stretch": range(4)}),
    ]


def rough_scores(values: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    return standardised(
        np.nan_to_num(values) @ np.linalg.solve(loadings.T @ loadings + 0.02 * np.eye(loadings.shape[1]), loadings.T).T
    )


def start(model: MultivariateMeasurement, design: Design, values: np.ndarray, loadings: np.ndarray) -> Point:
    """Everything else, from loadings."""
    loadings = loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True) / 0.98, 1)
    scores = rough_scores(values, loadings)
    left = (
        pairwise_correlation(values)
        - loadings @ (pairwise_correlation(scores) if model.correlated else np.eye(len(scores.T))) @ loadings.T
    )
    odds, gaps = fit_law(scores, design.components)
    zeros = {p.name: np.zeros(p.shape) for p in parameters(model, design)}
    tie = free_numbers(0.7 * pairwise_correlation(scores) + 0.3 * np.eye(len(odds)))
    return zeros | {
        "loading_raw": loadings,
        "error_sd_raw": np.sqrt(np.diag(left).clip(0.04, 1)),
        "source_odds": odds,
        "source_gap": gaps,
        "factor_correlation_raw": tie[: zeros["factor_correlation_raw"].size],
        "link_slope": zeros["link_slope"] + 1,
    }
