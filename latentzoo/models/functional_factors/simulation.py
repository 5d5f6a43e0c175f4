"""Channels with random links, driven by Matern 3/2 paths."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Simulation
from latentzoo.errors import InputError
from latentzoo.numerics.pairwise import standardised
from latentzoo.priors.drift import Noise
from latentzoo.priors.neighbours import draw_path, lags

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors

MONOTONE = (lambda u: u, lambda u: np.tanh(1.5 * u), lambda u: np.exp(0.6 * u), lambda u: u + 0.15 * u**3)
WINDING = (lambda u: u**2, lambda u: np.sin(2 * u), lambda u: np.exp(-(u**2)))


def simulate(
    kind: type[FunctionalFactors],
    rng: np.random.Generator,
    n: int = 200,
    channels: int = 20,
    factors: int = 2,
    noise: float = 0.3,
    monotone: bool = False,
    mixed: float = 0.3,
    subjects: int = 1,
    missing: float = 0.0,
    lengthscale: float = 10.0,
    drift: float = 0.0,
) -> Simulation:
    """Links are shifted and stretched squares, sines and bumps, unless `monotone`. The share `mixed` of the
    channels has two factors. `noise` is a share of each signal's sd, and `n` counts the rows of all subjects.
    `drift` is the sd of a further noise that persists for about ten steps.
    """
    if not (0 <= mixed <= 1 and 0 <= missing < 1 and noise > 0 and lengthscale > 0 and subjects <= n):
        raise InputError(
            "`mixed` and `missing` are shares, `noise` and `lengthscale` are positive, and each subject needs rows."
        )
    subject = np.arange(n) * subjects // n
    time = np.arange(n) - np.searchsorted(subject, subject)
    paths = standardised(
        np.column_stack([draw_path(lags(1.0 * time, subject), lengthscale, 0.0, rng) for _ in range(factors)])
    )
    pairs = list(combinations(range(factors), 2))
    pure = channels - round(mixed * channels) if pairs else channels
    patterns = [(j * factors // pure,) for j in range(pure)] + [pairs[j % len(pairs)] for j in range(channels - pure)]

    def link(u: np.ndarray) -> np.ndarray:
        shapes = MONOTONE if monotone else WINDING
        curve = shapes[rng.integers(len(shapes))](rng.uniform(0.7, 1.1) * u + rng.uniform(-0.8, 0.8))
        return rng.choice([-1, 1]) * (curve - curve.mean()) / curve.std()

    signal = standardised(np.column_stack([sum(link(paths[:, k]) for k in pattern) for pattern in patterns]))
    readings = signal + noise * rng.standard_normal(signal.shape)
    if drift:
        wander = Noise(*np.outer([noise, abs(drift), 10], np.ones(channels)))
        readings += wander.draw_drift(np.where(time, 1, 1e9), rng)
    names = [f"y{j + 1}" for j in range(channels)]
    data = pd.DataFrame(np.where(rng.random(signal.shape) < missing, np.nan, readings), columns=names)
    data.insert(0, "time", time)
    if subjects > 1:
        data.insert(0, "subject", [f"s{number + 1}" for number in subject])
    members = {f"f{k + 1}": [name for name, pattern in zip(names, patterns) if k in pattern] for k in range(factors)}
    model = kind(members, "time", "subject" if subjects > 1 else None)
    order = [names.index(name) for name in model.channels]
    truth = {
        "lengthscale": np.full(factors, lengthscale),
        "sigma": np.full(channels, noise),
        **dict(zip(members, paths.T)),
    }
    return Simulation(model, data, truth | {"signal": signal[:, order], "readings": readings[:, order]})
