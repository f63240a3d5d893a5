"""Random operators. Python draws one key a call, and a kernel hashes it with each position."""

from __future__ import annotations

import math

import numpy as np

from onnxjit.frontend.ops.arithmetic.scans import running
from onnxjit.frontend.ops.tensors.indexing import row
from onnxjit.frontend.protos import element_type
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, Tracer, elementwise
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, const, index, where
from onnxjit.ir.host.arrays import RandomKey
from onnxjit.ir.sizes import Shape, Size
from onnxjit.ir.types import BOOL, FLOAT64, INT64, DType, Mismatch, TensorType, wide

_UINT64 = np.dtype(np.uint64)


def uniform(tracer: Tracer, shape: Shape, dtype: DType, seed: float | None) -> Tensor:
    """In [0, 1), by SplitMix64. With a seed, each compilation gives the same series of calls."""
    if wide(dtype).kind != "f" or any(isinstance(size, int) and size < 0 for size in shape):
        raise Mismatch(f"it cannot draw {dtype}{sizes.show(shape)}")
    bits = None if seed is None else np.float64(seed).view(_UINT64).item()
    kind, digits = TensorType(_UINT64, ()), np.finfo(wide(dtype)).nmant + 1
    key = tracer.host(RandomKey, [], kind, seed=bits)

    def draw(at: Size) -> Expr:
        bits = key[()] + index(at).cast(_UINT64) * 0x9E3779B97F4A7C15
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
        return ((bits ^ bits >> 31) >> 64 - digits).cast(INT64).cast(wide(dtype)) * 2.0**-digits

    return tracer.build([sizes.product(shape)], draw).reshape(*shape)


@operator("RandomUniform", raw=True)
@operator("RandomUniformLike", raw=True)
def random_uniform(
    like: Tensor | None = None,
    *,
    tracer: Tracer,
    low: float,
    high: float,
    shape: Shape = (),
    dtype: int = 0,
    seed: float | None = None,
) -> Tensor:
    kind = _kind(like, shape, dtype)
    return (uniform(tracer, kind.shape, kind.dtype, seed) * (high - low) + low).cast(kind.dtype)


@operator("RandomNormal", raw=True)
@operator("RandomNormalLike", raw=True)
def random_normal(
    like: Tensor | None = None,
    *,
    tracer: Tracer,
    mean: float,
    scale: float,
    shape: Shape = (),
    dtype: int = 0,
    seed: float | None = None,
) -> Tensor:
    """By the Box-Muller transform."""
    kind = _kind(like, shape, dtype)
    pairs = uniform(tracer, (2, *kind.shape), kind.dtype, seed)
    radius = (row(pairs, 0).map(lambda u: 1 - u).log() * -2).sqrt()
    angle = row(pairs, 1) * math.tau
    return (radius * angle.apply("cos") * scale + mean).cast(kind.dtype)


def _kind(like: Tensor | None, shape: Shape, dtype: int) -> TensorType:
    held = like.dtype if like and not dtype else element_type(dtype)
    return TensorType(held, like.shape if like else tuple(shape))


@operator("Multinomial", since=7)
def multinomial(x: Tensor, *, dtype: int, sample_size: int, seed: float | None = None) -> Tensor:
    if x.rank != 2:
        raise Mismatch(f"it needs rows and classes, not shape {sizes.show(x.shape)}")
    (rows, classes), x = x.shape, x.cast(FLOAT64)
    totals = running("add", (x - x.max(1, keepdims=True)).exp(), axis=1)
    draws = uniform(x.tracer, (rows, sample_size), FLOAT64, seed)

    def passed(row: Size, sample: Size, k: Size) -> Expr:
        return (totals[row, k] <= draws[row, sample] * totals[row, classes - 1]).cast(INT64)

    return x.tracer.fold(draws.shape, (classes,), "add", passed).cast(element_type(dtype))


@operator("Dropout", since=7)
def dropout(
    x: Tensor,
    ratio: Tensor | float | None = None,
    training: Tensor | None = None,
    *,
    seed: int | None = None,
) -> list[Tensor]:
    if training is None or not x.env.value(training.value).any():
        return [x, x.tracer.constant(True, BOOL).expand(x.shape)]
    share = (
        ratio.scalar("ratio").cast(x.dtype)[()]
        if isinstance(ratio, Tensor)
        else const(0.5, x.dtype)
    )
    kept = uniform(x.tracer, x.shape, x.dtype, seed).map(lambda draw: draw >= share)
    return [elementwise(lambda keep, v: where(keep, v / (1 - share), 0), kept, x), kept]
