"""Eight doubles as one Numba value.

LLVM's loop vectoriser gives up on short loops and on calls to `exp`, which is all that a quadrature
consists of. Lanes make the vectors explicit; LLVM still maps them to whatever the processor has.

`load` and `store` address a C-contiguous float64 array by flat position and check no bounds, so pad
arrays to `padded(n)`. `+ - * /` and `abs` work on lanes, and a number stands for eight copies of it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model

WIDTH = 8
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_FLAGS = ("contract",)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = Lanes()


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _DOUBLES)


@register_jitable
def padded(n: int) -> int:
    """The smallest multiple of the width that holds `n` values."""
    return (n + WIDTH - 1) // WIDTH * WIDTH


@register_jitable
def empty(n: int) -> np.ndarray:
    """A flat array that starts on a cache line, so that no load straddles two."""
    spare = np.empty(n + WIDTH)
    start = (WIDTH - np.int64(spare.ctypes.data) // 8 % WIDTH) % WIDTH
    return spare[start : start + n]


@register_jitable
def zeros(n: int) -> np.ndarray:
    array = empty(n)
    for i in range(n):
        array[i] = 0.0
    return array


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_DOUBLES(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lowering(emit: Callable) -> Callable:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(context, builder, *pair) for pair in zip(values, signature.args)))

    return codegen


def _instruction(emit: Callable, returns: Any = _LANES) -> Any:
    """A Numba function of one to three lanes or numbers, from `emit(builder, *vectors)`."""
    codegen = _lowering(emit)
    typers = (
        lambda _, a: (returns(a), codegen),
        lambda _, a, b: (returns(a, b), codegen),
        lambda _, a, b, c: (returns(a, b, c), codegen),
    )
    return intrinsic(typers[emit.__code__.co_argcount - 2])


def _llvm(builder: Any, name: str, *values: Any, returns: Any = _DOUBLES) -> Any:
    kind = ir.FunctionType(returns, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, values, fastmath=("reassoc",))


def _bits(number: int) -> Any:
    return _BITS([number] * WIDTH)


def _power_of_two(builder: Any, whole: Any) -> Any:
    # Adding 2^52 leaves a whole number in the low bits, from where it shifts into the exponent.
    shifted = builder.fadd(whole, _DOUBLES([2.0**52 + 1023] * WIDTH))
    return builder.bitcast(builder.shl(builder.bitcast(shifted, _BITS), _bits(52)), _DOUBLES)


def _exponent(builder: Any, x: Any) -> Any:
    biased = builder.or_(builder.lshr(builder.bitcast(x, _BITS), _bits(52)), _bits(0x433 << 52))
    return builder.fsub(builder.bitcast(biased, _DOUBLES), _DOUBLES([2.0**52 + 1023] * WIDTH))


full = _instruction(lambda builder, x: x)
sqrt = _instruction(lambda builder, x: _llvm(builder, "sqrt", x))
nearest = _instruction(lambda builder, x: _llvm(builder, "rint", x))
power_of_two = _instruction(_power_of_two)
exponent = _instruction(_exponent)
# Both keep a NaN in their first argument.
maximum = _instruction(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), y, x))
minimum = _instruction(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), y, x))
where_positive = _instruction(
    lambda builder, x, yes, no: builder.select(builder.fcmp_ordered(">", x, _DOUBLES(None)), yes, no)
)
total = _instruction(
    lambda builder, x: _llvm(builder, "vector.reduce.fadd", ir.DoubleType()(-0.0), x, returns=ir.DoubleType()),
    types.float64,
)
greatest = _instruction(
    lambda builder, x: _llvm(builder, "vector.reduce.fmax", x, returns=ir.DoubleType()), types.float64
)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    position = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(start, [position]), _DOUBLES.as_pointer())


def _is_doubles(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return (_LANES(array, position), codegen) if _is_doubles(array) else None


def _writer(add: bool) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        value = _spread(context, builder, values[2], signature.args[2])
        if add:
            value = builder.fadd(builder.load(address, align=8), value, flags=_FLAGS)
        builder.store(value, address, align=8)
        return context.get_dummy_value()

    return intrinsic(
        lambda _, array, position, x: (types.none(array, position, x), codegen) if _is_doubles(array) else None
    )


store = _writer(add=False)
accumulate = _writer(add=True)


def _define(emit: Callable, *symbols: Callable) -> None:
    """Give operators a meaning on lanes. Lowering them directly compiles far faster than overloads."""
    arity = emit.__code__.co_argcount - 1

    class Template(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            usable = _LANES in kinds and all(isinstance(kind, Lanes | types.Number) for kind in kinds)
            return _LANES(*kinds) if usable else None

    operands = [(Lanes,)] if arity == 1 else [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]
    for symbol in symbols:
        infer_global(symbol)(Template)
        for kinds in operands:
            lower_builtin(symbol, *kinds)(_lowering(emit))


_define(lambda builder, x, y: builder.fadd(x, y, flags=_FLAGS), operator.add, operator.iadd)
_define(lambda builder, x, y: builder.fsub(x, y, flags=_FLAGS), operator.sub, operator.isub)
_define(lambda builder, x, y: builder.fmul(x, y, flags=_FLAGS), operator.mul, operator.imul)
_define(lambda builder, x, y: builder.fdiv(x, y), operator.truediv, operator.itruediv)
_define(lambda builder, x: builder.fneg(x), operator.neg)
_define(lambda builder, x: _llvm(builder, "fabs", x), abs)


@register_jitable(_nrt=False, forceinline=True)
def dot(left: np.ndarray, start: int, right: np.ndarray, offset: int, length: int) -> float:
    """Of two stretches of whole lanes."""
    products = full(0.0)
    for i in range(0, length, WIDTH):
        products += load(left, start + i) * load(right, offset + i)
    return total(products)


def padded_rows(array: np.ndarray, fill: float = 0.0) -> np.ndarray:
    """With the first axis moved last, and padded to whole lanes."""
    wide = np.full((*array.shape[1:], padded(len(array))), fill)
    wide[..., : len(array)] = np.moveaxis(array, 0, -1)
    return wide
