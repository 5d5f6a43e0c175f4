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
# For kernels, a process is an array of these. The first is the variance of white noise on top of it.
WHITE, VARIANCE, LENGTHSCALE, ROUGHNESS = range(4)
FAR = 1e9


class Lags(NamedTuple):
    distances: np.ndarray
    """(1 + neighbours, kinds), padded: how far back the row itself and each neighbour lie."""
    kind: np.ndarray
    """(rows)"""

    def among(self, present: np.ndarray) -> "Lags":
        """For a series that lacks some rows. Those are of kind -1, and are no neighbours."""
        absent = np.column_stack([np.roll(~present, k) for k in range(NEIGHBOURS + 1)])
        code = np.column_stack([absent, self.kind]) @ 2 ** np.arange(NEIGHBOURS + 2)
        _, example, kind = np.unique(np.where(present, code, -1), return_index=True, return_inverse=True)
        example = np.resize(example, lanes.padded(len(example)))
        distances = np.where(absent[example], FAR * np.arange(NEIGHBOURS + 1), self.distances.T[self.kind[example]])
        return Lags(distances.T, np.where(present, kind, -1))


def processes(white: Any, variance: Any, lengthscale: Any, roughness: Any) -> np.ndarray:
    return np.stack(np.broadcast_arrays(white, variance, lengthscale, roughness), axis=-1)


def lags(time: np.ndarray, series: np.ndarray) -> Lags:
    """A neighbour that does not exist lies so far back that it is independent of everything."""
    distances = np.tile(FAR * np.arange(NEIGHBOURS + 1), (len(time), 1))
    for k in range(1, NEIGHBOURS + 1):
        distances[k:, k] = np.where(series[k:] == series[:-k], time[k:] - time[:-k], FAR * k)
    _, example, kind = np.unique(distances.astype(np.float32), axis=0, return_index=True, return_inverse=True)
    return Lags(np.ascontiguousarray(distances[np.resize(example, lanes.padded(len(example)))].T), kind.ravel())


def regressions(lag: Lags, lengthscale: Any, roughness: Any, solve: Any = np.linalg.solve) -> tuple[Any, Any]:
    """Each row's weights on its neighbours, nearest first, and its residual sd. For arrays and tensors."""
    scaled = _ROOT_3 * abs(lag.distances.T[:, :, None] - lag.distances.T[:, None, :]) / lengthscale
    covariance = (1 + (1 - roughness) * scaled) * np.exp(-scaled) + NUGGET * np.eye(NEIGHBOURS + 1)
    weights = solve(covariance[:, 1:, 1:], covariance[:, 1:, :1])[:, :, 0]
    return weights[lag.kind], ((1 + NUGGET - (weights * covariance[:, 0, 1:]).sum(axis=1)) ** 0.5)[lag.kind]


def innovation_variance(step: Any, roughness: Any) -> Any:
    """Of a value given the two before it, at even steps of so many lengthscales."""
    one, two = ((1 + (1 - roughness) * _ROOT_3 * k * step) * np.exp(-_ROOT_3 * k * step) / (1 + NUGGET) for k in (1, 2))
    return 1 - one**2 - (two - one**2) ** 2 / (1 - one**2)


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
def _covariance(distances: np.ndarray, a: int, b: int, g: int, process: np.ndarray) -> tuple[Any, Any, Any]:
    """Between two neighbours of eight kinds: their correlation, their scaled distance, and its decay."""
    kinds = distances.shape[1]
    scaled = abs(load(distances, a * kinds + g) - load(distances, b * kinds + g)) * (_ROOT_3 / process[LENGTHSCALE])
    decay = lanes.where_positive(scaled - 200.0, 0.0, exp(-scaled))
    return (1.0 + scaled * (1 - process[ROUGHNESS])) * decay + NUGGET * (a == b), scaled, decay


