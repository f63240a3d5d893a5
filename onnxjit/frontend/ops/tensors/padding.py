"""Pad. It is a Concat of the borders and the tensor, so the bulk is one plain copy or none."""

from __future__ import annotations

from onnxjit.frontend.ops.tensors.shapes import concat, strided
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Integers, Tensor, extents, numbers
from onnxjit.ir.expr import Expr, apply, const, index
from onnxjit.ir.guard import at_least
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import STRING, Mismatch


@operator("Pad", since=2)
def pad(
    x: Tensor,
    pads: Integers,
    value: Tensor | float | None = None,
    axes: Tensor | None = None,
    *,
    mode: str,
) -> Tensor:
    amounts = extents(pads)
    chosen = list(range(x.rank)) if axes is None else [x.axis(axis) for axis in numbers(axes)]
    if len(amounts) != 2 * len(chosen) or mode not in ("constant", "edge", "reflect", "wrap"):
        raise Mismatch(f"it has {len(amounts)} pads for {len(chosen)} axes, in mode {mode!r}")
    for axis, before, after in zip(chosen, amounts, amounts[len(chosen) :], strict=False):
        x = pad_axis(x, axis, before, after, mode, value)
    return x


def pad_axis(
    x: Tensor,
    axis: int,
    before: Size,
    after: Size,
    mode: str = "constant",
    value: Tensor | float | None = None,
) -> Tensor:
    """A negative amount crops."""
    start, end = (0 if x.env.decide(at_least(n, 0), True) else -n for n in (before, after))
    size = x.shape[axis] - start - end
    if mode == "constant" and not x.env.decide(at_least(size, 0), likely=True):
        length = x.shape[axis] + before + after  # all of it is border
        x.env.require(at_least(length, 0), f"axis {axis} has too little to crop")
        shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
        return x.tracer.build(shape, lambda *_: _fill(x, value))
    low, high = before + start, after + end
    is_read = mode != "constant" and (low, high) != (0, 0)
    x.env.require(at_least(size, int(is_read)), f"axis {axis} has too little to pad")
    inner = strided(x, {axis: (start, 1, size)}) if (start, end) != (0, 0) else x

    def border(first: Size, count: Size) -> Tensor:
        def element(*at: Size) -> Expr:
            if mode == "constant":
                return _fill(x, value)
            return inner[*at[:axis], _folded(first + at[axis], size, mode), *at[axis + 1 :]]

        return x.tracer.build((*x.shape[:axis], count, *x.shape[axis + 1 :]), element)

    parts = [border(-low, low)] if low != 0 else []
    return concat(*parts, inner, *([border(size, high)] if high != 0 else []), axis=axis)


def _fill(x: Tensor, value: Tensor | float | None) -> Expr:
    if not isinstance(value, Tensor):
        return const("" if x.dtype == STRING else value or 0, x.dtype)
    if value.size != 1:
        raise Mismatch("its constant_value is not a scalar")
    return value[[0] * value.rank] if value.known is None else const(value.known.item(), x.dtype)


def _folded(place: Size, size: Size, mode: str) -> Expr:
    """The position inside an axis that one outside it stands for."""
    if mode == "edge":
        return index(place).clip(0, size - 1)
    if mode == "wrap":
        return index(place % size)
    phase = apply("remainder", apply("abs", index(place)), 2 * size - 2)
    return apply("min", phase, 2 * size - 2 - phase)
