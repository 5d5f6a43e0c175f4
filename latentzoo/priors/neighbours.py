"""The nearest-neighbour Gaussian process over time, of variance 1.

Its kernel is a blend of Matern 3/2 and, with the share `roughness`, Matern 1/2.

Each value is normal given the few before it, so the precision is banded. Rows are sorted by series and
time. Rows whose neighbours lie at the same distances share their regression.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from latentzoo.compiler.jit import inlined
from latentzoo.numerics import batched, lanes
from latentzoo.numerics.batched import at
from latentzoo.numerics.lanes import WIDTH, accumulate, load, store
from latentzoo.numerics.special import LOG_2PI, exp, log

NEIGHBOURS = 4
NUGGET = 1e-6
_ROOT_3 = 3**0.5


class Lags(NamedTuple):
    distances: np.ndarray
    """(1 + neighbours, kinds), padded: how far back the row itself and each neighbour lie."""
    kind: np.ndarray
    """(rows)"""


def lags(time: np.ndarray, series: np.ndarray) -> Lags:
    """A neighbour that does not exist lies so far back that it is independent of everything."""
    distances = np.tile(1e9 * np.arange(NEIGHBOURS + 1), (len(time), 1))
    for k in range(1, NEIGHBOURS + 1):
        distances[k:, k] = np.where(series[k:] == series[:-k], time[k:] - time[:-k], 1e9 * k)
    _, example, kind = np.unique(distances.astype(np.float32), axis=0, return_index=True, return_inverse=True)
    return Lags(np.ascontiguousarray(distances[np.resize(example, lanes.padded(len(example)))].T), kind.ravel())


def regressions(lag: Lags, lengthscale: Any, roughness: Any, solve: Any = np.linalg.solve) -> tuple[Any, Any]:
    """Each row's weights on its neighbours, nearest first, and its residual sd. For arrays and tensors."""
    scaled = _ROOT_3 * abs(lag.distances.T[:, :, None] - lag.distances.T[:, None, :]) / lengthscale
    covariance = (1 + (1 - roughness) * scaled) * np.exp(-scaled) + NUGGET * np.eye(NEIGHBOURS + 1)
    weights = solve(covariance[:, 1:, 1:], covariance[:, 1:, :1])[:, :, 0]
    return weights[lag.kind], ((1 + NUGGET - (weights * covariance[:, 0, 1:]).sum(axis=1)) ** 0.5)[lag.kind]


def precision_root(lag: Lags, lengthscale: float, roughness: float) -> Any:
    """The sparse lower triangular matrix that turns a path into independent standard normals."""
    weights, sd = regressions(lag, lengthscale, roughness)
    diagonals = [1 / sd, *(-(weights[:, k - 1] / sd)[k:] for k in range(1, min(NEIGHBOURS + 1, len(sd))))]
    return scipy.sparse.diags_array(diagonals, offsets=-np.arange(len(diagonals)), format="csr")


def path_variable(name: str, lag: Lags, lengthscale: Any, roughness: Any, **options: Any) -> Any:
    """The process as a PyMC variable."""
    import pymc as pm
    import pytensor.tensor as pt

    earlier = np.maximum(np.arange(len(lag.kind))[:, None] - np.arange(1, NEIGHBOURS + 1), 0)

    def logp(path: Any, lengthscale: Any, roughness: Any) -> Any:
        weights, sd = regressions(lag, lengthscale, roughness, pt.linalg.solve)
        return pm.logp(pm.Normal.dist((weights * path[earlier]).sum(axis=1), sd), path).sum()

    def random(lengthscale: Any, roughness: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        return draw_path(lag, float(lengthscale), float(roughness), rng)

    return pm.CustomDist(
        name, lengthscale, roughness, logp=logp, random=random, signature=f"(),()->({len(earlier)})", **options
    )


def draw_path(lag: Lags, lengthscale: float, roughness: float, rng: np.random.Generator) -> np.ndarray:
    from scipy.sparse.linalg import spsolve_triangular

    return spsolve_triangular(precision_root(lag, lengthscale, roughness), rng.standard_normal(len(lag.kind)))


@inlined
def path_density(
    path: np.ndarray, lengthscale: float, roughness: float, distances: np.ndarray, kind: np.ndarray, d_path: np.ndarray
) -> tuple[float, float, float]:
    """The log-density, and its derivatives in log(lengthscale) and roughness. `d_path` gains that in the path."""
    size, kinds = distances.shape
    precision, slopes = batched.zeros(size, size, kinds), batched.zeros(2 * size, size, kinds)
    for a in range(size):
        for b in range(a + 1):
            for g in range(0, kinds, WIDTH):
                scaled = (load(distances, a * kinds + g) - load(distances, b * kinds + g)) * (_ROOT_3 / lengthscale)
                decay = lanes.where_positive(scaled - 200.0, 0.0, exp(-scaled))
                store(precision, at(precision, a, b) + g, (1.0 + scaled * (1 - roughness)) * decay + NUGGET * (a == b))
                for which, slope in enumerate(
                    (scaled * (scaled * (1 - roughness) + roughness) * decay, -scaled * decay)
                ):
                    store(slopes, at(slopes, which * size + a, b) + g, slope)
                    store(slopes, at(slopes, which * size + b, a) + g, slope)
    batched.invert(precision, lanes.zeros(kinds))

    # With P the inverse covariance of a row and its neighbours, the row's residual is (P x)[0] / P[0, 0].
    change, constant = batched.zeros(2, size, kinds), lanes.empty(kinds)
    for g in range(0, kinds, WIDTH):
        store(constant, g, (log(load(precision, g)) - LOG_2PI) * 0.5)
        for which in range(2):
            for a in range(size):
                half = lanes.full(0.0)
                for b in range(size):
                    half += load(precision, at(precision, 0, b) + g) * load(slopes, at(slopes, which * size + b, a) + g)
                for b in range(size):
                    accumulate(change, at(change, which, b) + g, -half * load(precision, at(precision, a, b) + g))
    value = d_log = d_roughness = 0.0
    for t in range(len(path)):
        own, reach, score, by_log, by_roughness = np.uint64(kind[t]), min(size, t + 1), 0.0, 0.0, 0.0
        for a in range(reach):
            score += precision[0, np.uint64(a), own] * path[np.uint64(t - a)]
            by_log += change[0, np.uint64(a), own] * path[np.uint64(t - a)]
            by_roughness += change[1, np.uint64(a), own] * path[np.uint64(t - a)]
        variance = 1 / precision[0, 0, own]
        residual = score * variance
        value += constant[own] - score * residual / 2
        d_log += change[0, 0, own] * (variance + residual * residual) / 2 - residual * by_log
        d_roughness += change[1, 0, own] * (variance + residual * residual) / 2 - residual * by_roughness
        for a in range(reach):
            d_path[np.uint64(t - a)] -= residual * precision[0, np.uint64(a), own]
    return value, d_log, d_roughness
