"""Quantised operators. Integer products are taken in floats that hold every partial sum exactly."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np

from onnxjit.frontend.ops.arithmetic.casts import convert
from onnxjit.frontend.ops.arithmetic.linear import matmul
from onnxjit.frontend.ops.layers.convolutions import conv
from onnxjit.frontend.protos import MICROSOFT, element_type
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, combine
from onnxjit.ir import sizes
from onnxjit.ir.expr import where
from onnxjit.ir.types import FLOAT32, FLOAT64, INT32, INT64, DType, wide

UINT8 = np.dtype(np.uint8)


def along(parameter: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """A scale or zero point for the whole, for each slice or for each block, ready to broadcast."""
    if parameter.size == 1:
        return parameter.reshape()
    axis = x.axis(axis)
    if block <= 0:
        parameter.require_shape(x.shape[axis : axis + 1], "scale or zero point")
        return parameter.reshape(parameter.size, *[1] * (x.rank - axis - 1))
    blocks = sizes.ceil_divide(x.shape[axis], block)
    parameter.require_shape((*x.shape[:axis], blocks, *x.shape[axis + 1 :]), "scale or zero point")
    return x.tracer.build(
        x.shape, lambda *at: parameter[*at[:axis], at[axis] // block, *at[axis + 1 :]]
    )


def rounded(steps: Tensor, zero: Tensor, saturate: bool = True) -> Tensor:
    """A number of steps from the zero point, in the zero point's type."""
    if wide(zero.dtype).kind == "f":
        return convert(steps + zero.cast(steps.dtype), zero.dtype, saturate)
    limits = ml_dtypes.iinfo(zero.dtype)
    level = steps.apply("rint") + zero.cast(steps.dtype)
    return level.map(lambda v: v.clip(limits.min, limits.max)).cast(zero.dtype)


@operator("QuantizeLinear", domain=MICROSOFT, raw=True)
@operator("QuantizeLinear", since=10, raw=True)
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    zero = zero or x.tracer.constant(0, element_type(output_dtype) if output_dtype else UINT8)
    steps = x.cast(FLOAT32) / along(scale.cast(FLOAT32), x, axis, block_size)
    if (dtype := element_type(precision) if precision else scale.dtype).itemsize == 2:
        steps = steps.cast(dtype).widened()
    return rounded(steps, along(zero, x, axis, block_size), bool(saturate))


@operator("DequantizeLinear", domain=MICROSOFT, raw=True)
@operator("DequantizeLinear", since=10, raw=True)
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    steps = centred(x, zero and along(zero, x, axis, block_size), FLOAT32)
    y = steps * along(scale.cast(FLOAT32), x, axis, block_size)
    return y.narrowed(element_type(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear", since=11)
def dynamic_quantize(x: Tensor) -> list[Tensor]:
    low = combine("min", x.reduce("min", range(x.rank), keepdims=False), 0)
    spread = combine("max", x.max(range(x.rank)), 0) - low
    scale = spread.map(lambda width: where(width.equals(0), 1, width / 255))
    zero = rounded((low / scale).apply("neg"), x.tracer.constant(0, UINT8))
    return [rounded(x / scale, zero), scale, zero]


def centred(x: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    return x.cast(dtype) if zero is None else x.cast(dtype) - zero.cast(dtype)


def _exact_type(x: Tensor, w: Tensor, zero: Tensor | None, summed: tuple[int, ...]) -> DType:
    """float32, if no sum over these axes of `w` can pass 2^24."""
    reach = [256**v.dtype.itemsize - 1 for v in (x, w)]
    if w.known is not None and (zero is None or zero.known is not None):
        offset = np.float32(0) if zero is None else np.asarray(zero.known, FLOAT32)
        most = np.abs(w.known.astype(FLOAT32) - offset).sum(summed, FLOAT64).max(initial=0)
    else:
        terms = sizes.product(w.shape[axis] for axis in summed)
        most = reach[1] * terms if isinstance(terms, int) else math.inf
    return FLOAT32 if reach[0] * most <= 1 << 24 else FLOAT64


def per_row(parameter: Tensor) -> Tensor:
    if parameter.size == 1:
        return parameter.reshape()
    return parameter.reshape(parameter.size, 1) if parameter.rank == 1 else parameter


def per_column(parameter: Tensor) -> Tensor:
    return parameter.reshape() if parameter.size == 1 else parameter


def exact_product(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    a_zero, b_zero = a_zero and per_row(a_zero), b_zero and per_column(b_zero)
    dtype = _exact_type(a, b, b_zero, (b.axis(-min(b.rank, 2)),))
    return matmul(centred(a, a_zero, dtype), centred(b, b_zero, dtype))


@operator("MatMulInteger", since=10)
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return _as_int32(exact_product(a, b, a_zero, b_zero))


def _as_int32(sums: Tensor) -> Tensor:
    return (sums.cast(INT64) if sums.dtype == FLOAT64 else sums).cast(INT32)  # which wraps


@operator("ConvInteger", since=10)
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    group: int = 1,
    **attributes: Any,
) -> Tensor:
    x_zero, w_zero = x_zero and x_zero.scalar("x_zero_point"), w_zero and along(w_zero, w, 0)
    dtype = _exact_type(x, w, w_zero, tuple(range(1, w.rank)))
    operands = centred(x, x_zero, dtype), centred(w, w_zero, dtype)
    return _as_int32(conv(*operands, group=group, exact=True, **attributes))


@operator("QLinearMatMul", since=10, raw=True)
def linear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    factor = per_row(a_scale.cast(FLOAT32)) * per_column(b_scale.cast(FLOAT32))
    factor /= per_row(scale.cast(FLOAT32))
    return rounded(exact_product(a, b, a_zero, b_zero).cast(FLOAT32) * factor, per_row(zero))


@operator("QLinearConv", since=10)
def linear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    sums = conv_integer(x, w, x_zero, w_zero, **attributes)
    sums = sums if bias is None else sums + along(bias, sums, 1)
    factor = x_scale.scalar("x_scale") * along(w_scale, sums, 1) / scale.scalar("y_scale")
    return rounded(sums.cast(FLOAT32) * factor, zero.scalar("y_zero_point"))
