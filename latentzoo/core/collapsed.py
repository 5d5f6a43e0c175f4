"""The collapsed form as a PyMC model: the priors, and one Op for the compiled likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_njit

from latentzoo.compiler.calls import call
from latentzoo.core.density import Density
from latentzoo.core.records import Target
from latentzoo.priors import declare


def collapsed_model(target: Target) -> pm.Model:
    with pm.Model() as model:
        variables = declare(target.parameters, target.starts[0])
        flat = pt.concatenate([pt.as_tensor(variables[p.name]).ravel() for p in target.parameters])
        pm.Potential("likelihood", Likelihood(target)(flat)[0])
    return model


class Likelihood(Op):
    """The parameters laid end to end -> (log-likelihood, gradient)"""

    def __init__(self, target: Target) -> None:
        self.density = Density(target, prior=False)

    def __reduce__(self) -> tuple:
        """Addresses mean nothing in another process."""
        return Likelihood, (self.density.target,)

    def make_node(self, flat: Any) -> Apply:
        return Apply(self, [pt.cast(flat, "float64")], [pt.dscalar(), pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Sequence[Any]) -> None:
        for cell, result in zip(output_storage, self.density(inputs[0])):
            cell[0] = np.asarray(result)

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        return [cotangents[0] * outputs[1]]


@numba_funcify.register(Likelihood)
def _funcify(op: Likelihood, **_: Any) -> Any:
    address, table = op.density.address, op.density.table.ctypes.data

    @numba_njit
    def likelihood(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        point, out = flat.copy(), np.empty(len(flat) + 1)
        start = np.int64(out.ctypes.data)
        failed = call(address, len(point), point.ctypes.data, start + 8, start, table)
        return np.asarray(-np.inf if failed else out[0]), out[1 : 1 + len(point)]

    return likelihood
