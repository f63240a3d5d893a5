"""Casts between numbers, strings and bit patterns."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np

from onnxjit.errors import InputError
from onnxjit.frontend import formats
from onnxjit.frontend.protos import element_type
from onnxjit.frontend.registry import operator
from onnxjit.frontend.shape_env import Mismatch
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir.expr import Expr, apply, where
from onnxjit.ir.types import BOOL, STRING, Array, DType, TensorType, is_narrow, wide

# A whole float below this may be an id, so it keeps all its digits: 33554448, not 33554450.
_MAX_IDENTIFIER = 2.0**32


@operator("Cast", since=6, raw=True)
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return convert(x, element_type(to), bool(saturate), round_mode)


@operator("CastLike", raw=True)
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return convert(x, like.dtype, bool(saturate), round_mode)


@operator("BitCast", since=26, raw=True)
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = element_type(to)
    if STRING in (x.dtype, dtype) or _bits(x.dtype) != _bits(dtype):
        raise Mismatch(f"cannot view {x.value.type} as {dtype}")
    byte = np.dtype(np.uint8)  # kernels hold a bool as one bit
    x = x.cast(byte) if x.dtype == BOOL else x
    return x.map(lambda v: v.view(byte).cast(BOOL) if dtype == BOOL else v.view(dtype))


def convert(x: Tensor, dtype: DType, saturate: bool = True, rounding: str = "up") -> Tensor:
    if x.dtype == dtype:
        return x
    if dtype == STRING:
        return x.tracer.host("format", _formatted, [x.widened()], TensorType(STRING, x.shape))[0]
    x = _parsed(x, wide(dtype)) if x.dtype == STRING else x.widened()
    if not is_narrow(dtype):
        return x.cast(dtype)
    return x.map(lambda v: formats.encode(v, dtype, saturate and dtype.itemsize == 1, rounding))


def saturated(x: Tensor, dtype: DType) -> Tensor:
    """Interpolated floats as pixels of `dtype`: an integer is the nearest that the type holds."""
    if x.dtype == dtype or dtype.kind not in "iu":
        return x.cast(dtype)
    limits = np.iinfo(dtype)

    def nearest(v: Expr) -> Expr:
        whole = apply("max", apply("rint", v), limits.min)
        return where(whole >= limits.max, limits.max, whole.cast(dtype))

    return x.map(nearest)


def _bits(dtype: DType) -> int:
    if not is_narrow(dtype):
        return 8 * dtype.itemsize
    return (ml_dtypes.finfo if wide(dtype).kind == "f" else ml_dtypes.iinfo)(dtype).bits


def _formatted(numbers: Array) -> Array:
    """A float is in plain notation, with the fewest digits that tell it from its neighbours."""

    def text(number: Any) -> str:
        if numbers.dtype.kind != "f":
            return str(int(number))
        if not math.isfinite(number):
            return "NaN" if number != number else str(number).upper()
        if number.is_integer() and abs(number) < _MAX_IDENTIFIER:
            return f"{float(number):.0f}"
        return np.format_float_positional(number, trim="-")

    return np.array(list(map(text, numbers.flat)), STRING).reshape(numbers.shape)


def _parsed(x: Tensor, dtype: DType) -> Tensor:
    label = x.tracer.origins[0]

    def number(text: str) -> Array:
        try:
            whole = dtype.kind != "f" and text.strip().lstrip("+-").isdigit()
            return np.array(int(text) if whole else float(text), dtype)
        except (ValueError, OverflowError):
            raise InputError(f"{label}: {text!r} is not a number that {dtype} holds.") from None

    def parse(strings: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.array(list(map(number, strings.flat)), dtype).reshape(strings.shape)

    return x.tracer.host("parse", parse, [x], TensorType(dtype, x.shape))[0]
