"""A latent vector with mean 0 and variance 1 exactly, from a loose one that the sampler moves freely.

The loose vector's own mean and spread then matter to nothing. They get a prior about as tight as the
posterior of one of its entries, so that they neither drift nor cramp the sampler's steps.
"""

from typing import Any

import numpy as np

from latentzoo.compiler.jit import inlined

TIGHTNESS = 5.0
# A wider vector has more room, which this spread balances against the prior.
USUAL_SPREAD = (1 + (1 + 2 / TIGHTNESS) ** 0.5) / 2


def standardise_draws(loose: np.ndarray) -> np.ndarray:
    """Along the second axis."""
    centered = loose - loose.mean(axis=1, keepdims=True)
    return centered * (centered * centered).mean(axis=1, keepdims=True) ** -0.5


def loose_log_prior(loose: Any) -> Any:
    """Of one vector, traced or not."""
    center = loose.mean()
    return -TIGHTNESS * len(loose) * (center * center + (((loose - center) ** 2).mean() ** 0.5 - 1) ** 2)


@inlined
def standardise(loose: np.ndarray, out: np.ndarray) -> tuple[float, float]:
    """Returns the mean and the spread."""
    center = square = 0.0
    for i in range(len(loose)):
        center += loose[i] / len(loose)
    for i in range(len(loose)):
        square += (loose[i] - center) * (loose[i] - center) / len(loose)
    for i in range(len(loose)):
        out[i] = (loose[i] - center) / np.sqrt(square)
    return center, np.sqrt(square)


@inlined
def loosen(standard: np.ndarray, center: float, spread: float, gradient: np.ndarray, out: np.ndarray) -> float:
    """Write the gradient in the loose vector, its prior's included. Returns that log prior."""
    along_one = along_self = 0.0
    for i in range(len(out)):
        along_one += gradient[i] / len(out)
        along_self += gradient[i] * standard[i] / len(out)
    for i in range(len(out)):
        pull = 2 * TIGHTNESS * (center + (spread - 1) * standard[i])
        out[i] = (gradient[i] - along_one - along_self * standard[i]) / spread - pull
    return -TIGHTNESS * len(out) * (center * center + (spread - 1) * (spread - 1))
