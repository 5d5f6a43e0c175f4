"""Surveys like the one that Jessee and Jerzak simulate: 1,000 respondents, 30 items, a linear outcome."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit

from latentzoo.core.records import Simulation
from latentzoo.errors import InputError, unknown

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint


def simulate(
    kind: type[IdealPoint],
    rng: np.random.Generator,
    n: int = 1000,
    items: int = 30,
    slope: float = 0.4,
    categories: int = 2,
    family: str = "normal",
    correlation: float = 0.0,
    missing: float = 0.0,
    weighted: bool = False,
) -> Simulation:
    """`correlation` adds a covariate that correlates so with the trait; `missing` blanks that share of
    answers; `weighted` oversamples rows whose outcome runs against their trait, and gives the weights.
    """
    if family not in ("normal", "binary", "ordinal"):
        raise unknown("family", family, ["normal", "binary", "ordinal"])
    if not (abs(correlation) < 1 and 0 <= missing < 1 and categories >= 2):
        raise InputError("`correlation` must lie within -1 and 1, `missing` within 0 and 1, `categories` from 2.")
    pool = 6 * n + 100 if weighted else n
    covariate = rng.standard_normal(pool)
    trait = correlation * covariate + np.sqrt(1 - correlation**2) * rng.standard_normal(pool)
    coef, sigma = (0.3 if correlation else 0.0), (0.5 if family == "normal" else 1.0)
    error = rng.standard_normal(pool)
    chance = 0.15 + 0.85 * expit(-1.5 * trait * error) if weighted else np.ones(pool)
    rows = np.flatnonzero(rng.random(pool) < chance)[:n]
    trait, covariate = trait[rows], covariate[rows]
    outcome = slope * trait + coef * covariate + sigma * error[rows]
    if family != "normal":
        outcome = np.digitize(outcome, [0.0] if family == "binary" else [-1.0, 0.0, 1.0])

    discrimination = rng.uniform(0.5, 1.5, items) * np.where(np.arange(items) % 3 == 2, -1, 1)
    item_intercept = rng.normal(0, 0.6, items)
    propensity = np.outer(trait, discrimination) + item_intercept + rng.standard_normal((n, items))
    answers = np.digitize(propensity, (np.arange(categories - 1) - (categories - 2) / 2) * 4 / categories)
    data = pd.DataFrame(answers, columns=[f"q{j + 1}" for j in range(items)])
    if missing:
        data = data.mask(rng.random(data.shape) < missing)
    model = kind(
        items=list(data.columns),
        outcome="y",
        covariates=["z"] if correlation else [],
        family=family,  # type: ignore[arg-type]
        weights="weight" if weighted else None,
        anchor="q1",
    )
    extra = {"y": outcome, "z": covariate, "weight": 1 / chance[rows]}
    data = pd.concat([data, pd.DataFrame({name: extra[name] for name, _ in model.roles() if name in extra})], axis=1)
    truth = {
        "slope": slope,
        "intercept": 0.0,
        "discrimination": discrimination,
        "item_intercept": item_intercept,
    }
    truth |= {"coef": np.array([coef]), "trait_coef": np.array([correlation])} if correlation else {}
    truth |= {"sigma": sigma} if family == "normal" else {}
    return Simulation(model, data, truth | {"trait": trait})
