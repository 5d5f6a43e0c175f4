"""Call compiled functions by their addresses, with records of arrays that lie anywhere in memory.

Numba copies a callee into each caller and optimises it again. A call by address lets each kernel be compiled once,
and lets one compiled density and one sampler serve them all.

A *table* is an int64 array that holds each array of a record as its address and then its shape.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from latentzoo.compiler.jit import callback

DOUBLES, TABLE = types.CPointer(types.float64), types.CPointer(types.int64)
LOG_DENSITY = types.int64(types.uint64, DOUBLES, DOUBLES, DOUBLES, TABLE)
"""(size, point, gradient, value, table) -> 0, or 1 if they are not finite. This is what nutpie calls."""


def described(arrays: Iterable[np.ndarray]) -> list[int]:
    """Their part of a table. Whoever holds it must keep them alive."""
    return [number for array in arrays for number in (array.ctypes.data, *array.shape)]


def _record(context: Any, builder: Any, kind: Any, table: Any, start: int, base: Any) -> tuple[Any, int]:
    """Views, with `base` added to their addresses. Also returns where the record ends in the table."""
    members = []
    for member in kind:
        address, *shape = (
            builder.load(builder.gep(table, [cgutils.intp_t(start + k)])) for k in range(1 + member.ndim)
        )
        strides = [cgutils.intp_t(member.dtype.bitwidth // 8)]
        for length in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], length))
        array = context.make_array(member)(context, builder)
        data = builder.inttoptr(builder.add(address, base), array.data.type)
        populate_array(array, data, shape, strides, strides[-1], meminfo=None)
        members.append(array._getvalue())
        start += 1 + member.ndim
    return context.make_tuple(builder, kind, members), start


def unpacker(kind: Any) -> Any:
    """A Numba function from a table to the record of Numba type `kind` that it describes."""

    def codegen(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _record(context, builder, kind, values[0], 0, cgutils.intp_t(0))[0]

    return intrinsic(lambda _, table: (kind(TABLE), codegen))


@intrinsic
def call(_: Any, address: Any, size: Any, point: Any, gradient: Any, value: Any, table: Any) -> Any:
    """The C function at `address`, of type `LOG_DENSITY`. Its pointers are given as integers."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t] * 5)
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.int64(*[types.int64] * 6), codegen


def bind(kernel: Any, parameters: Any, data: Any) -> tuple[int, np.ndarray]:
    """The address and table of `kernel(parameters, data)` as a `LOG_DENSITY` of its parameters laid end to end.

    The kernel returns a value and a record of gradients shaped like its parameters. Any further arguments get
    False or an empty array, and any further results are dropped. `data` must stay alive.
    """
    arguments = tuple(map(numba.typeof, (parameters, data, *(kernel.py_func.__defaults__ or ()))))
    kernel.compile(arguments)
    compiled, returns = kernel.overloads[arguments], kernel.overloads[arguments].signature.return_type
    if returns[0] != types.float64 or returns[1] != arguments[0]:
        raise TypeError(f"{kernel.__name__} must return a float and gradients like its parameters, not {returns}.")
    offsets = 8 * np.cumsum([0, *(array.size for array in parameters)])
    layout = [number for offset, array in zip(offsets, parameters) for number in (offset, *array.shape)]
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return _entry(arguments, returns).address, np.array([address, *layout, *described(data)], dtype=np.int64)


@cache
def _entry(arguments: tuple, returns: Any) -> Any:
    def codegen(context: Any, builder: Any, _: Any, values: Any) -> Any:
        (point, gradient, table), convention = values, context.call_conv
        parameters, end = _record(context, builder, arguments[0], table, 1, builder.ptrtoint(point, cgutils.intp_t))
        data = _record(context, builder, arguments[1], table, end, cgutils.intp_t(0))[0]
        function = builder.inttoptr(builder.load(table), convention.get_function_type(returns, arguments).as_pointer())
        function.args = [ir.Constant(kind, None) for kind in function.type.pointee.args]
        given = [parameters, data, *map(context.get_constant_null, arguments[2:])]
        status, result = convention.call_function(builder, function, returns, arguments, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        for kind, part in zip(returns[1], cgutils.unpack_tuple(builder, builder.extract_value(result, 1))):
            array = context.make_array(kind)(context, builder, part)
            cgutils.raw_memcpy(builder, gradient, array.data, array.nitems, 8)
            gradient = builder.gep(gradient, [array.nitems])
        context.nrt.decref(builder, returns, result)
        return builder.extract_value(result, 0)

    evaluate = intrinsic(lambda _, point, gradient, table: (types.float64(DOUBLES, DOUBLES, TABLE), codegen))

    def entry(size: int, point: Any, gradient: Any, value: Any, table: Any) -> int:
        value[0] = evaluate(point, gradient, table)
        return 0

    return callback(entry, LOG_DENSITY, *arguments, returns)
