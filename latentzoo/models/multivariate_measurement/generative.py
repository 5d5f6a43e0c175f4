"""MultivariateMeasurement's parameters, and its generative story in PyMC."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Point
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.models.multivariate_measurement import structure
from latentzoo.models.multivariate_measurement.design import Design, regression
from latentzoo.numerics.pairwise import pairwise_correlation, standardised
from latentzoo.priors import Parameter, as_name, declare
from latentzoo.priors.correlation import free_numbers
from latentzoo.priors.sources import source_parameters

if TYPE_CHECKING:
    import pymc as pm

    from latentzoo.models.multivariate_measurement import MultivariateMeasurement


def build(model: MultivariateMeasurement, design: Design, data: pd.DataFrame) -> pm.Model:
    """factor[i, l] ~ a skewed mixture with mean 0 and variance 1
    block[i]     = intercept + coef @ covariates[i] + loading @ link(factor[i]) + error[i]

    Errors are MvNormal within a block, and the outcome is a block of its own. Variables that end in `_raw` are on
    standardised columns. The factors keep the order and the signs of their start, and lack the covariates' part.
    """
    import pymc as pm
    import pytensor.tensor as pt

    values, scaling, count = design.columns.matrix(data), design.columns, len(design.factors)
    point, guess = start(model, design, data, design.moments.loadings)
    with pm.Model(coords={"row": range(len(data)), "measured": scaling.names[design.measured]}) as story:
        p = declare(parameters(model, design), point)
        (weight, location, spread), shared = structure.factor_law(design, p), 0.0
        if model.correlated and count > 1:
            share = structure.own_shares(design, p)
            root = pt.linalg.cholesky(structure.factor_correlation(design, p) - pt.diag(share))
            shared = pm.Normal("shared_noise", dims=("row", "factor")) @ root.T
            spread = pt.sqrt(spread**2 - (1 - share)[:, None])
        sources = pm.NormalMixture("sources", weight, location, spread, dims=("row", "factor"), initval=guess)
        factors = pm.Deterministic("factors", sources + shared, dims=("row", "factor"))
        given = pm.Data("covariates", design.predictors.matrix(data)) @ p["coef_raw"] + p["intercept_raw"]

        seen, errors = structure.links(design, p, factors), scaling.scale[:, None] * structure.error_root(design, p)
        for number, (block, members) in enumerate(zip([*model.blocks, *model.outcomes], design.members)):
            signal = given[:, members] + seen[number] @ p["loading_raw"][members].T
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
            density = pt.exp(pm.logp(pm.NormalMixture.dist(weight, location, spread), nodes))
            mass, curves = density / density.sum(axis=0), structure.links(design, p, pt.as_tensor(nodes))
            loading *= pt.sqrt((mass * curves**2).sum(axis=1) - (mass * curves).sum(axis=1) ** 2)[design.block]
        pm.Deterministic("error_sd", (scaling.scale * p["error_sd_raw"])[design.measured], dims="measured")
        if not model.covariates:
            best = loading[abs(point["loading_raw"][design.measured]).argmax(axis=0), np.arange(count)]
            pm.Deterministic("loading", (loading * pt.sign(best))[design.measured], dims=("measured", "factor"))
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
        Parameter("source_tilt", model.prior("source_tilt"), factors),
        Parameter("coef_raw", model.prior("coef"), {"covariate": design.predictors.terms} | columns),
    ]


def rough_scores(values: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    return standardised(
        np.nan_to_num(values) @ np.linalg.solve(loadings.T @ loadings + 0.02 * np.eye(loadings.shape[1]), loadings.T).T
    )


def start(
    model: MultivariateMeasurement, design: Design, data: pd.DataFrame, loadings: np.ndarray
) -> tuple[Point, np.ndarray]:
    """Everything else from the measured columns' loadings, and rough factors."""
    coef, values = regression(design.columns.matrix(data), design.regressors(data), model.row_weights(data))
    variance = np.nanvar(values, axis=0)
    loadings = (
        loadings / np.maximum(np.sqrt(np.sum(loadings**2, axis=1) / variance[design.measured]) / 0.98, 1)[:, None]
    )
    scores = rough_scores(values[:, design.measured], loadings)
    slopes = np.linalg.lstsq(scores, np.nan_to_num(values[:, design.measured.stop :]))[0]
    loadings, related = np.vstack([loadings, slopes.T]), pairwise_correlation(scores)
    left = variance - np.sum((loadings @ related if model.correlated else loadings) * loadings, axis=1)
    zeros = {p.name: np.zeros(p.shape) for p in parameters(model, design)}
    tie = free_numbers(0.7 * related + 0.3 * np.eye(len(related)))
    return zeros | {
        "loading_raw": loadings,
        "intercept_raw": coef[:, 0],
        "coef_raw": coef[:, 1:].T,
        "error_sd_raw": np.sqrt(np.maximum(left, 0.04 * variance)),
        "source_tilt": np.tanh(np.mean(scores**3, axis=0) / 2),
        "source_gap": zeros["source_gap"] + 1.7,
        "factor_correlation_raw": tie[: zeros["factor_correlation_raw"].size],
        "link_slope": zeros["link_slope"] + 1,
    }, scores
