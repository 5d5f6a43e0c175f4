"""GroupedOutcomes' parameters, and its generative story in PyMC."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Point
from latentzoo.identification import marker_scale
from latentzoo.likelihoods.responses import Response, Responses
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.structure import domain_root, has_direct, has_domain_sd, has_sigma, matrices
from latentzoo.numerics.pairwise import pairwise_correlation
from latentzoo.priors import Parameter, Prior, declare
from latentzoo.priors.correlation import free_numbers

if TYPE_CHECKING:
    import pymc as pm

    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def build(model: GroupedOutcomes, design: Design, data: pd.DataFrame) -> pm.Model:
    """domain[i, k]  = domain_effect[:, k] . x[i] + noise[i, k],        noise[i] ~ MvNormal(0, covariance)
    outcome[i, j] = intercept[j] + direct_effect[:, j] . x[i] + loading[j] * domain[i, d(j)] + error[i, j]

    Variables that end in `_raw` are on standardised columns.
    """
    import pymc as pm
    import pytensor.tensor as pt

    regressors, values = design.arrays(data)
    terms, lone = design.predictors.terms, design.lone
    names = ["intercept", *terms, *design.baselines.names]
    coords = {"row": range(len(data)), "regressor": names, "domain": design.domains, "outcome": design.outcomes.names}
    with pm.Model(coords=coords) as story:
        x = pm.Data("regressors", regressors, dims=("row", "regressor"))
        p = declare([*parameters(model, design), *coefficients(model, design)], start(model, design, data))
        m, root = matrices(model, design, p), domain_root(model, design, p)
        sigma = m.sigma
        if model.covariance == "free" and lone.any():
            # A lone outcome is its domain. Moving some of that variance into an error changes nothing
            # that can be observed, and gives the outcome a density.
            moved = (lone @ design.membership) / pt.diag(pt.linalg.inv(m.between)) / (1 + lone.sum())
            root, sigma = (
                pt.linalg.cholesky(m.between - pt.diag(moved)),
                pt.sqrt(sigma**2 + m.loading**2 * moved[design.domain]),
            )

        noise = pm.Normal("domain_noise", shape=(len(data), len(design.domains) + (model.covariance == "shared")))
        mean = x @ m.regression + m.loading * (noise @ root.T)[:, design.domain]
        scaling = design.outcomes
        columns = [
            Response(name, center=center, scale=scale)
            for name, center, scale in zip(scaling.names, scaling.center, scaling.scale)
        ]
        Responses(columns).observe(
            "outcomes", mean, sigma, None, pd.DataFrame(scaling.restore(values), columns=scaling.names)
        )

        unit = marker_scale(scaling.scale * m.loading, design.domain)
        pm.Deterministic("loading", pt.as_tensor(scaling.scale * m.loading / unit[design.domain]), dims="outcome")
        if terms:
            per_unit, total = 1 / design.predictors.scale[:, None], m.regression[1 : 1 + len(terms)]
            pm.Deterministic("domain_effect", per_unit * unit * m.domain_effect, dims=("predictor", "domain"))
            pm.Deterministic("total_effect", per_unit * scaling.scale * total, dims=("predictor", "outcome"))
    return story


def parameters(model: GroupedOutcomes, design: Design) -> list[Parameter]:
    """Those that are sampled."""
    prior, names, domains = model.prior, np.array(design.outcomes.names), np.array(design.domains)
    is_free = model.covariance == "free"
    terms = {"predictor": design.predictors.terms} if has_direct(model, design).any() else {"none": []}
    return [
        Parameter("loading_raw", prior("loading"), {"free_loading": names[design.pinned == 0].tolist()}),
        Parameter("sigma_raw", prior("sigma"), {"noisy_outcome": names[has_sigma(model, design)].tolist()}),
        Parameter(
            "domain_sd_raw",
            prior("domain_sd"),
            {"noisy_domain": domains[has_domain_sd(model, design)].tolist()},
        ),
        Parameter("shared_sd_raw", prior("shared_sd"), {"shared": [] if is_free else ["all"]}),
        Parameter.correlations("correlation_raw", prior("domain_correlation"), "pair", *[len(domains)] * is_free),
        Parameter("direct_sd", prior("direct_sd"), terms),
    ]


def coefficients(model: GroupedOutcomes, design: Design) -> list[Parameter]:
    """Those that are integrated out. Direct effects are in units of `direct_sd`."""
    prior, names, terms = model.prior, np.array(design.outcomes.names), design.predictors.terms
    direct = names[has_direct(model, design)].tolist()
    return [
        Parameter("intercept_raw", prior("intercept"), {"outcome": names.tolist()}),
        Parameter("baseline_coef_raw", prior("baseline_coef"), {"adjusted": names[design.baseline >= 0].tolist()}),
        Parameter(
            "direct_effect_raw", Prior("Normal"), {"predictor": terms, "direct_outcome": direct}, non_centred=True
        ),
        Parameter("domain_effect_raw", prior("domain_effect"), {"predictor": terms, "domain": design.domains}),
    ]


def least_squares(design: Design, regressors: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One regression for each outcome: coefficients and standard errors, of shape (regressors, outcomes)."""
    estimate, error = np.zeros((2, *design.used.shape))
    everyone = regressors.T @ regressors
    for j, (column, used) in enumerate(zip(values.T, design.used.T)):
        absent, y = regressors[np.isnan(column)], np.nan_to_num(column)
        inverse, cross = (
            np.linalg.pinv((everyone - absent.T @ absent)[np.ix_(used, used)]),
            (y @ regressors)[used],
        )
        estimate[used, j] = inverse @ cross
        variance = (y @ y - cross @ estimate[used, j]) / (len(y) - len(absent) - used.sum())
        error[used, j] = np.sqrt(np.diag(inverse) * variance)
    return estimate, error


