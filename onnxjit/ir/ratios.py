"""Sizes on their way through floats, as in `floor(float(n) * 0.5)`.

Floats hold small fractions over a power of two exactly. Any other quotient is rounded, but never
as far as a whole number, so it may still be rounded up or down. Both need the top to be small.
"""

from __future__ import annotations

from dataclasses import dataclass

from onnxjit.ir import sizes
from onnxjit.ir.sizes import Size

MAX_WHOLE = 1 << 10  # a factor that keeps any size of an image exact, and needs no guard
MAX_PART = 1 << 14  # of a constant's fraction; with a larger one, few sizes would stay exact


class NotSymbolic(Exception):
    """A result cannot be written as sizes."""


@dataclass(frozen=True)
class Ratio:
    """`top / bottom`, where `bottom` is positive."""

    top: Size
    bottom: int


Number = Size | Ratio


def constant(x: float) -> Number:
    if not abs(x) <= MAX_PART:
        raise NotSymbolic
    top, bottom = x.as_integer_ratio()
    if max(abs(top), bottom) > MAX_PART:
        raise NotSymbolic
    return top if bottom == 1 and abs(top) <= MAX_WHOLE else Ratio(top, bottom)


def add(a: Number, b: Number) -> Number:
    (p, q), (r, s) = _exact(a), _exact(b)
    common = max(q, s)
    return _result(p * (common // q) + r * (common // s), common, a, b)


def multiply(a: Number, b: Number) -> Number:
    (p, q), (r, s) = _exact(a), _exact(b)
    return _result(p * r, q * s, a, b)


def subtract(a: Number, b: Number) -> Number:
    return add(a, multiply(b, -1))


def divide(a: Number, b: Number) -> Number:
    (p, q), (r, s) = _exact(a), _exact(b)
    if not isinstance(r, int) or r == 0:
        raise NotSymbolic
    return _result(p * s * (1 if r > 0 else -1), q * abs(r), a, b)


def floor(a: Number) -> Size:
    return a.top // a.bottom if isinstance(a, Ratio) else a


def ceil(a: Number) -> Size:
    return sizes.ceil_divide(a.top, a.bottom) if isinstance(a, Ratio) else a


def _exact(a: Number) -> tuple[Size, int]:
    if not isinstance(a, Ratio):
        return a, 1
    if a.bottom.bit_count() > 1:
        raise NotSymbolic
    return a.top, a.bottom


def _result(top: Size, bottom: int, *operands: Number) -> Number:
    is_plain = bottom == 1 and not any(isinstance(x, Ratio) for x in operands)
    return top if is_plain else Ratio(top, bottom)
