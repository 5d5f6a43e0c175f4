"""Reverse-mode derivatives of small maps that are written for NumPy arrays.

A map is run once on arrays of `Traced` numbers, which record its arithmetic as a table. One compiled function then
plays any such table forwards and backwards, so that a new prior or a new structure has nothing to compile.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from latentzoo.compiler.jit import inlined

# Each step is (operation, a, b, c, result), as places among the values. The first operation is a * b + c.
MULTIPLY_ADD, DIVIDE, EXP, LOG, POWER, TANH = range(6)


class Tape:
    def __init__(self, inputs: int) -> None:
        self._values, self._steps = [0.0] * inputs, dict[tuple[int, int, int, int], "Traced"]()
        self._constants: dict[float, Traced] = {}
        self.inputs = np.array([Traced(self, place) for place in range(inputs)], dtype=object)
        self.zero, self.one = self.traced(0.0), self.traced(1.0)

    def traced(self, number: Any) -> Traced:
        if type(number) is Traced:
            return number
        if (number := float(number)) not in self._constants:
            self._constants[number] = Traced(self, len(self._values), constant=number)
            self._values.append(number)
        return self._constants[number]

    def step(self, operation: int, a: Traced, b: Traced, c: Traced) -> Traced:
        key = operation, a.place, b.place, c.place
        if key not in self._steps:
            is_product = operation == MULTIPLY_ADD and c is self.zero
            self._steps[key] = Traced(self, len(self._values), factors=(a, b) if is_product else None)
            self._values.append(0.0)
        return self._steps[key]

    def finish(self, outputs: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The steps that the outputs need, the values with the constants filled in, and the outputs' places."""
        places = [self.traced(output).place for output in outputs]
        needed, steps = set(places), []
        for step, result in reversed(self._steps.items()):
            if result.place in needed:
                needed.update(step[1:])
                steps.append((*step, result.place))
        return np.array(steps[::-1], np.uint32).reshape(-1, 5), np.array(self._values), np.array(places, np.uint32)


class Traced:
    """A number on a tape. NumPy's functions of an array of them call the methods of the same names."""

    __slots__ = ("constant", "factors", "place", "tape")

    def __init__(self, tape: Tape, place: int, constant: float | None = None, factors: Any = None) -> None:
        self.tape, self.place, self.constant, self.factors = tape, place, constant, factors

    def __add__(self, other: Any) -> Traced:
        if isinstance(other, np.ndarray):
            return NotImplemented
        tape, a, b = self.tape, self, self.tape.traced(other)
        if a.constant is not None and b.constant is not None:
            return tape.traced(a.constant + b.constant)
        if tape.zero in (a, b):
            return a if b is tape.zero else b
        a, b = (b, a) if b.factors else (a, b)
        left, right = a.factors or (a, tape.one)
        return tape.step(MULTIPLY_ADD, left, right, b)

    def __mul__(self, other: Any) -> Traced:
        if isinstance(other, np.ndarray):
            return NotImplemented
        tape, a, b = self.tape, self, self.tape.traced(other)
        if a.constant is not None and b.constant is not None:
            return tape.traced(a.constant * b.constant)
        if tape.zero in (a, b):
            return tape.zero
        if tape.one in (a, b):
            return a if b is tape.one else b
        return tape.step(MULTIPLY_ADD, *((a, b) if a.place < b.place else (b, a)), tape.zero)

    def __truediv__(self, other: Any) -> Traced:
        if isinstance(other, np.ndarray):
            return NotImplemented
        if (other := self.tape.traced(other)).constant is not None:
            return self * (1 / other.constant)
        return self if self is self.tape.zero else self.tape.step(DIVIDE, self, other, self.tape.zero)

    def __pow__(self, exponent: float) -> Traced:
        return self * self if exponent == 2 else self._function(POWER, lambda x: x**exponent, exponent)

    def __neg__(self) -> Traced:
        return self * -1.0

    def __sub__(self, other: Any) -> Traced:
        return self + -other

    def __rsub__(self, other: Any) -> Traced:
        return -self + other

    def __rtruediv__(self, other: Any) -> Traced:
        return self.tape.traced(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def exp(self) -> Traced:
        return self._function(EXP, math.exp)

    def log(self) -> Traced:
        return self._function(LOG, math.log)

    def sqrt(self) -> Traced:
        return self**0.5

    def tanh(self) -> Traced:
        return self._function(TANH, math.tanh)

    def _function(self, operation: int, of_constant: Any, argument: float = 0.0) -> Traced:
        if self.constant is not None:
            return self.tape.traced(of_constant(self.constant))
        return self.tape.step(operation, self, self.tape.traced(argument), self.tape.zero)


@inlined
def play(steps: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(steps)):
        operation, a, b = steps[k, 0], values[steps[k, 1]], values[steps[k, 2]]
        if operation == MULTIPLY_ADD:
            result = a * b + values[steps[k, 3]]
        elif operation == DIVIDE:
            result = a / b
        elif operation == EXP:
            result = math.exp(a)
        elif operation == LOG:
            result = math.log(a)
        elif operation == POWER:
            result = math.sqrt(a) if b == 0.5 else a**b
        else:
            result = math.tanh(a)
        values[steps[k, 4]] = result


@inlined
def play_back(steps: np.ndarray, values: np.ndarray, gradient: np.ndarray) -> None:
    """From the gradient in the outputs, add up that in every value."""
    for k in range(len(steps) - 1, -1, -1):
        operation, first, second = steps[k, 0], steps[k, 1], steps[k, 2]
        a, b, result, slope = values[first], values[second], values[steps[k, 4]], gradient[steps[k, 4]]
        if operation == MULTIPLY_ADD:
            gradient[first] += slope * b
            gradient[second] += slope * a
            gradient[steps[k, 3]] += slope
        elif operation == DIVIDE:
            gradient[first] += slope / b
            gradient[second] -= slope * result / b
        elif operation == EXP:
            gradient[first] += slope * result
        elif operation == LOG:
            gradient[first] += slope / a
        elif operation == POWER:
            gradient[first] += slope * b * result / a
        else:
            gradient[first] += slope * (1 - result * result)
