"""Student's t as a normal with a random scale, so that a heavy-tailed coefficient can still be integrated out."""

from functools import cache
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtr

from latentzoo.errors import InputError
from latentzoo.priors.prior import Prior

REACH = 6.0


def degrees(prior: Prior) -> float:
    """Of freedom, which are infinite for a normal."""
    if prior.distribution not in ("Normal", "StudentT", "Cauchy") or prior.number("mu", prior.number("alpha", 0)):
        raise InputError(f"This prior must be a Normal, StudentT or Cauchy around 0, not {prior}.")
    return {"Normal": np.inf, "Cauchy": 1.0}.get(prior.distribution, prior.number("nu", 1))


def local_scale(prior: Prior, normal: Any) -> Any:
    """The scale at the same quantile as a standard normal, which is what the sampler moves. For traced arrays too."""
    log_scale = 0.0
    for coefficient in _log_scale(degrees(prior)):
        log_scale = log_scale * (normal / REACH) + coefficient
    return prior.number("sigma", prior.number("beta", 1)) * np.exp(log_scale)


@cache
def _log_scale(nu: float) -> np.ndarray:
    """A polynomial that is good to a part in a thousand, highest power first."""
    if nu == np.inf:
        return np.zeros(1)
    series = np.polynomial.Chebyshev.interpolate(lambda x: np.log(nu / chdtri(nu, ndtr(REACH * x))) / 2, 14)
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1]
