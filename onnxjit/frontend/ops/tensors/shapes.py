"""Operators that rearrange elements by position alone."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping

from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Integers, Tensor, Tracer, extents, numbers
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, index, where
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.sizes import Shape, Size
from onnxjit.ir.types import Mismatch
from onnxjit.ir.views import Concat

_PAST_ANY_SIZE = 1 << 62  # exporters write the largest int64 for an open end
_PAST_LIKELY_SIZES = 10**8  # or the largest int32, or a row of nines


@operator("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return x.tracer.integers(x.shape[start:end])


@operator("Size")
def size_of(x: Tensor) -> Tensor:
    return x.tracer.integers(x.size)


@operator("Reshape")
def reshape(x: Tensor, shape: Integers, *, allowzero: int = 0) -> Tensor:
    env, asked = x.env, extents(shape)
    problem = f"cannot reshape {sizes.show(x.shape)} to {sizes.show(asked)}"
    target: list[Size] = []
    open_axes = []
    for axis, size in enumerate(asked):
        copies = not allowzero and axis < x.rank and size != x.shape[axis]
        # A symbol that is 0 came from an empty tensor's shape, and means 0.
        if copies and (size == 0 or (size not in x.shape and env.decide(equal(size, 0), False))):
            size = x.shape[axis]
        elif env.decide(equal(size, -1), likely=False):
            open_axes.append(axis)
            size = 1
        env.require(at_least(size, 0), problem)
        target.append(size)
    if len(open_axes) > 1:
        raise Mismatch(problem)
    for axis in open_axes:
        # Sizes on both sides cancel first, so that an empty batch still determines the rest.
        have, want = Counter(x.shape), Counter(target)
        target[axis] = sizes.floor_divide(
            sizes.product((have - want).elements()), sizes.product((want - have).elements())
        )
    env.require(equal(sizes.product(target), x.size), problem)
    return x.reshape(*target)


@operator("Flatten")
def flatten(x: Tensor, *, axis: int) -> Tensor:
    axis = axis if axis == x.rank else x.axis(axis)
    return x.reshape(sizes.product(x.shape[:axis]), sizes.product(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Tensor, axes: Integers | None = None) -> Tensor:
    if axes is None:
        return x.reshape(*(size for size in x.shape if not x.env.decide(equal(size, 1), False)))
    dropped = {x.axis(axis) for axis in numbers(axes)}
    for axis in dropped:
        problem = f"cannot squeeze axis {axis} of shape {sizes.show(x.shape)}"
        x.env.require(equal(x.shape[axis], 1), problem)
    return x.reshape(*(size for axis, size in enumerate(x.shape) if axis not in dropped))


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Integers) -> Tensor:
    asked = numbers(axes)
    rank = x.rank + len(asked)
    added = {axis % rank for axis in asked if -rank <= axis < rank}
    if len(added) != len(asked):
        raise Mismatch(f"cannot insert axes {asked} into shape {sizes.show(x.shape)}")
    old = iter(x.shape)
    return x.reshape(*(1 if axis in added else next(old) for axis in range(rank)))


@operator("Transpose")
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    order = [x.axis(axis) for axis in (reversed(range(x.rank)) if perm is None else perm)]
    if sorted(order) != list(range(x.rank)):
        raise Mismatch(f"{perm} is not an order of the axes of shape {sizes.show(x.shape)}")
    return x.transpose(*order)


@operator("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    return x.expand(x.tracer.broadcast(x.shape, new_shape(shape)))


@operator("Tile", since=6)
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    counts = new_shape(repeats)
    if len(counts) != x.rank:
        raise Mismatch(f"it has {len(counts)} repeats for shape {sizes.show(x.shape)}")
    pairs = [size for pair in zip(counts, x.shape, strict=True) for size in pair]
    copies = x.tracer.build(pairs, lambda *at: x[at[1::2]])
    return copies.reshape(*(count * size for count, size in zip(counts, x.shape, strict=True)))


@operator("Concat")
def concat(*parts: Tensor, axis: int = 1) -> Tensor:
    first = parts[0]
    axis = first.axis(axis)
    for part in parts[1:]:
        problem = f"cannot join {first.value.type} and {part.value.type} along axis {axis}"
        if (part.dtype, part.rank) != (first.dtype, first.rank):
            raise Mismatch(problem)
        for other in set(range(first.rank)) - {axis}:
            first.env.require(equal(part.shape[other], first.shape[other]), problem)
    return first.tracer.apply(Concat(axis), *parts) if len(parts) > 1 else first


@operator("Split", since=2)
def split(x: Tensor, split: Integers | None = None, *, axis: int, outputs: int) -> list[Tensor]:
    axis = x.axis(axis)
    whole = x.shape[axis]
    if split is None:
        share = sizes.ceil_divide(whole, outputs)
        lengths = [*[share] * (outputs - 1), whole - share * (outputs - 1)]
    else:
        lengths = extents(split)
    problem = f"cannot split a size of {whole} into {sizes.show(lengths)}"
    x.env.require(equal(sum(lengths), whole), problem)
    for length in lengths:
        x.env.require(at_least(length, 0), problem)
    starts = itertools.accumulate([0, *lengths])
    return [strided(x, {axis: (start, 1, n)}) for start, n in zip(starts, lengths, strict=False)]


@operator("Slice")
def slice_(
    x: Tensor,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Integers | None = None,
) -> Tensor:
    firsts, lasts = extents(starts), extents(ends)
    chosen = list(range(len(firsts))) if axes is None else numbers(axes)
    strides: list[Size] = [1] * len(firsts) if steps is None else extents(steps)
    if not len(firsts) == len(lasts) == len(chosen) == len(strides):
        raise Mismatch("it needs as many starts, ends, axes and steps")
    spans = {}
    for axis, start, end, step in zip(map(x.axis, chosen), firsts, lasts, strides, strict=True):
        size = x.shape[axis]
        if _rises(x.tracer, step):
            start, end = (_clamp(x.tracer, bound, size, 0, size) for bound in (start, end))
        else:
            start = _clamp(x.tracer, start, size, 0, size - 1)
            end = _clamp(x.tracer, end, size, -1, size - 1)
        length = range_length(x.tracer, start, end, step)
        spans[axis] = start, step if length != 1 else 1, length
    return strided(x, spans)


def _clamp(tracer: Tracer, bound: Size, size: Size, low: Size, high: Size) -> Size:
    if isinstance(bound, int) and bound >= _PAST_ANY_SIZE:
        return high
    if isinstance(bound, int) and bound <= -_PAST_ANY_SIZE:
        bound = low
    elif not tracer.env.decide(at_least(bound, 0), likely=True):
        is_near = not isinstance(bound, int) or bound > -_PAST_LIKELY_SIZES
        bound = low + tracer.positive_part(bound + size - low, likely=is_near)
    is_near = not isinstance(bound, int) or bound < _PAST_LIKELY_SIZES
    return high - tracer.positive_part(high - bound, likely=is_near)


def _rises(tracer: Tracer, step: Size) -> bool:
    if tracer.env.decide(at_least(step, 1), likely=True):
        return True
    tracer.env.require(at_least(-1, step), "its step is zero")
    return False


def range_length(tracer: Tracer, start: Size, end: Size, step: Size) -> Size:
    sign = 1 if _rises(tracer, step) else -1
    span = tracer.positive_part(sign * (end - start))
    # Rounding up as `span + step - 1` could overflow for a step that is as large as can be.
    return (
        sizes.ceil_divide(span, sign * step) if isinstance(step, int) else -(-span // (sign * step))
    )


def strided(x: Tensor, spans: Mapping[int, tuple[Size, Size, Size]]) -> Tensor:
    """A view with the given (start, step, length) on some axes."""
    every = [spans.get(axis, (0, 1, size)) for axis, size in enumerate(x.shape)]
    return x.tracer.build(
        (length for _, _, length in every),
        lambda *at: x[[start + i * step for i, (start, step, _) in zip(at, every, strict=True)]],
    )


def flipped(x: Tensor, axis: int) -> Tensor:
    return strided(x, {axis: (x.shape[x.axis(axis)] - 1, -1, x.shape[axis])})


def new_shape(operand: Tensor) -> Shape:
    shape = extents(operand)
    for size in shape:
        operand.env.require(at_least(size, 0), f"{sizes.show(shape)} has a negative size")
    return tuple(shape)


@operator("Trilu", since=14)
def triangle(x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    x.axis(-2)
    if k is not None and k.size != 1:
        raise Mismatch("its k is not a scalar")

    def element(*at: Size) -> Expr:
        above = index(at[-1] - at[-2]) - (0 if k is None else k[[0] * k.rank])
        return where(above >= 0 if upper else above <= 0, x[at], 0)

    return x.tracer.build(x.shape, element)


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    n, channels, height, width = _image(x, blocksize, [1], blocksize**2)
    depth = channels // blocksize**2
    if mode == "DCR":
        y = x.reshape(n, blocksize, blocksize, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        y = x.reshape(n, depth, blocksize, blocksize, height, width).transpose(0, 1, 4, 2, 5, 3)
    return y.reshape(n, depth, height * blocksize, width * blocksize)


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    n, channels, height, width = _image(x, blocksize, [2, 3], blocksize)
    rows, columns = height // blocksize, width // blocksize
    y = x.reshape(n, channels, rows, blocksize, columns, blocksize)
    y = y.transpose(0, 3, 5, 1, 2, 4) if mode == "DCR" else y.transpose(0, 1, 3, 5, 2, 4)
    return y.reshape(n, channels * blocksize**2, rows, columns)


def _image(x: Tensor, blocksize: int, axes: list[int], multiple: int) -> Shape:
    problem = f"blocks of {blocksize} do not fit shape {sizes.show(x.shape)}"
    if x.rank != 4 or blocksize < 1:
        raise Mismatch(problem)
    for axis in axes:
        x.env.require(equal(x.shape[axis] % multiple, 0), problem)
    return x.shape
