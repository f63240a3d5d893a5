"""Casts between numbers, strings and bit patterns."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from onnxjit.frontend import formats
from onnxjit.frontend.protos import element_type
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir.expr import Expr, apply, where
from onnxjit.ir.host import strings
from onnxjit.ir.types import BOOL, STRING, DType, Mismatch, TensorType, is_narrow, wide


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
        return x.tracer.host(strings.format_numbers, [x.widened()], TensorType(STRING, x.shape))
    if x.dtype == STRING:
        kind = TensorType(wide(dtype), x.shape)
        x = x.tracer.host(strings.parse_numbers, [x], kind, dtype=kind.dtype)
    x = x.widened()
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
