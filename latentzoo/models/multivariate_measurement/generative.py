"""MultivariateMeasurement's parameters, and its generative story in PyMC."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Point
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.multivariate_measurement import structure
from latentzoo.models.multivariate_measurement.design import Design
from latentzoo.numerics.pairwise import pairwise_correlation, standardised
from latentzoo.priors import Parameter, as_name, declare
from latentzoo.priors.correlation import correlation_factor, free_numbers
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
        p = declare(parameters(model, design), point)
        weight, location, spread = law(p["source_odds"], p["source_gap"], design.components)
        shared = 0.0
        if model.correlated and count > 1:
            # Some of each component's noise stays its own, which gives the mixture a density.
            root = correlation_factor(p["factor_correlation_raw"], count)
            own = 0.9 / pt.sum(pt.linalg.inv(root) ** 2)
            noise = pm.Normal("shared_noise", dims=("row", "factor"))
            shared = spread * (noise @ pt.linalg.cholesky(root @ root.T - own * pt.eye(count)).T)
            spread = spread * pt.sqrt(own)
        guess = rough_scores(values, point["loading_raw"])
        sources = pm.NormalMixture("sources", weight, location, spread[:, None], dims=("row", "factor"), initval=guess)
        factors = pm.Deterministic("factors", sources + shared, dims=("row", "factor"))

        seen, errors = structure.links(design, p, factors), scaling.scale[:, None] * structure.error_root(design, p)
        for number, (block, members) in enumerate(zip(model.blocks, design.members)):
            signal = p["intercept_raw"][members] + seen[number] @ p["loading_raw"][members].T
            mean, root = scaling.center[members] + scaling.scale[members] * signal, errors[members]
            patterns, cells = Patterns.of(values[:, members]), scaling.restore(values)[:, members]
            for rows, present in zip(patterns.rows, patterns.present):
                if present.any():
                    absent = np.array(scaling.names)[members[~present]]
                    name = as_name(block + f" without {', '.join(absent)}" * bool(len(absent)), story)
                    observed = pm.Data(as_name(f"{name}_data", story), cells[np.ix_(rows, present)])
                    own = root[np.flatnonzero(present)]
                    pm.MvNormal(name, mean[rows][:, np.flatnonzero(present)], own @ own.T, observed=observed)
        loading = scaling.scale[:, None] * p["loading_raw"]
        if model.link == "monotone":
            nodes = design.nodes[:, None]
            density = pt.exp(pm.logp(pm.NormalMixture.dist(weight, location, spread[:, None]), nodes))
            mass, curves = density / density.sum(axis=0), structure.links(design, p, pt.as_tensor(nodes))
            loading *= pt.sqrt((mass * curves**2).sum(axis=1) - (mass * curves).sum(axis=1) ** 2)[design.block]
        pm.Deterministic("loading", loading, dims=("column", "factor"))
        pm.Deterministic("error_sd", scaling.scale * p["error_sd_raw"], dims="column")
    return story


def parameters(model: MultivariateMeasurement, design: Design) -> list[Parameter]:
    columns, factors, count = (
        {"column": design.columns.names},
        {"factor": design.factors},
        len(design.factors),
    )
    curved = list(model.blocks)[1:] if model.link == "monotone" else []
    return [
        Parameter("loading_raw", model.prior("loading"), columns | factors),
        Parameter("intercept_raw", model.prior("intercept"), columns),
        Parameter("error_sd_raw", model.prior("error_sd"), columns),
        Parameter.correlations(
            "error_correlation_raw", model.prior("error_correlation"), "error_pair", *map(len, design.members)
        ),
        *source_parameters(model.prior, factors, design.components),
        Parameter.correlations(
            "factor_correlation_raw", model.prior("factor_correlation"), "factor_pair", *[count] * model.correlated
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