@inlined
def filters(distances: np.ndarray, process: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The taps (1 + neighbours, kinds) that whiten a row, and the precision of a row and its neighbours."""
    size, kinds = distances.shape
    precision, taps = batched.zeros(size, size, kinds), np.empty((size, kinds))
    for a in range(size):
        for b in range(a + 1):
            for g in range(0, kinds, WIDTH):
                entry = _covariance(distances, a, b, g, process)[0] * process[VARIANCE] + process[WHITE] * (a == b)
                store(precision, at(precision, a, b) + g, entry)
    batched.invert(precision, lanes.zeros(kinds))
    for g in range(0, kinds, WIDTH):
        scale = 1.0 / lanes.sqrt(load(precision, g))
        for a in range(size):
            store(taps, a * kinds + g, load(precision, at(precision, 0, a) + g) * scale)
    return taps, precision


@inlined
def process_gradient(
    distances: np.ndarray, process: np.ndarray, precision: np.ndarray, d_taps: np.ndarray, out: np.ndarray
) -> None:
    """From the gradient in the taps of `filters`, which is overwritten."""
    (size, kinds), solved, rough = distances.shape, lanes.empty(len(distances) * WIDTH), process[ROUGHNESS]
    d_white = d_variance = d_log = d_rough = lanes.full(0.0)
    for g in range(0, kinds, WIDTH):
        # The taps are the precision's first row over the root of its first entry.
        first, along = load(precision, g), lanes.full(0.0)
        for a in range(size):
            along += load(d_taps, a * kinds + g) * load(precision, at(precision, 0, a) + g)
        accumulate(d_taps, g, along / first * -0.5)
        for b in range(size):
            entry = lanes.full(0.0)
            for a in range(size):
                entry += load(precision, at(precision, b, a) + g) * load(d_taps, a * kinds + g)
            store(solved, b * WIDTH, -entry / lanes.sqrt(first))
        for a in range(size):
            for b in range(a + 1):
                slope = load(precision, at(precision, 0, a) + g) * load(solved, b * WIDTH)
                if a == b:
                    d_white += slope
                else:
                    slope += load(precision, at(precision, 0, b) + g) * load(solved, a * WIDTH)
                correlation, scaled, decay = _covariance(distances, a, b, g, process)
                d_variance += slope * correlation
                d_log += slope * scaled * (scaled * (1 - rough) + rough) * decay
                d_rough -= slope * scaled * decay
    out[WHITE], out[VARIANCE] = lanes.total(d_white), lanes.total(d_variance)
    out[LENGTHSCALE] = lanes.total(d_log) * process[VARIANCE] / process[LENGTHSCALE]
    out[ROUGHNESS] = lanes.total(d_rough) * process[VARIANCE]


@inlined
def path_density(
    path: np.ndarray, lengthscale: float, roughness: float, distances: np.ndarray, kind: np.ndarray, d_path: np.ndarray
) -> tuple[float, float, float]:
    """The log-density, and its derivatives in the lengthscale and the roughness. `d_path` gains that in the path."""
    process, d_process = np.array([0.0, 1.0, lengthscale, roughness]), np.empty(4)
    taps, precision = filters(distances, process)
    d_taps, counts, value = np.zeros(taps.shape), np.zeros(taps.shape[1]), -len(path) * LOG_2PI / 2
    for t in range(len(path)):
        own, reach, residual = np.uint64(kind[t]), min(NEIGHBOURS + 1, t + 1), 0.0
        for a in range(reach):
            residual += taps[np.uint64(a), own] * path[np.uint64(t - a)]
        value -= residual * residual / 2
        counts[own] += 1
        for a in range(reach):
            d_path[np.uint64(t - a)] -= residual * taps[np.uint64(a), own]
            d_taps[np.uint64(a), own] -= residual * path[np.uint64(t - a)]
    for g in range(0, len(counts), WIDTH):
        value += lanes.total(load(counts, g) * log(load(taps, g)))
        accumulate(d_taps, g, load(counts, g) / load(taps, g))
    process_gradient(distances, process, precision, d_taps, d_process)
    return value, d_process[LENGTHSCALE], d_process[ROUGHNESS]
