"""Operators that sort: TopK, Unique and NonMaxSuppression."""

from __future__ import annotations

import numpy as np

from onnxjit.frontend.ops.arithmetic.scans import running
from onnxjit.frontend.ops.tensors.indexing import true_positions
from onnxjit.frontend.ops.tensors.scattering import scatter
from onnxjit.frontend.regions import repeat
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, elementwise, extents
from onnxjit.ir import ordinals, sizes
from onnxjit.ir.expr import Expr, apply, index, where
from onnxjit.ir.guard import at_least
from onnxjit.ir.host import strings
from onnxjit.ir.sequential import NonMaxSuppression, Sort
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import INT32, INT64, STRING, Mismatch, TensorType

_MAX_ROOM = 4096  # a larger limit on boxes is taken to mean all of them


def sort_keys(x: Tensor) -> Tensor:
    """Signed integers in the order of the elements. NaN is last."""
    if x.dtype == STRING:
        return x.tracer.host(strings.rank, [x], TensorType(INT64, x.shape))
    if x.dtype.kind == "f":
        return x.map(_ordinal)
    if x.dtype == np.uint64:
        return x.map(lambda v: (v ^ 1 << 63).view(INT64))
    return x.cast(INT32 if np.can_cast(x.dtype, INT32) else INT64)


def _ordinal(x: Expr) -> Expr:
    size = apply("abs", x).view(ordinals.integer_type(x.dtype))
    return where(x.differs(x), ordinals.infinity(x.dtype) + 1, where(x < 0, -size, size))


def _taken(x: Tensor, places: Tensor) -> Tensor:
    return x.tracer.build((places.size, *x.shape[1:]), lambda k, *at: x[places[k], *at])


def _sorted(keys: Tensor) -> Tensor:
    return keys.tracer.apply(Sort(keys.size), keys)


@operator("TopK")
def top_k(x: Tensor, k: Tensor | int, *, axis: int, largest: int = 1) -> list[Tensor]:
    rows, counts = x.moved(axis, -1), extents(k) if isinstance(k, Tensor) else [k]
    problem = f"cannot take {sizes.show(counts)} of {rows.shape[-1]} elements"
    if len(counts) != 1:
        raise Mismatch(problem)
    x.env.require(at_least(counts[0], 0), problem)
    x.env.require(at_least(rows.shape[-1], counts[0]), problem)
    keys = sort_keys(rows)
    places = x.tracer.apply(Sort(counts[0]), keys.apply("not") if largest else keys)
    values = x.tracer.build(places.shape, lambda *at: rows[*at[:-1], places[at]])
    return [values.moved(-1, axis), places.moved(-1, axis)]


@operator("Unique", since=11)
def unique(x: Tensor, *, sorted: int, axis: int | None = None) -> list[Tensor]:
    items, tracer = x.reshape(x.size) if axis is None else x.moved(axis, 0), x.tracer
    count, width = items.shape[0], sizes.product(items.shape[1:])
    keys, positions = sort_keys(items).reshape(count, width), tracer.build([count], index)

    def by_column(trip: Tensor, order: Tensor) -> list[Tensor]:
        """The sort is stable, so the last column goes first."""
        column = tracer.build([count], lambda k: keys[order[k], width - 1 - trip[()]])
        return [_taken(order, _sorted(column))]

    def changes(k: Size, column: Size) -> Expr:
        earlier = order[apply("max", index(k - 1), 0)]
        return keys[order[k], column].differs(keys[earlier, column])

    (order,) = repeat(tracer, width, [positions], by_column)
    changed = tracer.fold((count,), (width,), "max", changes)
    starts = true_positions(elementwise(lambda new, k: new | k.equals(0), changed, positions))
    groups = starts.size

    def length(g: Size) -> Expr:
        following = starts[apply("min", index(g + 1), groups - 1)]
        return where(index(g + 1) < groups, following, count) - starts[g]

    firsts, counts = _taken(order, starts), tracer.build([groups], length)
    inverse = scatter(positions, 1, order, running("add", changed.cast(INT64), 0))
    if not sorted:
        seen, numbers = _sorted(firsts), tracer.build([groups], index)
        firsts, counts = _taken(firsts, seen), _taken(counts, seen)
        inverse = _taken(scatter(numbers, 1, seen, numbers), inverse)
    return [_taken(items, firsts).moved(0, axis or 0), firsts, inverse, counts]


@operator("NonMaxSuppression", since=10)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    most_overlap: Tensor | None = None,
    least_score: Tensor | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    tracer = boxes.tracer
    if scores.rank != 3 or boxes.dtype.kind != "f":
        raise Mismatch(f"it has boxes {boxes.value.type} and scores {scores.value.type}")
    images, classes, count = scores.shape
    boxes.require_shape((images, count, 4), "boxes")

    def corner(image: Size, box: Size, high: Size, axis: Size) -> Expr:
        a, b = boxes[image, box, axis], boxes[image, box, axis + 2]
        if center_point_box:
            return where(index(high) > 0, a + b / 2, a - b / 2)
        return where(index(high) > 0, apply("max", a, b), apply("min", a, b))

    corners = tracer.build((images, count, 2, 2), corner).reshape(images, count, 4)
    keys = sort_keys(scores).apply("not")
    if least_score is not None:
        least, ruled_out = least_score.scalar("score_threshold")[()], np.iinfo(keys.dtype).max
        keys = elementwise(lambda key, s: where(s > least, key, ruled_out), keys, scores)
    most = (most or tracer.constant(0)).scalar("max_output_boxes_per_class").cast(INT64)
    most_overlap = (most_overlap or tracer.constant(0)).scalar("iou_threshold").cast(boxes.dtype)
    room = max(int(most.known), 0) if most.known is not None and most.known <= _MAX_ROOM else count
    taken = tracer.apply(NonMaxSuppression(room), keys, corners, most_overlap, most)
    places = true_positions(taken.map(lambda box: box >= 0))
    taken = taken.reshape(taken.size)

    def triple(k: Size, part: Size) -> Expr:
        row = apply("quotient", places[k], room)
        image, label = apply("quotient", row, classes), apply("remainder", row, classes)
        return where(index(part) < 1, image, where(index(part) < 2, label, taken[places[k]]))

    return tracer.build((places.size, 3), triple)
