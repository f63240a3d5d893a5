"""Transcendental functions.

Those that networks use are minimax fits in float32, good to a few units in the last place. In
float64, exp and sigmoid sum a Taylor series. All others call the C library for each lane.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from onnxjit.codegen.cpu.simd.module import target_of
from onnxjit.codegen.llvm.arithmetic import integer_remainder, larger, smaller
from onnxjit.codegen.llvm.builtin import lanewise
from onnxjit.codegen.llvm.registers import I32, Reg, call, join, pack
from onnxjit.ir.types import FLOAT32, FLOAT64, INT32, INT64

_LN2_HIGH = 0.693359375  # few bits, so that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23 + 254  # adding it leaves the nearest integer and two biases in the low bits
_WIDE_LN2_HIGH, _WIDE_LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_WIDE_ROUNDER = 1.5 * 2**52
_PI_HIGH, _PI_LOW = 3.1415926553308964, -1.7411031391008332e-09
_MAX_FITTED_ANGLE = 2.0**22  # up to which the products with _PI_HIGH are exact

# Highest power first.
_WIDE_EXP = [1 / math.factorial(power) for power in range(13, 1, -1)]  # of (exp(r) - 1 - r) / r**2
_EXP = 0.0013814602, 0.008368716, 0.04166839, 0.16666521, 0.49999994, 1.0, 1.0
_LOG = (
    *(-0.07622136, 0.12904713, -0.13242975, 0.14181775, -0.16609077),
    *(0.20001976, -0.25001583, 0.33333325, -0.49999988),
)
_SINE = 2.6057803e-06, -0.00019809602, 0.0083330665, -0.1666666, 1.0  # of sin(r) / r
_TANH = (
    (1.31775835e-08, 2.0481235e-05, 0.003487814, 0.13374478, 1.0),
    (7.704072e-07, 0.0003272925, 0.0258474, 0.4670779, 1.0),
)
_ERF = (
    (2.0259133e-06, 0.00028468765, 0.003808149, 0.052875407, 0.19154999, 1.1283791),
    (3.783185e-05, 0.001170723, 0.015055064, 0.114559494, 0.5030894, 1.0),
)
_SCALED_ERFC = (
    (0.03279829, 0.2292272, 0.73162174, 1.2384272, 1.0),
    (0.058132753, 0.40632105, 1.3254014, 2.4022682, 2.366807, 1.0),
)


def _library(name: str, x: Reg, *others: Reg) -> Reg:
    if not x.lanes:
        function = name + "f" * (x.dtype == FLOAT32)
        return x.holding(call(x.builder, function, x.value.type, *(r.value for r in (x, *others))))
    return pack(*(_library(name, *(r.lane(n) for r in (x, *others))) for n in range(x.lanes)))


def _polynomial(x: Reg, coefficients: Sequence[float]) -> Reg:
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total.times_plus(x, coefficient)
    return total


def _exp(x: Reg) -> Reg:
    if x.dtype != FLOAT32:
        return _wide_exp(x)
    vanishes = x < -104  # kept out of the arithmetic, since underflow is slow on some processors
    return vanishes.select(0, _bounded_exp(vanishes.select(0, smaller(x, x.like(89)))))


def _wide_exp(x: Reg) -> Reg:
    """As `_bounded_exp`, in float64 and for any `x`."""
    vanishes = x < -746
    x = vanishes.select(0, smaller(x, x.like(710)))
    rounded = x.times_plus(math.log2(math.e), _WIDE_ROUNDER)
    n = rounded - _WIDE_ROUNDER
    r = n.times_plus(-_WIDE_LN2_LOW, n.times_plus(-_WIDE_LN2_HIGH, x))
    power = (r * r).times_plus(_polynomial(r, _WIDE_EXP), r) + 1
    exponent = rounded.view(INT64) - x.like(_WIDE_ROUNDER).view(INT64)
    for half in exponent >> 1, exponent - (exponent >> 1):
        power = power * ((half + 1023) << 52).view(x.dtype)
    return vanishes.select(0, power)


def _bounded_exp(x: Reg, halvings: int = 0) -> Reg:
    """`2**(n - halvings) * exp(r)`, where `x = n * ln 2 + r` and is of moderate size."""
    rounded = x.times_plus(math.log2(math.e), _ROUNDER)
    n = rounded - _ROUNDER
    r = n.times_plus(-_LN2_LOW, n.times_plus(-_LN2_HIGH, x))
    power = _polynomial(r, [coefficient / 2**halvings for coefficient in _EXP])
    if target_of(x.builder).has_avx512 and x.lanes and x.lanes % 16 == 0:
        return join([*map(_scale, power.pieces(16), n.pieces(16))])
    exponents = rounded.view(INT32)
    half = exponents >> 1 << 23  # 2**n itself may not be a float32
    return power * half.view(FLOAT32) * ((exponents << 23) - half).view(FLOAT32)


def _scale(x: Reg, n: Reg) -> Reg:
    """`x * 2**n`, in every lane and in the current rounding mode."""
    operands = x.value, n.value, x.value, ir.IntType(16)(-1), I32(4)
    return x.holding(call(x.builder, "llvm.x86.avx512.mask.scalef.ps.512", x.value.type, *operands))


def _log(x: Reg) -> Reg:
    """`n * ln 2 + log(1 + r)`, where `x = 2**n * (1 + r)` and `r` is small."""
    if x.dtype != FLOAT32:
        return _library("log", x)
    subnormal = x < 2.0**-126
    bits = subnormal.select(x * 2.0**23, x).view(INT32)
    exponent = (bits - x.like(math.sqrt(0.5)).view(INT32)) >> 23
    r = (bits - (exponent << 23)).view(FLOAT32) - 1
    n = subnormal.select(exponent - 23, exponent).cast(FLOAT32)
    small = (r * r).times_plus(_polynomial(r, _LOG), n.times_plus(_LN2_LOW, r))
    special = x.compare("==", 0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(n.times_plus(_LN2_HIGH, small), special)


def _wave(name: str, quarters: int) -> Callable[[Reg], Reg]:
    """`sin(x + quarters * pi / 2)`, as `sin(r)` or its negative, where `abs(r) <= pi / 2`."""

    def fitted(x: Reg) -> Reg:
        wide = x.cast(FLOAT64)  # in which a multiple of pi comes off with digits to spare
        rounded = wide.times_plus(1 / math.pi, quarters / 2) + _WIDE_ROUNDER
        n = rounded - _WIDE_ROUNDER - quarters / 2
        r = n.times_plus(-_PI_LOW, n.times_plus(-_PI_HIGH, wide)).cast(FLOAT32)
        sine = (r * _polynomial(r * r, _SINE)).view(INT32)
        return (sine ^ rounded.view(INT64).cast(INT32) << 31).view(FLOAT32)

    def function(x: Reg) -> Reg:
        if x.dtype != FLOAT32:
            return _library(name, x)
        is_far, result = abs(x) > _MAX_FITTED_ANGLE, fitted(x)
        builder, start = x.builder, x.builder.block
        with builder.if_then((is_far.any() if x.lanes else is_far).value, likely=False):
            mended, end = is_far.select(_library(name, x), result), builder.block
        merged = builder.phi(x.value.type)
        merged.add_incoming(result.value, start)
        merged.add_incoming(mended.value, end)
        return x.holding(merged)

    return function


def _saturating(name: str, fit: Sequence[Sequence[float]], limit: float) -> Callable[[Reg], Reg]:
    """An odd function that is a ratio of polynomials up to `limit`, and rounds to 1 beyond."""

    def function(x: Reg) -> Reg:
        if x.dtype != FLOAT32:
            return _library(name, x)
        size = abs(x)
        ratio = size * _polynomial(x * x, fit[0]) / _polynomial(x * x, fit[1])
        return (size > limit).select(1, smaller(ratio, x.like(1))).intrinsic("copysign", x)

    return function


@lanewise
def sigmoid(x: Reg) -> Reg:
    if x.dtype != FLOAT32:
        small = _wide_exp(-abs(x))
        return (x < 0).select(small, 1) / (small + 1)
    # Both sides are scaled down, so that the tiniest results survive the size of exp(-x).
    one = x.like(2.0**-32)
    return one / (one + _bounded_exp(smaller(larger(-x, x.like(-20)), x.like(112)), 32))


@lanewise
def erfc(x: Reg) -> Reg:
    if x.dtype != FLOAT32:
        return _library("erfc", x)
    size = smaller(abs(x), x.like(11))
    scaled = _polynomial(size, _SCALED_ERFC[0]) / _polynomial(size, _SCALED_ERFC[1])
    tail = scaled * _exp(-size * size)
    return (x < 0).select(-tail + 2, tail)


@lanewise
def remainder(a: Reg, b: Reg) -> Reg:
    return _library("fmod", a, b) if a.dtype.kind == "f" else integer_remainder(a, b)


def _from_library(name: str) -> Any:
    return lanewise(functools.partial(_library, name))


exp, log = lanewise(_exp), lanewise(_log)
tanh, erf = lanewise(_saturating("tanh", _TANH, 9.02)), lanewise(_saturating("erf", _ERF, 3.92))
power, expm1, log1p = map(_from_library, ["pow", "expm1", "log1p"])
sin, cos = lanewise(_wave("sin", 0)), lanewise(_wave("cos", 1))
tan, sinh, cosh = map(_from_library, ["tan", "sinh", "cosh"])
asin, acos, atan = map(_from_library, ["asin", "acos", "atan"])
asinh, acosh, atanh = map(_from_library, ["asinh", "acosh", "atanh"])
