"""Pooling, as reductions over a window."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from onnxjit.frontend.ops.layers.windows import auto_pad, declared_windows, windows
from onnxjit.frontend.ops.tensors.indexing import checked, flat
from onnxjit.frontend.ops.tensors.scattering import scatter
from onnxjit.frontend.ops.tensors.shapes import new_shape
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, combine
from onnxjit.ir import scalars, sizes
from onnxjit.ir.conv import Window
from onnxjit.ir.expr import Expr, apply, const, index, where
from onnxjit.ir.guard import at_least
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import BOOL, INT64

_MAX_TAPS_AT_ONCE = 9  # a larger window is reduced one axis at a time

Element = Callable[[Expr, Expr, list[Size | Expr], tuple[Size, ...]], Expr]


@operator("MaxPool")
def max_pool(x: Tensor, *, outputs: int, storage_order: int = 0, **attributes: Any) -> list[Tensor]:
    sliding = _windows(x, attributes)
    y = _pool(x, sliding, "max")
    if outputs == 1:
        return [y]

    def place_of_peak(
        value: Expr, inside: Expr, at: list[Size | Expr], out: tuple[Size, ...]
    ) -> Expr:
        is_peak = inside & (value.equals(y[out]) | value.differs(value))
        return where(is_peak, flat(at, x.shape), x.size)

    places = _reduce(x, sliding, "min", place_of_peak)
    return [y, places.map(functools.partial(_column_major, x)) if storage_order else places]


def _column_major(x: Tensor, place: Expr) -> Expr:
    """A row-major position, with its spatial axes counted in the opposite order."""
    moved = index(0)
    for size in reversed(x.shape[2:]):
        moved, place = (
            moved * size + apply("remainder", place, size),
            apply("quotient", place, size),
        )
    return moved + place * sizes.product(x.shape[2:])


@operator("AveragePool")
def average_pool(x: Tensor, *, count_include_pad: int = 0, **attributes: Any) -> Tensor:
    dtype, x = x.dtype, x if x.dtype.kind == "f" else x.cast(INT64)  # so that sums do not overflow
    sliding, stated = _windows(x, attributes), _windows(x, {**attributes, "ceil_mode": 0})

    def count(axis: int) -> Tensor:
        """How many of a window's taps count, at each position along one axis."""
        window, size, pads = sliding[axis], x.shape[axis], stated[axis]
        low, high = (-pads.before, size + pads.after) if count_include_pad else (0, size)
        if -window.before == low and size + window.after == high:
            return x.tracer.constant(window.taps, x.dtype)

        def counts(place: Size, tap: Size) -> Expr:
            source = index(window.source(place, tap))
            return ((source >= low) & (source < high)).cast(x.dtype)

        taps = x.tracer.fold((window.outputs(size),), (window.taps,), "add", counts)
        return taps.reshape(taps.size, *[1] * (x.rank - axis - 1))

    counts = functools.reduce(Tensor.__mul__, map(count, sliding))
    return (_pool(x, sliding, "add") / counts).cast(dtype)


@operator("LpPool", since=2)
def lp_pool(x: Tensor, *, p: int, **attributes: Any) -> Tensor:
    return _norm(x, p, lambda powers: _pool(powers, _windows(x, attributes), "add"))


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(range(2, x.rank), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(range(2, x.rank), keepdims=True)


@operator("GlobalLpPool", since=2)
def global_lp_pool(x: Tensor, *, p: int) -> Tensor:
    return _norm(x, p, lambda powers: powers.sum(range(2, x.rank), keepdims=True))


@operator("LRN")
def local_response(x: Tensor, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    squares = _pool(x * x, {x.axis(1): Window(size, 1, 1, (size - 1) // 2, size // 2)}, "add")
    return x / combine("pow", squares * (alpha / size) + bias, beta)


def _norm(x: Tensor, p: int, total: Callable[[Tensor], Tensor]) -> Tensor:
    if p == 2:
        return total(x * x).sqrt()
    return combine("pow", total(combine("pow", abs(x), p)), 1 / p)


def _windows(x: Tensor, attributes: Mapping[str, Any]) -> dict[int, Window]:
    found = dict(enumerate(windows(x, attributes.get("kernel_shape", []), attributes), 2))
    if attributes.get("ceil_mode") and auto_pad(attributes) == "NOTSET":
        for axis, window in found.items():
            # Room for a last, partial window, unless it would start in the padding.
            assert isinstance(window.after, int)
            after = min(window.after + window.stride, window.span) - 1
            found[axis] = window._replace(after=after)
    return found


def _pool(x: Tensor, sliding: dict[int, Window], operation: str) -> Tensor:
    taps = sizes.product(window.taps for window in sliding.values())
    if len(sliding) > 1 and sizes.is_nonnegative(taps - _MAX_TAPS_AT_ONCE - 1):
        for axis, window in sliding.items():
            x = _pool(x, {axis: window}, operation)
        return x
    # A tap in the padding reads the nearest element instead, which a max has seen anyway.
    harmless = operation == "max" and all(window.dilation == 1 for window in sliding.values())
    nothing = const(scalars.identity(operation, x.dtype), x.dtype)

    def element(value: Expr, inside: Expr, *_: object) -> Expr:
        return value if harmless else where(inside, value, nothing)

    return _reduce(x, sliding, operation, element)


def _reduce(x: Tensor, sliding: dict[int, Window], operation: str, element: Element) -> Tensor:
    """Reduces `element(value, whether it is inside x, its indices, the result's indices)`."""
    for axis in sliding:
        x.env.require(at_least(x.shape[axis], 1), f"axis {axis} is empty")

    def body(*at: Size) -> Expr:
        indices: list[Size | Expr] = list(at[: x.rank])
        inside = const(True, BOOL)
        for (axis, window), tap in zip(sliding.items(), at[x.rank :], strict=True):
            source = indices[axis] = index(window.source(at[axis], tap))
            if (window.before, window.after) != (0, 0):
                indices[axis] = source.clip(0, x.shape[axis] - 1)
                inside = inside & source.equals(indices[axis])
        return element(x[indices], inside, indices, at[: x.rank])

    shape = tuple(
        sliding[n].outputs(size) if n in sliding else size for n, size in enumerate(x.shape)
    )
    return x.tracer.fold(shape, tuple(window.taps for window in sliding.values()), operation, body)


@operator("MaxUnpool", since=9)
def max_unpool(
    x: Tensor, indices: Tensor, shape: Tensor | None = None, **attributes: Any
) -> Tensor:
    indices.require_shape(x.shape, "indices")
    sliding = zip(
        declared_windows(x, attributes.get("kernel_shape", []), attributes),
        x.shape[2:],
        strict=True,
    )
    inferred = [(size - 1) * v.stride + v.taps - v.before - v.after for v, size in sliding]
    whole = new_shape(shape or x.tracer.integers([*x.shape[:2], *inferred]))
    zeros = x.tracer.constant(0, x.dtype).expand(whole)
    return scatter(zeros, len(whole), checked(indices, zeros.size), x)
