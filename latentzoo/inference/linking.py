"""Call a compiled kernel by symbol.

Numba copies a callee into each caller and optimises it again, and PyTensor nests five callers deep.
Calling by symbol compiles a kernel once, and lets a cached graph outlive changes to the kernel.
"""

from typing import Any

import llvmlite.binding
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from latentzoo.kernels.jit import digest

VECTOR = types.Array(types.float64, 1, "C")
_promised: set[str] = set()


def publish(likelihood: Any, count: int, data: Any) -> str:
    """Compile or load the kernel for `count` parameters and the Numba type `data`. Return its symbol."""
    arguments, symbol = (types.UniTuple(VECTOR, count), data), _symbol(likelihood, count, data)
    if symbol in _promised:
        return symbol
    likelihood.compile(arguments)
    compiled = likelihood.overloads[arguments]
    if compiled.signature.return_type != _returns(count):
        raise TypeError(f"{likelihood.__name__} must return {_returns(count)}: {compiled.signature}")
    llvmlite.binding.add_symbol(symbol, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
    return symbol


def promise(likelihood: Any, count: int, data: Any) -> None:
    """Let callers be compiled and cached without the kernel, in a process that will never run them."""
    _promised.add(symbol := _symbol(likelihood, count, data))
    llvmlite.binding.add_symbol(symbol, 1)


def _symbol(likelihood: Any, count: int, data: Any) -> str:
    return "latentzoo_" + digest(likelihood.__module__, likelihood.__name__, str((types.UniTuple(VECTOR, count), data)))


def caller(symbol: str, count: int, data: Any) -> Any:
    """A Numba function of one flat tuple of arrays that calls the published kernel."""
    arguments, returns = (types.UniTuple(VECTOR, count), data), _returns(count)

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = cgutils.unpack_tuple(builder, values[0])
        packed = [context.make_tuple(builder, *pair) for pair in zip(arguments, (arrays[:count], arrays[count:]))]
        convention = context.call_conv
        function = cgutils.get_or_insert_function(
            builder.module, convention.get_function_type(returns, arguments), symbol
        )
        status, result = convention.call_function(builder, function, returns, arguments, packed)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    expected = types.Tuple([VECTOR] * count + list(data))
    return intrinsic(lambda _, arrays: (returns(expected), codegen))


def _returns(count: int) -> Any:
    return types.Tuple([types.float64, types.UniTuple(VECTOR, count)])
