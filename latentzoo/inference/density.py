"""A target's log-density and gradient as one C function, which serves the search and the sampler.

The function depends only on the priors and on the types of the data. It is cached under that key, so
a later process loads machine code and neither imports PyMC nor rewrites a graph.
"""

import ctypes
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from itertools import accumulate, pairwise
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from scipy.special import expit, logit

from latentzoo.inference.linking import publish
from latentzoo.inference.overlap import graph_alongside
from latentzoo.inference.whitening import Whitening, backward, forward
from latentzoo.kernels import inlined
from latentzoo.kernels.jit import digest, source_digest, source_text, stamped
from latentzoo.models.records import Draws, Point, Target

DOUBLES = types.CPointer(types.float64)
_SIGNATURE = types.int64(types.uint64, DOUBLES, DOUBLES, DOUBLES, types.voidptr)
_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
# PyMC's default transforms, and their inverses.
_CONSTRAIN = {"real": np.asarray, "positive": np.exp, "unit": expit}
_UNCONSTRAIN = {"real": np.asarray, "positive": np.log, "unit": logit}

_functions: dict[str, Any] = {}


class Density:
    """The log-posterior over z, where `whitening` maps z to the flat, unconstrained parameters."""

    def __init__(self, target: Target, whitening: Whitening | None = None) -> None:
        self.target = target
        self._edges = [0, *accumulate(p.size for p in target.parameters)]
        self.size = self._edges[-1]
        self.whitening = whitening or Whitening(np.zeros(self.size))
        self._arrays = [np.ascontiguousarray(array) for array in (*self.whitening, *target.data)]
        addresses = [number for array in self._arrays for number in (array.ctypes.data, *array.shape)]
        self.table = np.array(self._edges + addresses, dtype=np.int64)
        self.address = _compiled(target, self._arrays).address
        self._call = _CALL(self.address)

    def __call__(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        z, out = np.ascontiguousarray(z, dtype=float), np.empty(self.size + 1)
        start = out.ctypes.data
        if self._call(self.size, z.ctypes.data, start + 8, start, self.table.ctypes.data):
            return -np.inf, np.zeros(self.size)
        return out[0], out[1:]

    def flatten(self, point: Point) -> np.ndarray:
        """theta at a point."""
        values = zip(self.target.parameters, self.target.flat(point))
        return np.concatenate([_UNCONSTRAIN[p.support](value) for p, value in values])

    def unflatten(self, theta: np.ndarray) -> Draws:
        """The parameters at theta, which may have leading axes."""
        return {
            p.name: _CONSTRAIN[p.support](theta[..., start:end]).reshape(theta.shape[:-1] + p.shape)
            for p, (start, end) in zip(self.target.parameters, pairwise(self._edges))
        }


def _compiled(target: Target, arrays: Sequence[np.ndarray]) -> Any:
    with graph_alongside(target):
        symbol = publish(target.likelihood, len(target.parameters), numba.typeof(target.data))
    key = digest(symbol, [(p.name, p.prior, bool(p.shape)) for p in target.parameters])
    if key not in _functions:
        scope: dict[str, Any] = globals() | {"graph": _Lazy(target), "forward": forward, "backward": backward}
        exec(_source(f"density_{key}", len(target.parameters), arrays), scope)
        stamp = digest(_sources(), version("pymc"), version("pytensor"))
        _functions[key] = numba.cfunc(_SIGNATURE, cache=True)(stamped(scope[f"density_{key}"], stamp))
    return _functions[key]


class _Lazy:
    """Stands for the gradient graph. Numba asks for its type only when the cache misses."""

    def __init__(self, target: Target) -> None:
        self._target = target

    @cached_property
    def _numba_type_(self) -> Any:
        from latentzoo.inference.op import gradient_graph

        self._graph = gradient_graph(self._target)  # The type holds it only weakly.
        return numba.typeof(self._graph)


def _sources() -> tuple[str, ...]:
    others = ("inference/op.py", "inference/linking.py", "priors/parameters.py")
    return source_digest(__name__), *map(source_text, others)


def _source(name: str, count: int, arrays: Sequence[np.ndarray]) -> str:
    """The C function. Its table holds the edges of the parameters, then each array's address and shape."""
    views, at = [], count + 1
    for array in arrays:
        shape = "".join(f"table[{at + 1 + axis}], " for axis in range(array.ndim))
        views.append(f"numba.carray(_pointer(table[{at}]), ({shape}), np.{array.dtype.type.__name__})")
        at += 1 + array.ndim
    split = len(Whitening._fields)
    parameters = [f"theta[table[{k}]:table[{k + 1}]]" for k in range(count)]
    copies = "; ".join(f"_copy(results[{k + 1}], gradient, table[{k}])" for k in range(count))
    return f"""
def {name}(size, z, out, value, address):
    table = numba.carray(address, {at}, np.int64)
    whitening = Whitening({", ".join(views[:split])})
    theta = forward(whitening, numba.carray(z, table[{count}]))
    results = graph({", ".join(parameters + views[split:])})
    gradient = np.zeros(len(theta))
    {copies}
    backward(whitening, gradient)
    check = value[0] = results[0][()]
    for i in range(table[{count}]):
        out[i] = gradient[i]
        check += gradient[i]
    return 0 if np.isfinite(check) else 1
"""


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    return types.voidptr(address), lambda _, builder, __, values: builder.inttoptr(values[0], cgutils.voidptr_t)


@inlined
def _copy(source: np.ndarray, destination: np.ndarray, start: int) -> None:
    for i in range(len(source)):
        destination[start + i] = source[i]
