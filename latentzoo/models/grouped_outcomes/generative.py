"""GroupedOutcomes' parameters, and its generative story in PyMC."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.identification import marker_scale
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.starts import start
from latentzoo.models.grouped_outcomes.structure import has_direct, has_domain_sd, has_local_scale, has_sigma, matrices
from latentzoo.priors import Parameter, Prior, declare
from latentzoo.priors.transforms import SMALL_SD

if TYPE_CHECKING:
    import pymc as pm

    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def build(model: GroupedOutcomes, design: Design, data: pd.DataFrame) -> pm.Model:
    """domain[i, k]  = domain_effect[:, k] . x[i] + noise[i, k],        noise[i] ~ MvNormal(0, covariance)
    outcome[i, j] = intercept[j] + direct_effect[:, j] . x[i] + loading[j] * domain[i, d(j)] + error[i, j]

    A graded or censored outcome shows that as a category, or within its limits. Variables that end in `_raw` are on
    standardised columns.
    """
    import pymc as pm
    import pytensor.tensor as pt

    terms, lone, units = design.predictors.terms, design.lone, design.units
    names = ["intercept", *terms, *design.baselines.names, *design.stratum_terms]
    coords = {"row": range(len(data)), "regressor": names, "domain": design.domains, "outcome": design.outcomes.names}
    with pm.Model(coords=coords) as story:
        x = pm.Data("regressors", design.arrays(data)[0], dims=("row", "regressor"))
        p = declare(model.parameters(design), start(model, design, data))
        m = matrices(model, design, p)
        root, sigma = m.root, m.sigma
        if model.covariance == "free" and lone.any():
            # As in `with_lone_errors`.
            moved = (lone @ design.membership) / pt.diag(pt.linalg.inv(m.between)) / (1 + lone.sum())
            root = pt.linalg.cholesky(m.between - pt.diag(moved))
            sigma = pt.sqrt(sigma**2 + m.loading**2 * moved[design.domain])

        noise = pm.Normal("domain_noise", shape=(len(data), len(design.domains) + (model.covariance == "shared")))
        mean = x @ m.regression + m.loading * (noise @ root.T)[:, design.domain]
        if design.sets:
            mean += sigma * (pm.Normal("shared_errors", shape=(len(data), len(design.sets))) @ m.shared.T)
        cuts = design.responses.cuts(p["cutpoint_gap"])
        design.responses.observe("outcomes", mean, sigma * m.own_share, cuts, design.usable(data))

        unit = marker_scale(units * m.loading, design.domain)
        pm.Deterministic("loading", pt.as_tensor(units * m.loading / unit[design.domain]), dims="outcome")
        if terms:
            per_unit, total = 1 / design.predictors.scale[:, None], m.regression[1 : 1 + len(terms)]
            pm.Deterministic("domain_effect", per_unit * unit * m.domain_effect, dims=("predictor", "domain"))
            name = "linear_effect" if design.graded.any() else "total_effect"
            pm.Deterministic(name, per_unit * units * total, dims=("predictor", "outcome"))
    return story


def parameters(model: GroupedOutcomes, design: Design) -> list[Parameter]:
    """Those that are sampled."""
    prior, names, domains = model.prior, np.array(design.outcomes.names), np.array(design.domains)
    is_free = model.covariance == "free"
    terms = {"predictor": design.predictors.terms} if has_direct(model, design).any() else {"none": []}
    heavy = [f"{design.predictors.terms[t]}: {names[j]}" for t, j in np.argwhere(has_local_scale(model, design))]
    return [
        Parameter("loading_raw", prior("loading"), {"free_loading": names[design.pinned == 0].tolist()}),
        Parameter(
            "sigma_raw", prior("sigma"), {"noisy_outcome": names[has_sigma(model, design) & ~design.graded].tolist()}
        ),
        Parameter(
            "domain_sd_raw",
            prior("domain_sd"),
            {"noisy_domain": domains[has_domain_sd(model, design)].tolist()},
        ),
        Parameter("shared_sd_raw", prior("shared_sd"), {"shared": [] if is_free else ["all"]}),
        Parameter.correlations("correlation_raw", prior("domain_correlation"), "pair", *[len(domains)] * is_free),
        Parameter("direct_sd", prior("direct_sd"), terms, transform=SMALL_SD),
        Parameter("direct_scale_raw", Prior("Normal"), {"heavy_tailed": heavy}, non_centred=True),
        Parameter("cutpoint_gap", prior("cutpoint_gap"), {"inner_category": design.responses.gap_labels}),
        design.together.parameter(prior("together")),
    ]


def coefficients(model: GroupedOutcomes, design: Design) -> list[Parameter]:
    """Those that are normal given the rest, and integrated out if they can be. Direct effects are in their prior
    sds.
    """
    prior, names, terms = model.prior, np.array(design.outcomes.names), design.predictors.terms
    direct = names[has_direct(model, design)].tolist()
    return [
        Parameter("intercept_raw", prior("intercept"), {"outcome": names.tolist()}),
        Parameter("baseline_coef_raw", prior("baseline_coef"), {"adjusted": names[design.baseline >= 0].tolist()}),
        Parameter(
            "direct_effect_raw", Prior("Normal"), {"predictor": terms, "direct_outcome": direct}, non_centred=True
        ),
        Parameter("domain_effect_raw", prior("domain_effect"), {"predictor": terms, "domain": design.domains}),
        Parameter("stratum_effect_raw", prior("stratum_effect"), {"stratum": design.strata, "outcome": names.tolist()}),
    ]
