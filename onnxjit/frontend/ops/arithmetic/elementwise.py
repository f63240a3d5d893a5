"""Arithmetic and logic."""

from __future__ import annotations

import functools
import math

from onnxjit.frontend.ops.tensors.shapes import concat
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, combine, elementwise
from onnxjit.ir.expr import Expr, apply, const, where
from onnxjit.ir.types import BOOL, FLOAT64

_UNARY = {
    **{name: name.lower() for name in ("Abs", "Neg", "Not", "Sqrt", "Exp", "Log", "Erf")},
    **{name: name.lower() for name in ("Floor", "Ceil", "Sin", "Cos", "Tan", "Sinh", "Cosh")},
    **{name: name.lower() for name in ("Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh")},
    **{name: name.lower() for name in ("Tanh", "Expm1", "Log1p")},
    "Sigmoid": "sigmoid",
    "Round": "rint",
    "BitwiseNot": "not",
}
_BINARY = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "And", "Or", "Xor")},
    **{f"Bitwise{name}": name.lower() for name in ("And", "Or", "Xor")},
    "Equal": "eq",
    "Less": "lt",
    "LessOrEqual": "le",
}


def _define_unary(name: str, op: str) -> None:
    operator(name)(lambda x: x.apply(op))


def _define_binary(name: str, op: str) -> None:
    operator(name, since=7)(lambda a, b: combine(op, a, b))

    @operator(name)  # onnx's version converter refuses an axis that is not the last
    def aligned(a: Tensor, b: Tensor, *, axis: int | None = None) -> Tensor:
        trailing = 0 if axis is None else a.rank - a.axis(axis) - b.rank
        return combine(op, a, b.reshape(*b.shape, *[1] * trailing))


def _define_variadic(name: str, op: str) -> None:
    operator(name)(lambda *xs: functools.reduce(functools.partial(combine, op), xs))


for _row in _UNARY.items():
    _define_unary(*_row)
for _row in _BINARY.items():
    _define_binary(*_row)
for _row in ("Sum", "add"), ("Max", "max"), ("Min", "min"):
    _define_variadic(*_row)


@operator("Identity", raw=True)
def identity(x: Tensor) -> Tensor:
    return x


@operator("Greater", since=7)
def greater(a: Tensor, b: Tensor) -> Tensor:
    return combine("lt", b, a)


@operator("GreaterOrEqual")
def greater_or_equal(a: Tensor, b: Tensor) -> Tensor:
    return combine("le", b, a)


@operator("Div", since=7)
def divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b


@operator("Mean")
def mean(first: Tensor, *others: Tensor) -> Tensor:
    if first.dtype.kind == "f":
        return sum(others, first) / (1 + len(others))
    shape = first.tracer.broadcast(first.shape, *(x.shape for x in others))
    return concat(*(x.expand(shape).reshape(1, *shape) for x in (first, *others)), axis=0).mean([0])


@operator("Reciprocal")
def reciprocal(x: Tensor) -> Tensor:
    return x.map(lambda v: 1 / v)


@operator("Mod")
def modulo(a: Tensor, b: Tensor, *, fmod: int) -> Tensor:
    def with_divisors_sign(x: Expr, y: Expr) -> Expr:
        rest = apply("remainder", x, y)
        moved = where(rest.differs(0) & (rest < 0).differs(y < 0), rest + y, rest)
        return where(rest.equals(0), where(y < 0, const(-0.0, x.dtype), 0), moved)

    return combine("remainder", a, b) if fmod else elementwise(with_divisors_sign, a, b)


@operator("Pow", since=7)
def power(base: Tensor, exponent: Tensor) -> Tensor:
    known = exponent.known
    if known is not None and known.size == 1 and known.item() in (1, 2, 3, 4):
        return elementwise(lambda x, _: _multiplied_out(x, int(known.item())), base, exponent)
    if base.dtype.kind != "f" and exponent.dtype.kind != "f":
        return combine("ipow", base, exponent.cast(base.dtype))
    dtype = base.dtype if base.dtype == exponent.dtype else FLOAT64
    return combine("pow", base.cast(dtype), exponent.cast(dtype)).cast(base.dtype)


def _multiplied_out(x: Expr, count: int) -> Expr:
    return x if count == 1 else _multiplied_out(x, count // 2) * _multiplied_out(x, -(-count // 2))


@operator("BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    return combine("shl" if direction == "LEFT" else "shr", x, count)


@operator("Sign")
def sign(x: Tensor) -> Tensor:
    if x.dtype.kind == "u":
        return combine("min", x, 1)
    return x.map(lambda v: where(v > 0, 1, where(v < 0, -1, v)))


@operator("IsNaN")
def is_nan(x: Tensor) -> Tensor:
    return x.map(lambda v: v.differs(v))


@operator("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    return x.map(
        lambda v: (
            (v.equals(-math.inf) & const(detect_negative, BOOL))
            | (v.equals(math.inf) & const(detect_positive, BOOL))
        )
    )


@operator("Where")
def select(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return elementwise(where, condition, a, b)


@operator("Clip")
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    x = x if min is None else combine("max", x, min)
    return x if max is None else combine("min", x, max)
