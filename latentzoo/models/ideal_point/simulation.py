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
    traits: int = 1,
    trait_correlation: float = 0.5,
    gap: float = 0.0,
    dif: float = 0.0,
    moderation: float = 0.0,
    related: float = 0.0,
    periods: int = 0,
) -> Simulation:
    """`correlation` adds a covariate that correlates so with the trait; `missing` blanks that share of
    answers; `weighted` oversamples rows whose outcome runs against their trait, and gives the weights. With several
    `traits` the items take them in turn, and only the first has a slope. `gap` adds two groups whose means are so far
    apart, and `dif` shifts every fourth item between them. `related` correlates the errors of the last two items.
    `periods` gives instead the votes of a body of `n` seats, with `items` in each period.
    """
    if periods:
        return _votes(kind, rng, n, items, periods)
    if family not in ("normal", "binary", "ordinal"):
        raise unknown("family", family, ["normal", "binary", "ordinal"])
    if not (abs(correlation) < 1 and 0 <= missing < 1 and categories >= 2):
        raise InputError("`correlation` must lie within -1 and 1, `missing` within 0 and 1, `categories` from 2.")
    if not (0 <= trait_correlation < 1 and 0 <= related < 1 and abs(gap) < 2 * np.sqrt(1 - correlation**2)):
        raise InputError("`trait_correlation` and `related` must lie within 0 and 1, and `gap` leave room for noise.")
    pool = 6 * n + 100 if weighted else n
    covariate = rng.standard_normal(pool)
    noise = rng.standard_normal((pool, traits)) @ np.linalg.cholesky(np.where(np.eye(traits), 1, trait_correlation)).T
    half = np.arange(pool) % 2 - 0.5
    latent = (correlation * covariate + gap * half)[:, None] + np.sqrt(1 - correlation**2 - gap**2 / 4) * noise
    trait = latent[:, 0]
    coef, sigma = (0.3 if correlation else 0.0), (0.5 if family == "normal" else 1.0)
    error = rng.standard_normal(pool)
    chance = 0.15 + 0.85 * expit(-1.5 * trait * error) if weighted else np.ones(pool)
    rows = np.flatnonzero(rng.random(pool) < chance)[:n]
    latent, covariate, half = latent[rows], covariate[rows], half[rows]
    outcome = (slope + moderation * covariate) * latent[:, 0] + coef * covariate + sigma * error[rows]
    if family != "normal":
        outcome = np.digitize(outcome, [0.0] if family == "binary" else [-1.0, 0.0, 1.0])

    discrimination = rng.uniform(0.5, 1.5, items) * np.where(np.arange(items) // traits % 3 == 2, -1, 1)
    item_intercept = rng.normal(0, 0.6, items)
    errors, home = rng.standard_normal((n, items)), np.arange(items) % traits
    errors[:, -1] = related * errors[:, items - 2] + np.sqrt(1 - related**2) * errors[:, -1]
    propensity = (
        latent[:, home] * discrimination
        + item_intercept
        + np.outer(half, dif * np.sign(discrimination) * (np.arange(items) % 4 == 3))
        + errors
    )
    answers = np.digitize(propensity, (np.arange(categories - 1) - (categories - 2) / 2) * 4 / categories)
    data = pd.DataFrame(answers, columns=[f"q{j + 1}" for j in range(items)])
    if missing:
        data = data.mask(rng.random(data.shape) < missing)
    names = [f"trait{k + 1}" for k in range(traits)] if traits > 1 else ["trait"]
    model = kind(
        items={name: list(data.columns[home == k]) for k, name in enumerate(names)}
        if traits > 1
        else list(data.columns),
        outcome="y",
        covariates=["z"] if correlation else [],
        family=family,  # type: ignore[arg-type]
        weights="weight" if weighted else None,
        anchor=dict(zip(names, data.columns)) if traits > 1 else "q1",
        together=[list(data.columns[-2:])] if related else [],
        group="side" if gap or dif else None,
        moderators=["z"] if moderation else [],
    )
    extra = {"y": outcome, "z": covariate, "weight": 1 / chance[rows], "side": np.where(half > 0, "b", "a")}
    data = pd.concat([data, pd.DataFrame({name: extra[name] for name, _ in model.roles() if name in extra})], axis=1)
    by_trait = (lambda values: values) if traits > 1 else (lambda values: values[..., 0])
    order = np.argsort(home, kind="stable")
    truth = {
        "slope": by_trait(slope * np.eye(traits)[0]),
        "intercept": 0.0,
        "discrimination": by_trait(discrimination[:, None] * np.eye(traits)[home])[order],
        "item_intercept": item_intercept[order],
    }
    if effects := [(coef, correlation)] * ("z" in data) + [(0.0, gap)] * ("side" in data):
        on_outcome, on_trait = np.transpose(effects)
        truth |= {"coef": on_outcome, "trait_coef": by_trait(np.outer(on_trait, np.ones(traits)))}
    truth |= {"sigma": sigma} if family == "normal" else {}
    truth |= {"moderation": by_trait(moderation * np.eye(traits)[:1])} if moderation else {}
    truth |= {"residual_correlation": np.array([related])} if related else {}
    return Simulation(model, data, truth | dict(zip(names, latent.T)))


def _votes(kind: type[IdealPoint], rng: np.random.Generator, seats: int, votes: int, periods: int) -> Simulation:
    """Each voter moves by steps of sd 0.2, and each seat changes hands in one period out of ten."""
    is_new = (rng.random((periods, seats)) < 0.1) | (np.arange(periods) == 0)[:, None]
    position = np.zeros((periods, seats))
    for t in range(periods):
        position[t] = np.where(is_new[t], rng.standard_normal(seats), rng.normal(position[t - 1], 0.2))
    trait, step = (position - position.mean()) / position.std(), 0.2 / position.std()
    discrimination, intercept = rng.normal(0, 2, (periods, 1, votes)), rng.normal(0, 1, (periods, 1, votes))
    yea = trait[..., None] * discrimination + intercept + rng.standard_normal((periods, seats, votes)) > 0
    period, seat, vote = np.indices(yea.shape).reshape(3, -1)
    names = np.array([[f"voter {k + 1}.{turn}" for k, turn in enumerate(turns)] for turns in is_new.cumsum(axis=0)])
    data = pd.DataFrame(
        {"voter": names[period, seat], "period": period + 1, "number": vote + 1, "yea": yea.ravel().astype(int)}
    )
    long = {"names": ["period", "number"], "values": "yea"}
    anchor, time = str(names[0, trait[0].argmax()]), "period" if periods > 1 else None
    model = kind(["*_*"], id="voter", long=long, time=time, anchor=anchor)
    return Simulation(model, data, {"trait": trait.ravel(), **({"step": step} if time else {})})
