"""Operators whose positions come from data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnxjit.frontend.ops.tensors.shapes import strided
from onnxjit.frontend.protos import ML
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, extents
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, apply, index, where
from onnxjit.ir.graph import Value
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.sequential import NonZero
from onnxjit.ir.sizes import Shape, Size
from onnxjit.ir.types import BOOL, INT64, Mismatch
from onnxjit.ir.views import BoundsCheck


def checked(indices: Tensor, limit: Size) -> Tensor:
    """Indices in `[0, limit)`, from ones that may count from the end or be out of range."""
    if indices.dtype.kind not in "iu":
        raise Mismatch(f"its indices are {indices.value.type}, not integers")
    tracer, known = indices.tracer, indices.known
    if known is None:
        indices = tracer.apply(BoundsCheck(limit, tracer.origins[0]), indices.cast(INT64))
    elif known.size:
        low, high = int(known.min()), int(known.max())
        for number, needs in (low, -low), (high, high + 1):
            problem = f"index {number} is out of range for an axis of size {limit}"
            tracer.env.require(at_least(limit, needs), problem)
        if low >= 0:
            return indices.cast(INT64)
    return indices.cast(INT64).map(lambda i: where(i < 0, i + limit, i))


def checked_along(data: Tensor, indices: Tensor, axis: int) -> Tensor:
    problem = f"indices {sizes.show(indices.shape)} do not fit data {sizes.show(data.shape)}"
    if indices.rank != data.rank:
        raise Mismatch(problem)
    for other in set(range(data.rank)) - {axis}:
        data.env.require(at_least(data.shape[other], indices.shape[other]), problem)
    return checked(indices, data.shape[axis])


def flat(indices: Sequence[Size | Expr], shape: Shape) -> Expr:
    steps = zip(indices, sizes.row_major_strides(shape), strict=True)
    return sum((index(i) * step for i, step in steps), index(0))


def row(x: Tensor, number: Size | Expr) -> Tensor:
    return x.tracer.build(x.shape[1:], lambda *at: x[number, *at])


def column(x: Tensor, number: int) -> Tensor:
    return x.tracer.build(x.shape[:-1], lambda *at: x[*at, number])


@operator("Gather")
def gather(data: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = data.axis(axis)
    end = axis + indices.rank
    shape = (*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :])
    safe = checked(indices, data.shape[axis])
    if safe.known is not None and safe.known.size:
        # Evenly spaced indices are a view, which fuses and needs no gather instruction.
        flat = safe.known.ravel()
        first, step = int(flat[0]), int(flat[1] - flat[0]) if len(flat) > 1 else 1
        if (np.diff(flat) == step).all():
            return strided(data, {axis: (first, step, len(flat))}).reshape(*shape)
    return data.tracer.build(shape, lambda *at: data[*at[:axis], safe[at[axis:end]], *at[end:]])


@operator("GatherElements")
def gather_elements(data: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = data.axis(axis)
    safe = checked_along(data, indices, axis)
    return data.tracer.build(indices.shape, lambda *at: data[*at[:axis], safe[at], *at[axis + 1 :]])


@operator("GatherND")
def gather_nd(data: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    last = indices.axis(-1)
    problem = f"indices {sizes.show(indices.shape)} do not fit data {sizes.show(data.shape)}"
    options = range(1, data.rank - batch_dims + 1) if 0 <= batch_dims <= last else ()
    depth = next((n for n in options if data.env.decide(equal(indices.shape[-1], n), True)), 0)
    if not depth:
        raise Mismatch(problem)
    for axis in range(batch_dims):
        data.env.require(equal(data.shape[axis], indices.shape[axis]), problem)
    columns = [checked(column(indices, k), data.shape[batch_dims + k]) for k in range(depth)]
    return data.tracer.build(
        (*indices.shape[:last], *data.shape[batch_dims + depth :]),
        lambda *at: data[*at[:batch_dims], *(c[at[:last]] for c in columns), *at[last:]],
    )


@operator("ArrayFeatureExtractor", domain=ML)
def array_feature_extractor(x: Tensor, indices: Tensor) -> Tensor:
    picked = gather(x, indices.reshape(indices.size), axis=-1)
    return picked.reshape(1, indices.size) if x.rank == 1 else picked


@operator("OneHot", since=9)
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Tensor:
    if not -indices.rank - 1 <= axis <= indices.rank or depth.size != 1:
        raise Mismatch(f"its axis {axis} or its depth does not fit {sizes.show(indices.shape)}")
    axis %= indices.rank + 1
    env = indices.env
    if depth.dtype.kind == "f":
        ((top, bottom),) = env.fractions(depth.value)
        env.require(at_least(bottom, 1), "its depth is too large")
        count = top // bottom
    else:
        (count,) = extents(depth)
    env.require(at_least(count, 0), f"its depth {count} is negative")
    env.require(equal(values.size, 2), "it needs two values")
    values, hot = values.reshape(2), indices.cast(INT64).map(lambda i: where(i < 0, i + count, i))

    def element(*at: Size) -> Expr:
        return where(hot[*at[:axis], *at[axis + 1 :]].equals(at[axis]), values[1], values[0])

    return indices.tracer.build((*indices.shape[:axis], count, *indices.shape[axis:]), element)


def true_positions(x: Tensor) -> Tensor:
    """The flat positions at which `x` is not zero. Their number is a new symbol.

    Exporters ask again for each tensor that one mask indexes, and get the same symbol.
    """

    def find() -> Value:
        mask = x.cast(BOOL)
        count = mask.cast(INT64).sum(range(x.rank)).measured("count")
        return x.tracer.apply(NonZero(count), mask).value

    return Tensor(x.tracer, x.tracer.once((NonZero, x.value), find))


@operator("NonZero")
def non_zero(x: Tensor) -> Tensor:
    flat = true_positions(x)
    if x.rank == 1:
        return flat.reshape(1, flat.size)
    strides, shape = map(x.tracer.integers, (sizes.row_major_strides(x.shape), x.shape))
    if x.rank == 0:
        return x.tracer.build((0, flat.size), lambda *_: index(0))
    return x.tracer.build(
        (x.rank, flat.size),
        lambda axis, k: apply("remainder", apply("quotient", flat[k], strides[axis]), shape[axis]),
    )


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x = x.reshape(x.size) if axis is None else x
    return gather(x, true_positions(condition), axis=axis or 0)


@operator("ReverseSequence", since=10)
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    batch, time = x.axis(batch_axis), x.axis(time_axis)
    lengths.require_shape((x.shape[batch],), "sequence_lens")
    lengths = checked(lengths, x.shape[time] + 1)

    def element(*at: Size) -> Expr:
        mirror = lengths[at[batch]] - 1 - at[time]
        return x[*at[:time], where(mirror >= 0, mirror, at[time]), *at[time + 1 :]]

    return x.tracer.build(x.shape, element)
