"""Converts to and from the narrow types, in integer arithmetic on their bits."""

from __future__ import annotations

import functools
from typing import Any

import ml_dtypes
import numpy as np

from onnxjit.ir.builder import read
from onnxjit.ir.expr import Expr, apply, const, where
from onnxjit.ir.graph import Constant
from onnxjit.ir.types import FLOAT32, FLOAT64, INT64, DType, stored, wide

_UINT32 = np.dtype(np.uint32)
POWERS_OF_TWO = np.dtype(ml_dtypes.float8_e8m0fnu)


def decode(x: Expr) -> Expr:
    """The same value in the wide type."""
    bits = x.view(stored(x.dtype))
    if x.dtype.itemsize == 1:
        return read(_all_values(x.dtype), [bits.cast(INT64)])
    bits = bits.cast(_UINT32)
    if x.dtype == ml_dtypes.bfloat16:
        return (bits << 16).view(FLOAT32)
    size = bits & 0x7FFF
    normal = (size << 13) + where(size >= 0x7C00, const(224 << 23, _UINT32), 112 << 23)
    subnormal = (size.cast(FLOAT32) * 2.0**-24).view(_UINT32)
    return (where(size < 0x400, subnormal, normal) | (bits & 0x8000) << 16).view(FLOAT32)


def encode(x: Expr, dtype: DType, saturate: bool = False, rounding: str = "up") -> Expr:
    """Floats round to even, but to powers of two by `rounding`.

    An integer that does not fit an integer type wraps, and such a float gives 0, as in ml_dtypes.
    """
    if wide(dtype).kind != "f":
        limits = ml_dtypes.iinfo(dtype)
        if x.dtype.kind == "f":
            x = where((x > limits.min - 1) & (x < limits.max + 1), x, 0)
        bits = x.cast(stored(dtype)) & (1 << limits.bits) - 1
    else:
        x = x if x.dtype == FLOAT32 else x.cast(FLOAT64)
        if dtype == POWERS_OF_TWO:
            bits = _exponent(x.cast(FLOAT32), saturate, rounding)
        else:
            bits = _rounded(x, dtype, saturate)
    return bits.cast(stored(dtype)).view(dtype)


def _rounded(x: Expr, dtype: DType, saturate: bool) -> Expr:
    source, target = np.finfo(x.dtype), ml_dtypes.finfo(dtype)
    unsigned, dropped = np.dtype(f"u{x.dtype.itemsize}"), source.nmant - target.nmant
    largest, beyond, nan = (_bits_of(value, dtype) for value in (target.max, np.inf, np.nan))
    size, least_normal = apply("abs", x), float(target.smallest_normal)

    # A carry out of the fraction raises the exponent, which is just what rounding up should do.
    bits = size.view(unsigned)
    normal = bits + (bits >> dropped & 1) + ((1 << dropped - 1) - 1) >> dropped
    normal -= target.minexp - source.minexp << target.nmant
    subnormal = apply("rint", size * (1 / least_normal) * (1 << target.nmant)).cast(unsigned)
    code = where(size < least_normal, subnormal, normal)
    code = where(code > largest, largest if saturate else beyond, code)

    sign = x.view(unsigned) >> source.bits - 1 << target.bits - 1
    if not _bits_of(-0.0, dtype):  # that pattern is NaN
        sign = where(code.equals(0), 0, sign)
    return where(x.differs(x), nan, code | sign)


def _exponent(x: Expr, saturate: bool, rounding: str) -> Expr:
    bits = apply("abs", x).view(_UINT32)
    code = bits + {"up": (1 << 23) - 1, "nearest": 1 << 22}.get(rounding, 0) >> 23
    if saturate:
        return where(x.differs(x), 255, apply("min", code, 254))
    return where(x.equals(0), 255, apply("min", code, 255))


def _bits_of(value: Any, dtype: DType) -> int:
    with np.errstate(all="ignore"):
        return int(np.array(value, FLOAT32).astype(dtype).view(stored(dtype)))


@functools.cache
def _all_values(dtype: DType) -> Constant:
    return Constant.of(np.arange(256, dtype=np.uint8).view(dtype).astype(wide(dtype)))
