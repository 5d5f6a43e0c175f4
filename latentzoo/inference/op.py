"""The collapsed form as a PyMC model: priors, and one PyTensor Op around the likelihood kernel."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op, graph_replace
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import (
    numba_funcify,
    numba_njit,
    register_funcify_default_op_cache_key,
)

from latentzoo.inference.linking import caller, publish
from latentzoo.kernels.jit import source_digest
from latentzoo.models.records import Target


class KernelOp(Op):
    """(*parameters, *data) -> (log-likelihood, *gradients)"""

    __props__ = ("symbol",)

    def __init__(self, target: Target) -> None:
        self.likelihood = target.likelihood
        self.count = len(target.parameters)
        self.record = type(target.data)
        self.data_type = numba.typeof(target.data)
        self.symbol = publish(self.likelihood, self.count, self.data_type)

    def make_node(self, *inputs: Any) -> Apply:
        variables = [pt.as_tensor_variable(x) for x in inputs]
        return Apply(self, variables, [pt.dscalar(), *(x.type() for x in variables[: self.count])])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Sequence[Any]) -> None:
        arrays = [np.ascontiguousarray(x) for x in inputs]
        value, gradients = self.likelihood(tuple(arrays[: self.count]), self.record(*arrays[self.count :]))
        for cell, result in zip(output_storage, (np.asarray(value), *gradients)):
            cell[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position < self.count] + [False] * self.count for position in range(len(node.inputs))]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        gradients = [cotangents[0] * gradient for gradient in outputs[1:]]
        return gradients + [DisconnectedType()() for _ in inputs[self.count :]]


@register_funcify_default_op_cache_key(KernelOp)
def _funcify(op: KernelOp, node: Apply, **_: Any) -> tuple[Any, int]:
    names = [f"x{position}" for position in range(len(node.inputs))]
    source = f"""
def {op.symbol}_op({", ".join(names)}):
    value, gradients = call(({"".join(f"np.ascontiguousarray({name}), " for name in names)}))
    return (np.asarray(value),) + gradients
"""
    scope = {"np": np, "call": caller(op.symbol, op.count, op.data_type)}
    function = compile_numba_function_src(source, f"{op.symbol}_op", scope)
    return numba_njit(function), int(source_digest(__name__) + source_digest(caller.__module__), 16)


def collapsed_model(target: Target) -> pm.Model:
    """Every parameter is a flat vector whose length is data, so that one graph serves all sizes."""
    with pm.Model(check_bounds=False, model=None) as model:
        variables: dict[str, Any] = {}
        for p in target.parameters:
            length = pm.Data(f"{p.name}_size", np.int64(p.size)) if p.shape else 1
            variables[p.name] = p.create(variables, shape=(length,))
        # What pm.Data does, except that it would refuse the NaNs that mark missing cells and narrow integers.
        data = [pytensor.shared(x, f"data_{name}", borrow=True) for name, x in target.data._asdict().items()]
        for shared in data:
            model.register_data_var(shared)
        pm.Potential("likelihood", KernelOp(target)(*variables.values(), *data)[0])
    return model


def gradient_graph(target: Target) -> Any:
    """A Numba function (*unconstrained parameters, *data) -> (log-density, *gradients)."""
    model = collapsed_model(target)
    shared = [model[f"data_{name}"] for name in target.data._fields]
    data = [pt.tensor(dtype=x.dtype, shape=(None,) * np.ndim(x.get_value())) for x in shared]
    density = graph_replace(model.logp(), dict(zip(shared, data)))
    density = pm.pytensorf.rewrite_pregrad(density)
    outputs = [density, *pytensor.grad(density, model.value_vars)]
    function = pm.compile([*model.value_vars, *data], outputs, mode="NUMBA", on_unused_input="ignore")
    return numba_funcify(function.maker.fgraph)
