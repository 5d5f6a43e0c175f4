"""Outcomes in domains, from Model A with free loadings."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Simulation
from latentzoo.errors import InputError
from latentzoo.identification import marker_scale

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def simulate(
    kind: type[GroupedOutcomes],
    rng: np.random.Generator,
    n: int = 500,
    outcomes: int = 20,
    domains: int = 4,
    predictors: int = 3,
    effect: float = 0.2,
    direct_sd: float = 0.05,
    missing: float = 0.0,
    mixed: bool = False,
    related: float = 0.0,
) -> Simulation:
    """`effect` is the exposure's mean effect on a domain. Direct effects are drawn with sd `direct_sd`.

    `mixed` makes the second outcome binary, the third ordinal and the fourth censored from below. `related`
    correlates the errors of the first and the last.
    """
    if outcomes < max(domains, 4 * mixed) or not (0 <= missing < 1 and abs(related) < 1):
        raise InputError("There are too few `outcomes`, or `missing` or `related` is not a share.")
    terms = ["exposure", *(f"z{p + 1}" for p in range(predictors - 1))]
    domain = np.arange(outcomes) * domains // outcomes
    lone = np.bincount(domain)[domain] == 1
    x = np.sqrt(0.8) * rng.standard_normal((n, len(terms))) + np.sqrt(0.2) * rng.standard_normal((n, 1))
    domain_effect = rng.normal(0, 0.15, (len(terms), domains))
    domain_effect[0] = effect * np.linspace(1.5, 0.5, domains)
    direct = rng.normal(0, direct_sd, (len(terms), outcomes)) * ~lone
    loading = rng.uniform(0.7, 1.3, outcomes)
    loading /= marker_scale(loading, domain)[domain]
    sigma = rng.uniform(0.6, 0.9, outcomes) * ~lone
    latent = x @ domain_effect + 0.4 * rng.standard_normal((n, 1)) + 0.5 * rng.standard_normal((n, domains))
    errors = rng.standard_normal((n, outcomes))
    errors[:, -1] = related * errors[:, 0] + np.sqrt(1 - related**2) * errors[:, -1]
    values = x @ direct + loading * latent[:, domain] + sigma * errors
    if mixed:
        values[:, 1:4] = np.transpose(
            [values[:, 1] > 0.5, np.digitize(values[:, 2], [-0.5, 0.3, 1]), values[:, 3].clip(-0.5)]
        )
    values[rng.random(values.shape) < missing] = np.nan

    names = np.array([f"y{j + 1}" for j in range(outcomes)])
    groups = {f"d{k + 1}": names[domain == k].tolist() for k in range(domains)}
    data = pd.DataFrame(np.hstack([x, values]), columns=[*terms, *names])
    truth = {
        "domain_effect": domain_effect,
        "total_effect": direct + loading * domain_effect[:, domain],
        "loading": loading,
        "sigma": sigma,
        **dict(zip(groups, latent.T)),
    }
    fields: dict = {"together": [[names[0], names[-1]]]} if related else {}
    if mixed:
        fields |= {"family": {"y3": "ordinal"}, "censored": {"y4": {"below": -0.5}}}
        truth = {name: value for name, value in truth.items() if name not in ("total_effect", "loading", "sigma")}
    truth |= {"residual_correlation": np.array([related])} if related else {}
    return Simulation(kind(groups, exposure=terms[:1], covariates=terms[1:], **fields), data, truth)
