"""A target's log-posterior and its gradient as one C function, which serves the search and the samplers.

Whitening, transforms, priors and the map to natural parameters are all data to it, so it is compiled once.
"""

import copy
import ctypes
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numba
import numpy as np

from latentzoo.compiler.calls import LOG_DENSITY, bind, call, described, unpacker
from latentzoo.compiler.jit import callback
from latentzoo.core.records import Draws, Point, Target, no_factor
from latentzoo.core.workers import stop_if_interrupted
from latentzoo.numerics.tape import Tape, play, play_back
from latentzoo.numerics.whitening import Whitening, backward, forward

_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)


class Program(NamedTuple):
    """A tape from theta to the natural parameters and then the log prior, and the kernel that takes the former."""

    steps: np.ndarray
    values: np.ndarray
    outputs: np.ndarray
    likelihood: np.ndarray
    """The address of its entry and of its table. Empty if there is none."""


class Density:
    """The log-posterior over z, where `whitening` maps z to theta: the flat, unconstrained parameters.

    Without `likelihood` it is the prior. Without `prior` it is the likelihood, of parameters on their own scales.
    `extra` is a further term, as a function of theta.
    """

    def __init__(
        self, target: Target, *, likelihood: bool = True, prior: bool = True, extra: Callable = no_factor
    ) -> None:
        self.target = target
        self._edges = np.cumsum([0, *(p.size for p in target.parameters)])
        self.size = int(self._edges[-1])
        tape = Tape(self.size)
        moved = self._pieces(tape.inputs)
        free = moved | target.coordinates.forward(moved) if prior else moved
        point = {p.name: p.constrain(free[p.name]) if prior else free[p.name] for p in target.parameters}
        terms = (p.log_density(free[p.name], point) for p in target.parameters)
        log_prior = sum(terms, target.coordinates.log_jacobian(moved)) if prior else 0.0
        natural: Any = target.natural(point) if likelihood else ()
        entry: list[int] = []
        if likelihood:
            self._data = type(target.data)(*map(np.ascontiguousarray, target.data))
            example = type(natural)(*(np.zeros(np.shape(part)) for part in natural))
            address, self._kernel_table = bind(target.likelihood, example, self._data)
            entry = [address, self._kernel_table.ctypes.data]
        outputs = [
            *(x for part in natural for x in np.ravel(part)),
            log_prior + target.log_factor(point) + extra(tape.inputs),
        ]
        self._program = Program(*tape.finish(outputs), np.array(entry, dtype=np.int64))
        self.address = _compiled().address
        self._whiten(Whitening(np.zeros(self.size)))

    @property
    def dense(self) -> int:
        """How many of the first coordinates get a full covariance."""
        return self.size

    def whitened(self, whitening: Whitening) -> Self:
        other = copy.copy(self)
        other._whiten(whitening)
        return other

    def _whiten(self, whitening: Whitening) -> None:
        self.whitening = Whitening(*map(np.ascontiguousarray, whitening))
        self.table = np.array(described([*self.whitening, *self._program]), dtype=np.int64)
        self._call = _CALL(self.address)

    def __call__(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        stop_if_interrupted()
        z, out = np.ascontiguousarray(z, dtype=float), np.full(self.size + 1, np.nan)
        start = out.ctypes.data
        if self._call(self.size, z.ctypes.data, start + 8, start, self.table.ctypes.data):
            return -np.inf, np.zeros(self.size)
        return out[0], out[1:]

    def flatten(self, point: Point) -> np.ndarray:
        """theta at a point."""
        free = {p.name: p.unconstrain(np.reshape(point[p.name], p.shape)) for p in self.target.parameters}
        return np.concatenate([np.ravel(piece) for piece in (free | self.target.coordinates.back(free)).values()])

    def unflatten(self, theta: np.ndarray) -> Draws:
        """The parameters at theta, which may have leading axes."""
        free = self._pieces(theta)
        free |= self.target.coordinates.forward(free)
        return {p.name: p.constrain(free[p.name]) for p in self.target.parameters}

    def _pieces(self, theta: np.ndarray) -> Point:
        spans = zip(self.target.parameters, pairwise(self._edges))
        return {p.name: theta[..., start:end].reshape(theta.shape[:-1] + p.shape) for p, (start, end) in spans}


@cache
def _compiled() -> Any:
    example = (
        *Whitening(np.zeros(1)),
        np.zeros((1, 5), np.uint32),
        np.zeros(1),
        np.zeros(1, np.uint32),
        np.zeros(1, int),
    )
    return callback(_log_density(unpacker(numba.typeof(example))), LOG_DENSITY, numba.typeof(example))


def _log_density(unpack: Any) -> Callable:
    def log_density(size: int, z: Any, gradient: Any, value: Any, table: Any) -> int:
        center, factor, scale, maps, steps, constants, outputs, likelihood = unpack(table)
        whitening, count = Whitening(center, factor, scale, maps), len(outputs) - 1
        (theta, slopes, log_jacobian), values = forward(whitening, numba.carray(z, size)), constants.copy()
        for i in range(size):
            values[i] = theta[i]
        play(steps, values)
        natural, d_natural, d_values = np.empty(count), np.zeros(count + 1), np.zeros(len(values))
        for k in range(count):
            natural[k] = values[outputs[k]]
        if len(likelihood):
            start = np.int64(d_natural.ctypes.data)
            d_natural[count] = np.nan
            call(likelihood[0], count, natural.ctypes.data, start, start + 8 * count, likelihood[1])
        check = value[0] = values[outputs[count]] + d_natural[count] + log_jacobian
        # Numba frees an array after its last mention, so this one must come after the call.
        d_natural[len(natural)] = 1.0
        for k in range(count + 1):
            d_values[outputs[k]] += d_natural[k]
        play_back(steps, values, d_values)
        for i in range(len(theta)):
            theta[i] = d_values[i] if i < size else 0.0
        backward(whitening, slopes, theta)
        for i in range(size):
            gradient[i] = theta[i]
            check += theta[i]
        return 0 if np.isfinite(check) else 1

    return log_density
