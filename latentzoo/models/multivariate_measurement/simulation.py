"""Hu's example: three blocks of four columns, and five skewed factors."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Simulation
from latentzoo.errors import InputError
from latentzoo.priors.laws import standard_draws

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement

CURVES = (lambda f: f, lambda f: np.tanh(f), lambda f: np.logaddexp(0, 3 * f - 1.5) + 0.4 * f)


def simulate(
    kind: type[MultivariateMeasurement],
    rng: np.random.Generator,
    n: int = 2000,
    factors: int = 5,
    width: int = 4,
    noise: float = 0.5,
    errors: str = "normal",
    sources: str = "gamma",
    correlation: float = 0.0,
    monotone: bool = False,
    missing: float = 0.0,
    slope: float = 0.0,
    shift: float = 0.0,
) -> Simulation:
    """Loadings are standard normal. Errors have sd `noise` and correlate 0.3 within a block. `errors` and
    `sources` name laws. `correlation` is that of all pairs of factors, from a shared normal part. `slope` adds an
    outcome with that slope on the first factor, and `shift` a covariate that correlates so with the first factor.
    """
    if not (0 <= correlation < 1 and 0 <= missing < 1 and noise > 0 and abs(shift) < 1):
        raise InputError("`correlation`, `missing` and `shift` must lie within 0 and 1, and `noise` must be positive.")
    blocks = {block: [f"{block}{j + 1}" for j in range(width)] for block in "abc"}
    model = kind(blocks, factors, bool(correlation), "monotone" if monotone else "linear")
    loading = rng.standard_normal((3 * width, factors))
    shares = loading**2 / (np.sum(loading**2, axis=1, keepdims=True) + noise**2)
    order = np.argsort(-shares.sum(axis=0))
    loading, direction = loading[:, order], np.sign(loading[shares.argmax(axis=0), range(factors)])[order]
    latent = np.sqrt(1 - correlation) * standard_draws(sources, (n, factors), rng) + np.sqrt(
        correlation
    ) * rng.standard_normal((n, 1))

    (covariate, disturbance), first = rng.spawn(1)[0].standard_normal((2, n)), np.eye(factors)[0]
    latent[:, 0] = np.sqrt(1 - shift**2) * latent[:, 0] + shift * direction[0] * covariate

    parts = []
    for own, curve in zip(np.split(loading, 3), CURVES):
        seen = curve(latent) if monotone else latent
        if seen is not latent:
            seen = (seen - seen.mean(axis=0)) / seen.std(axis=0)
        error = np.sqrt(0.7) * standard_draws(errors, (n, width), rng) + np.sqrt(0.3) * standard_draws(
            errors, (n, 1), rng
        )
        parts.append(seen @ own.T + noise * error)
    data = pd.DataFrame(np.hstack(parts), columns=model.columns).mask(rng.random((n, 3 * width)) < missing)
    latent *= direction
    truth = {"loading": loading * direction, "error_sd": np.full(3 * width, noise)}
    if shift:
        model, data["z"], truth["factor_coef"] = replace(model, covariates=["z"]), covariate, shift * first[None]
    if slope:
        outcome = slope * latent[:, 0] + 0.3 * bool(shift) * covariate + 0.5 * disturbance
        model, data["y"], truth["slope"] = replace(model, outcome="y"), outcome, slope * first
    return Simulation(model, data, truth | {f"f{k + 1}": x for k, x in enumerate(latent.T)})
