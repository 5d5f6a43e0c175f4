"""FunctionalFactors' parameters, and its generative story in PyMC."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.errors import listing
from latentzoo.models.functional_factors.design import Design
from latentzoo.models.functional_factors.links import roughness
from latentzoo.models.functional_factors.starts import starts
from latentzoo.priors import Parameter, as_name, declare
from latentzoo.priors.drift import Noise, drift_variable
from latentzoo.priors.neighbours import path_variable

if TYPE_CHECKING:
    import pymc as pm

    from latentzoo.models.functional_factors import FunctionalFactors


def build(model: FunctionalFactors, design: Design, data: pd.DataFrame) -> pm.Model:
    """factor[k](.) = trend + seasons + a nearest-neighbour GP over time, then standardised
    link[j]      ~ GP, as basis functions with normal weights
    channel[j](t) = link[j](the factors that Q selects, at t) + coef . covariates + drift[j](t) + noise

    Variables that end in `_raw` are on standardised columns, with rows sorted by subject and time.
    """
    import pymc as pm
    import pytensor.tensor as pt

    series, scaling = design.series(model, data), design.channels
    start = starts(model, design, series)[0]
    with pm.Model(coords={"row": range(len(data))}) as story:
        coef = Parameter(
            "coef_raw", model.prior("coef"), {"covariate": design.predictors.terms, "channel": scaling.names}
        )
        p = declare([*parameters(model, design), *pattern_parameters(model, design), coef], start)
        regular = series.waves[:, :1] * p["trend_raw"] + series.waves[:, 1:] @ p["season_raw"].T
        paths = pt.stack(
            [
                path_variable(
                    as_name(f"{name}_raw", story),
                    series.lags,
                    p["lengthscale_raw"][k],
                    roughness(p)[k],
                    initval=start["paths"][:, k],
                )
                for k, name in enumerate(design.factors)
            ],
            axis=1,
        )
        paths = (paths + regular - (paths + regular).mean(axis=0)) / (paths + regular).std(axis=0)
        index = (
            pm.Normal("index_raw", shape=len(start["index_raw"]), initval=start["index_raw"])
            if len(start["index_raw"])
            else None
        )

        mean = pt.zeros(series.values.shape)
        for group in design.groups:
            sd = group.basis.prior_sd(
                p["link_amplitude_raw"][group.channels], p["link_lengthscale_raw"][group.channels]
            )
            first_sd = group.basis.prior_sd(
                *(start[f"link_{x}_raw"][group.channels] for x in ("amplitude", "lengthscale"))
            )
            first = start["link_weights"][group.weights].reshape(first_sd.shape) / first_sd
            weights = pm.Normal(
                as_name(f"link of {listing(np.array(scaling.names)[group.channels], 3)}".replace("'", ""), story),
                shape=first.shape,
                initval=first,
            )
            basis = group.basis.values(group.inputs(paths, index), join=pt.concatenate)
            mean = mean[:, group.channels].set(basis @ (sd * weights).T)

        if model.covariates:
            mean += pm.Data("covariates", series.covariates) @ p["coef_raw"]
        if model.drift:
            drift = Noise(p["noise_raw"], p["drift_sd_raw"], p["drift_timescale_raw"])
            mean += drift_variable("drift", drift, series.gaps, len(scaling.names))
            pm.Deterministic("drift_sd", scaling.scale * drift.drift_sd, dims="channel")
        sigma = pm.Deterministic(
            "sigma", scaling.scale * pt.sqrt(model.noise_floor**2 + p["noise_raw"] ** 2), dims="channel"
        )
        row, j = np.nonzero(~np.isnan(series.values))
        pm.Normal(
            "channels",
            scaling.restore(mean)[row, j],
            sigma[j],
            observed=pm.Data("channels_data", scaling.restore(series.values)[row, j]),
        )
        pm.Deterministic("lengthscale", design.time_unit * p["lengthscale_raw"], dims="factor")
        pm.Deterministic("path", paths[np.argsort(series.order)], dims=("row", "factor"))
    return story


def parameters(model: FunctionalFactors, design: Design) -> list[Parameter]:
    """Those that both forms share."""
    channels = {"channel": design.channels.names}
    return [
        Parameter("lengthscale_raw", model.prior("lengthscale"), {"factor": design.factors}),
        Parameter("rough_odds", model.prior("rough_odds"), {"factor": design.factors}),
        Parameter("noise_raw", model.prior("noise"), channels),
        Parameter("drift_sd_raw", model.prior("drift_sd"), channels if model.drift else {"none": []}),
        Parameter("drift_timescale_raw", model.prior("drift_timescale"), channels if model.drift else {"none": []}),
        Parameter("link_amplitude_raw", model.prior("link_amplitude"), channels),
        Parameter("link_lengthscale_raw", model.prior("link_lengthscale"), channels),
    ]


def pattern_parameters(model: FunctionalFactors, design: Design) -> list[Parameter]:
    """The trend, per sd of time, and the seasons' waves. Both are in sds of the factor's GP."""
    factors = {"factor": design.factors}
    return [
        Parameter("trend_raw", model.prior("trend"), factors),
        Parameter("season_raw", model.prior("season"), factors | {"wave": design.wave_names}),
    ]
