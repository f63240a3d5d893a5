"""Conv and ConvTranspose. Each transposes to channels-last and back, which a pass cancels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnxjit.frontend.facts import Mismatch
from onnxjit.frontend.ops.linear import matmul
from onnxjit.frontend.ops.padding import pad_axis
from onnxjit.frontend.ops.windows import auto_pad, declared_windows, padded_by, windows
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.conv import Conv, Window
from onnxjit.ir.expr import Expr
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.matmul import no_epilogue
from onnxjit.ir.sizes import Size


@operator("Conv")
def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int,
    exact: bool = False,
    **attributes: Any,
) -> Tensor:
    w, (outputs, channels, *taps) = _fixed(x, w, group)
    problem = f"weights {sizes.show(w.shape)} in {group} groups do not fit {sizes.show(x.shape)}"
    x.facts.require(equal(x.shape[1], channels * group), problem)
    x.facts.require(equal(outputs % group, 0), problem)
    w, sliding = w.transpose(*range(2, w.rank), 1, 0), windows(x, taps, attributes)
    y = _convolve(x, w, sliding, group, exact)
    return _finish(y, bias)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor, w: Tensor, bias: Tensor | None = None, *, group: int, **attributes: Any
) -> Tensor:
    """One ordinary convolution gives every phase of the stride as further channels.

    Output `q * stride + r` sums `x[q - j] * w[j * stride + r]` over `j`.
    """
    w, (channels, per_group, *taps) = _fixed(x, w, group)
    problem = f"weights {sizes.show(w.shape)} in {group} groups do not fit {sizes.show(x.shape)}"
    x.facts.require(equal(x.shape[1], channels), problem)
    x.facts.require(equal(channels % group, 0), problem)
    crops = _transposed_windows(x, taps, attributes)
    strides, count = [crop.stride for crop, _ in crops], len(crops)

    sliding, shifts = [], []
    for axis, (crop, length) in enumerate(crops, 2):
        steps = -(-crop.span // crop.stride)
        w = pad_axis(_dilated(w, axis, crop.dilation), axis, 0, steps * crop.stride - crop.span)
        # A negative crop asks for outputs before the first that any input reaches.
        early = (
            0 if x.facts.decide(at_least(crop.before, 0), True) else -(crop.before // crop.stride)
        )
        shifts.append(crop.before + early * crop.stride)
        needed = sizes.ceil_divide(length + shifts[-1], crop.stride)
        sliding.append(Window(steps, 1, 1, steps - 1 + early, needed - x.shape[axis] - early))

    def phased(*at: Size) -> Expr:
        j, (c, g), r, o = at[:count], at[count : count + 2], at[count + 2 : -1], at[-1]
        tap = ((v.taps - 1 - k) * s + p for v, k, s, p in zip(sliding, j, strides, r, strict=True))
        return w[g * (channels // group) + c, o, *tap]

    leading = (*(window.taps for window in sliding), channels // group)
    phases = x.tracer.build((*leading, group, *strides, per_group), phased)
    y = _convolve(
        x, phases.reshape(*leading, group * sizes.product(strides) * per_group), sliding, group
    )
    y = y.reshape(*y.shape[:-1], group, *strides, per_group)

    def interleaved(n: Size, *at: Size) -> Expr:
        places = [i + shift for i, shift in zip(at, shifts, strict=False)]
        q, r = zip(*((p // s, p % s) for p, s in zip(places, strides, strict=True)), strict=True)
        return y[n, *q, at[-2], *r, at[-1]]

    shape = (x.shape[0], *(length for _, length in crops))
    grouped = x.tracer.build((*shape, group, per_group), interleaved)
    return _finish(grouped.reshape(*shape, group * per_group), bias)


def _transposed_windows(
    x: Tensor, taps: Sequence[int], attributes: dict[str, Any]
) -> list[tuple[Window, Size]]:
    """For each axis, the window whose padding is cropped from the output, and the output's size."""
    mode, count = auto_pad(attributes), x.rank - 2
    extra = attributes.get("output_padding") or [0] * count
    asked = attributes.get("output_shape", [])[-count:]
    if len(extra) != count or len(asked) not in (0, count):
        raise Mismatch(f"its output_padding or output_shape does not fit {sizes.show(x.shape)}")
    found = []
    for axis, window in enumerate(declared_windows(x, taps, attributes)):
        size = x.shape[2 + axis]
        full = (size - 1) * window.stride + window.span + extra[axis]
        if asked or mode.startswith("SAME"):
            total = full - (asked[axis] if asked else size * window.stride)
            window = padded_by(window, total, more_after=mode == "SAME_UPPER")
        length = full - window.before - window.after
        x.facts.require(at_least(length, 0), f"its pads leave an output of size {length}")
        found.append((window, length))
    return found


def _dilated(w: Tensor, axis: int, dilation: int) -> Tensor:
    if dilation == 1:
        return w
    before, taps, after = w.shape[:axis], w.shape[axis], w.shape[axis + 1 :]
    spaced = pad_axis(w.reshape(*before, taps, 1, *after), axis + 1, 0, dilation - 1)
    return pad_axis(spaced.reshape(*before, taps * dilation, *after), axis, 0, 1 - dilation)


def _fixed(x: Tensor, w: Tensor, group: int) -> tuple[Tensor, list[int]]:
    """The weights and their shape, which kernels need as numbers."""
    if w.rank != x.rank or x.rank < 3 or x.dtype != w.dtype or x.dtype.kind != "f" or group < 1:
        raise Mismatch(f"cannot convolve {x.value.type} with {w.value.type} in {group} groups")
    shape = [x.facts.number(size) for size in w.shape]
    return w.reshape(*shape), shape


def _convolve(
    x: Tensor, w: Tensor, sliding: Sequence[Window], group: int, exact: bool = False
) -> Tensor:
    x = x.transpose(0, *range(2, x.rank), 1)
    if group == 1 and all(window._replace(dilation=1) == Window(1) for window in sliding):
        return matmul(x, w.reshape(*w.shape[-2:]))
    return x.tracer.apply(Conv(no_epilogue(x.dtype, x.rank), tuple(sliding), group, exact), x, w)


def _finish(y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is not None:
        y = y.tracer.build(y.shape, lambda *at: y[at] + bias.stretched(y.shape, at))
    return y.transpose(0, y.rank - 1, *range(1, y.rank - 1))
