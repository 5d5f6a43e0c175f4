"""GroupedOutcomes' parameters, and its generative story in PyMC."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.identification import marker_scale
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.pairs import unfold
from latentzoo.models.pairwise import pairwise_correlation
from latentzoo.models.records import Point
from latentzoo.priors import Parameter, Prior, declare
from latentzoo.priors.correlation import free_numbers, lkj_log_prior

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
    terms, count, lone = design.predictors.terms, len(design.domains), design.lone
    x, earlier = np.split(regressors[:, 1:], [len(terms)], axis=1)
    sampled = [p for p in parameters(model, design) if p.prior]
    with pm.Model(
        coords={"row": range(len(data)), "domain": design.domains, "outcome": design.outcomes.names}
    ) as story:
        p = declare([*sampled, *coefficients(model, design)], start(model, design, data))
        loading = design.pinned + _spread(p["loading_raw"], design.pinned == 0)
        sigma = _spread(p["sigma_raw"], has_sigma(model, design))
        for j in design.pairs:
            pair = pt.stack(unfold(loading[j], loading[j + 1], sigma[j], sigma[j + 1]))
            loading, sigma = loading[j : j + 2].set(pair[:2]), sigma[j : j + 2].set(pair[2:])
        sd = 1.0 * model.unit_variance + _spread(p["domain_sd_raw"], has_domain_sd(model, design))
        if model.covariance == "free":
            eta = model.prior("domain_correlation").number("eta", 1)
            factor = sd[:, None] * pm.LKJCorr("correlation_factor", n=count, eta=eta)
            covariance = factor @ factor.T
            if lone.any():
                # A lone outcome is its domain. Moving some of that variance into an error changes nothing
                # that can be observed, and gives the outcome a density.
                moved = (lone @ design.membership) / pt.diag(pt.linalg.inv(covariance)) / (1 + lone.sum())
                covariance, sigma = (
                    covariance - pt.diag(moved),
                    sigma + abs(loading) * pt.sqrt(moved[design.domain] + 1e-30),
                )
                factor = pt.linalg.cholesky(covariance)
        else:
            factor = pt.concatenate([pt.diag(sd), pt.full((count, 1), p["shared_sd_raw"][0])], axis=1)

        noise = pm.Normal("noise", shape=(len(data), count + (model.covariance == "shared")))
        domain = x @ p["domain_effect_raw"] + noise @ factor.T
        direct = pt.zeros((len(terms), len(lone)))
        if has_direct(model, design).any():
            direct = direct[:, has_direct(model, design)].set(p["direct_sd"][:, None] * p["direct_effect_raw"])
        own = earlier @ (design.used[1 + len(terms) :] * _spread(p["baseline_coef_raw"], design.baseline >= 0))
        mean = p["intercept_raw"] + x @ direct + own + loading * domain[:, design.domain]
        row, j = np.nonzero(~np.isnan(values))
        center, scale = design.outcomes.center, design.outcomes.scale
        pm.Normal(
            "outcomes",
            (center + scale * mean)[row, j],
            (scale * sigma)[j],
            observed=(center + scale * values)[row, j],
        )

        unit = marker_scale(scale * loading, design.domain)
        pm.Deterministic("loading", pt.as_tensor(scale * loading / unit[design.domain]), dims="outcome")
        if terms:
            per_unit = 1 / design.predictors.scale[:, None]
            total = direct + loading * p["domain_effect_raw"][:, design.domain]
            pm.Deterministic("domain_effect", per_unit * unit * p["domain_effect_raw"], dims=("predictor", "domain"))
            pm.Deterministic("total_effect", per_unit * scale * total, dims=("predictor", "outcome"))
    return story


def _spread(values: Any, where: np.ndarray) -> Any:
    import pytensor.tensor as pt

    return pt.zeros(len(where))[np.flatnonzero(where)].set(values) if where.any() else np.zeros(len(where))


def has_sigma(model: GroupedOutcomes, design: Design) -> np.ndarray:
    return ~design.lone | (model.covariance == "shared")


def has_domain_sd(model: GroupedOutcomes, design: Design) -> np.ndarray:
    return (not model.unit_variance) & ((np.bincount(design.domain) > 1) | (model.covariance == "free"))


def has_direct(model: GroupedOutcomes, design: Design) -> np.ndarray:
    return ~design.lone & (model.direct_effects and bool(design.predictors.terms))


def parameters(model: GroupedOutcomes, design: Design) -> list[Parameter]:
    """Those that are sampled, in the order in which the kernel takes them."""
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
        Parameter(
            "correlation_raw",
            None,
            {"pair": range(is_free * len(domains) * (len(domains) - 1) // 2)},
            log_prior=partial(lkj_log_prior, [len(domains)], prior("domain_correlation").number("eta", 1)),
        ),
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
        inverse, pull = (
            np.linalg.pinv((everyone - absent.T @ absent)[np.ix_(used, used)]),
            (y @ regressors)[used],
        )
        estimate[used, j] = inverse @ pull
        variance = (y @ y - pull @ estimate[used, j]) / (len(y) - len(absent) - used.sum())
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