def start(model: GroupedOutcomes, design: Design, data: pd.DataFrame) -> Point:
    """From the first principal component of each domain's residuals."""
    regressors, values = design.arrays(data)
    residuals = values - regressors @ least_squares(design, regressors, values)[0]
    sd, correlation = np.nanstd(residuals, axis=0), pairwise_correlation(residuals)
    share = np.empty(len(sd))
    for members in design.membership.T.astype(bool):
        variances, axes = np.linalg.eigh(correlation[np.ix_(members, members)])
        leading = axes[:, -1] * np.copysign(np.sqrt(variances[-1]), axes[0, -1])
        share[members] = np.copysign(np.clip(0.9 * abs(leading), 0.2, 0.9), leading)
    weights = design.membership * share[:, None]
    between = weights.T @ correlation @ weights
    between /= np.sqrt(abs(np.outer(np.diag(between), np.diag(between))))
    between = 0.9 * between + np.eye(len(between)) * (0.1 - min(np.linalg.eigvalsh(between)[0], 0))

    unit = np.ones(len(design.domains))
    if not model.unit_variance:
        unit = marker_scale(share * sd, design.domain) / marker_scale(design.pinned, design.domain)
    loading, sigma = share * sd / unit[design.domain], sd * np.sqrt(1 - share**2)
    for j in design.pairs:
        loading[j : j + 2], sigma[j : j + 2] = (
            (0, np.arctanh(correlation[j, j + 1].clip(-0.99, 0.99))),
            sd[j : j + 2],
        )
    sizes = {p.name: p.size for p in parameters(model, design)}
    return {
        "loading_raw": loading[design.pinned == 0],
        "sigma_raw": sigma[has_sigma(model, design)],
        "domain_sd_raw": 0.8 * unit[has_domain_sd(model, design)],
        "shared_sd_raw": np.full(sizes["shared_sd_raw"], 0.5 * unit.mean()),
        "correlation_raw": free_numbers(between)[: sizes["correlation_raw"]],
        "direct_sd": np.full(sizes["direct_sd"], 0.05),
    }
