"""Operators that write to positions from data. Each scatters the rows of some matrix."""

from __future__ import annotations

from onnxjit.frontend.ops.tensors.indexing import checked, checked_along, column, flat
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Body, Tensor, elementwise
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, apply
from onnxjit.ir.sequential import Scatter
from onnxjit.ir.types import BOOL, FLOAT64, INT64, STRING, Mismatch


def scatter(
    data: Tensor, depth: int, rows: Tensor, updates: Tensor, reduction: str = "none"
) -> Tensor:
    """`rows` are flat positions, known to be in range, among the first `depth` axes of `data`."""
    if reduction == "mean":
        return _mean(data, depth, rows, updates)
    if reduction not in ("none", "add", "mul", "max", "min") or data.dtype != updates.dtype:
        raise Mismatch(
            f"cannot scatter {updates.value.type} into {data.value.type} by {reduction!r}"
        )
    if data.dtype == BOOL:
        reduction = {"add": "max", "mul": "min"}.get(reduction, reduction)
    height, width = sizes.product(data.shape[:depth]), sizes.product(data.shape[depth:])
    operands = (
        data.reshape(height, width),
        rows.reshape(rows.size),
        updates.reshape(rows.size, width),
    )
    op = Scatter(None if reduction == "none" else reduction)
    return data.tracer.apply(op, *operands).reshape(*data.shape)


def _mean(data: Tensor, depth: int, rows: Tensor, updates: Tensor) -> Tensor:
    if data.dtype in (BOOL, STRING):
        raise Mismatch(f"it cannot take the mean of {data.value.type}")
    roomy = FLOAT64 if data.dtype.kind == "f" else data.dtype if data.dtype.itemsize == 8 else INT64
    one = data.tracer.constant(1, roomy)
    counts = scatter(one.expand(data.shape), depth, rows, one.expand(updates.shape), "add")

    def totals(part: Body) -> Tensor:
        initial, added = (x.cast(roomy).map(part) for x in (data, updates))
        return scatter(initial, depth, rows, added, "add")

    def rounded_down(high: Expr, low: Expr, count: Expr) -> Expr:
        upper = apply("quotient", high, count) - (apply("remainder", high, count) < 0).cast(roomy)
        return (upper << 32) + apply("quotient", (high - upper * count << 32) + low, count)

    if roomy == FLOAT64:
        return (totals(lambda v: v) / counts).cast(data.dtype)
    # Each half of an integer is summed apart, so that no total overflows.
    halves = totals(lambda v: v >> 32), totals(lambda v: v & 0xFFFFFFFF)
    return elementwise(rounded_down, *halves, counts).cast(data.dtype)


@operator("Scatter", since=9)
@operator("ScatterElements", since=11)
def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Tensor:
    axis = data.axis(axis)
    safe = checked_along(data, indices, axis)
    updates.require_shape(indices.shape, "updates")
    rows = data.tracer.build(
        indices.shape, lambda *at: flat([*at[:axis], safe[at], *at[axis + 1 :]], data.shape)
    )
    return scatter(data, data.rank, rows, updates, reduction)


@operator("ScatterND", since=11)
def scatter_nd(
    data: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    depth = data.env.number(indices.shape[indices.axis(-1)])
    if depth > data.rank:
        raise Mismatch(
            f"indices {sizes.show(indices.shape)} do not fit data {sizes.show(data.shape)}"
        )
    updates.require_shape((*indices.shape[:-1], *data.shape[depth:]), "updates")
    columns = [checked(column(indices, k), data.shape[k]) for k in range(depth)]
    rows = data.tracer.build(
        indices.shape[:-1], lambda *at: flat([c[at] for c in columns], data.shape[:depth])
    )
    return scatter(data, depth, rows, updates, reduction)


@operator("TensorScatter", since=24)
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int, mode: str
) -> Tensor:
    axis, tracer = cache.axis(axis), cache.tracer
    room, count = cache.shape[axis], update.shape[update.axis(axis)]
    update.require_shape((*cache.shape[:axis], count, *cache.shape[axis + 1 :]), "update")
    starts = (starts or tracer.constant(0).expand(cache.shape[:1])).cast(INT64)
    starts.require_shape(cache.shape[:1], "write_indices")
    places = tracer.build((cache.shape[0], count), lambda batch, k: starts[batch] + k)
    if mode == "circular":
        places = places.map(lambda place: apply("remainder", place, room))
    safe, leading = checked(places, room), cache.shape[: axis + 1]
    rows = tracer.build(
        update.shape[: axis + 1], lambda *at: flat([*at[:-1], safe[at[0], at[-1]]], leading)
    )
    return scatter(cache, axis + 1, rows, update)
