"""The values that a traced kernel computes with, and Python's operators on them, as in numba."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from onnxjit.codegen.llvm.arithmetic import integer_remainder, truncated_quotient
from onnxjit.codegen.llvm.builtin import TYPERS, Vector, element, numeric, wrapped
from onnxjit.codegen.llvm.registers import Pointer, Reg, llvm_type
from onnxjit.ir.types import BOOL, FLOAT64, INT64, UINT64, DType

_RELATIONS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}
_RELATIONS |= {operator.eq: "==", operator.ne: "!="}
_BITWISE = operator.and_, operator.or_, operator.xor
_SHIFTS = operator.lshift, operator.rshift


@dataclass(frozen=True, eq=False)
class Traced:
    """A value in LLVM, and its type in numba. Tuples of these are Python's own."""

    kind: Any
    value: ir.Value

    @property
    def literal(self) -> int | None:
        """Its number, if it was written as an integer or a bool, or is a module's constant."""
        return self.kind.literal_value if isinstance(self.kind, types.Literal) else None


def constant(item: Any) -> Any:
    """Anything that is no number, such as a function, stays as it is."""
    return _number(item) if isinstance(item, int | float) else item


def _number(number: float) -> Traced:
    if isinstance(number, float):
        return Traced(types.float64, ir.DoubleType()(number))
    return _integer(number)


@functools.lru_cache(1 << 12, typed=True)
def _integer(number: int) -> Traced:
    kind = types.literal(number)
    return Traced(kind, llvm_type(element(kind))(int(number)))


def of(register: Reg) -> Traced:
    return Traced(numeric(register.dtype, register.lanes), register.value)


def held(builder: ir.IRBuilder, item: Any) -> Any:
    """What a builtin's emitter takes: a Reg, a Pointer, or a list for a tuple."""
    if isinstance(item, tuple):
        return [held(builder, part) for part in item]
    return wrapped(builder, item.kind, item.value)


def apply(builder: ir.IRBuilder, function: Any, operands: Sequence[Any]) -> Traced:
    """A call of a builtin, or an operator."""
    kinds = [getattr(item, "kind", None) for item in operands]
    arguments = [held(builder, item) for item in operands]
    if typed := function in TYPERS and TYPERS[function](*kinds):
        kind, emit = typed
        result = emit(*arguments) if arguments else emit(builder)
        return Traced(kind, result.value if isinstance(result, Reg | Pointer) else result)
    if any(isinstance(kind, Vector) for kind in kinds) or function.__module__ != "_operator":
        raise TypeError(f"a kernel cannot apply {function.__name__} to {kinds}")
    return of(_unary(function, *arguments) if len(kinds) == 1 else _binary(function, *arguments))


def _unary(function: Callable[..., Reg], x: Reg) -> Reg:
    return function(x if x.dtype.kind == "f" else x.cast(_widest(x.dtype)))


def _binary(function: Callable[..., Reg], a: Reg, b: Reg) -> Reg:
    """Integers are computed with in 64 bits, and are unsigned only if both operands are."""
    kinds = a.dtype.kind + b.dtype.kind
    if "f" in kinds:
        dtype = np.result_type(a.dtype, b.dtype)
    elif function is operator.truediv:
        dtype = FLOAT64
    elif function in _SHIFTS:
        dtype = _widest(a.dtype)
    elif kinds == "bb" and (function in _BITWISE or function in _RELATIONS):
        dtype = BOOL
    else:
        dtype = UINT64 if kinds == "uu" else INT64
    if function in _RELATIONS and dtype == INT64 and UINT64 in (a.dtype, b.dtype):
        raise TypeError("a kernel cannot compare a uint64 with a signed integer")
    a, b = a.cast(dtype), b.cast(dtype)
    if function in _RELATIONS:
        return a.compare(_RELATIONS[function], b)
    if function in (operator.floordiv, operator.mod):
        rest = integer_remainder(a, b)
        is_short = rest.compare("!=", 0) & ((rest ^ b) < 0)  # truncating rounded it up
        if function is operator.mod:
            return is_short.select(rest + b, rest)
        return truncated_quotient(a, b) - is_short
    return function(a, b)


def _widest(dtype: DType) -> DType:
    return UINT64 if dtype.kind == "u" else INT64
