"""Resize and Upsample: for each axis, a table of source positions and perhaps of their weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from onnxjit.frontend.ops.arithmetic.casts import saturated
from onnxjit.frontend.ops.tensors.indexing import row
from onnxjit.frontend.ops.tensors.shapes import new_shape
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, elementwise
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, apply, const, index, where
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import FLOAT32, FLOAT64, INT64, Mismatch

_MIN_HALF_ULP = Fraction(1, 2**25)  # a float32 product always rounds a smaller relative error away


@dataclass(frozen=True)
class _Stretch:
    """One axis. Its scale is `top / bottom`, kept apart so that halfway cases stay exact."""

    axis: int
    old: Size
    new: Size
    top: Size
    bottom: Size
    region: tuple[Expr, Expr] | None = None  # its start and end, unless it is the whole axis

    def source(self, place: Size, transform: str) -> Expr:
        x, old, new, top, bottom = (
            const(n, FLOAT64) for n in (place, self.old, self.new, self.top, self.bottom)
        )
        centred, exact = (x + 0.5) * bottom / top, old * top / bottom
        match transform:
            case "half_pixel":
                return centred - 0.5
            case "half_pixel_symmetric":
                return old / 2 * (1 - new / exact) + centred - 0.5
            case "pytorch_half_pixel":
                return where(new > 1, centred - 0.5, 0)
            case "tf_half_pixel_for_nn":
                return centred
            case "asymmetric":
                return x * bottom / top
            case "align_corners":
                return where(new > 1, x * (old - 1) / (new - 1), 0)
            case "tf_crop_and_resize":
                start, end = self.region or (const(0, FLOAT64), const(1, FLOAT64))
                offset = where(new > 1, x * (end - start) / (new - 1), (end - start) / 2)
                return (offset + start) * (old - 1)
        raise Mismatch(f"{transform!r} is not a coordinate_transformation_mode")

    def clamped(self, place: Expr) -> Expr:
        return place.cast(INT64).clip(0, self.old - 1)


@operator("Upsample", since=7)
@operator("Resize", since=10)
def upsample(x: Tensor, scales: Tensor | list[float], *, mode: str) -> Tensor:
    return resize(
        x,
        scales=scales if isinstance(scales, Tensor) else x.tracer.constant(scales, FLOAT32),
        mode=mode.replace("bilinear", "linear"),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor_if_growing",
    )


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    shape: Tensor | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    **attributes: Any,
) -> Tensor:
    transform = coordinate_transformation_mode
    crops = transform == "tf_crop_and_resize"
    axes = [x.axis(axis) for axis in attributes.get("axes") or range(x.rank)]
    if shape is not None and shape.size != 0:
        stretches = _to_shape(x, axes, new_shape(shape), attributes.get("keep_aspect_ratio_policy"))
    elif scales is not None:
        stretches = _by_scales(x, axes, scales)
        # Against the text, PyTorch and onnxruntime both copy an image that gains no pixel.
        may_copy = mode in ("nearest", "linear") and not (crops or attributes.get("antialias"))
        if may_copy and _keeps_shape(x, stretches):
            return x
    else:
        raise Mismatch("it needs scales or sizes")
    if crops:
        regions = zip(stretches, _regions(roi, len(axes)), strict=True)
        stretches = [replace(s, region=region) for s, region in regions]
    stretches = [s for s in stretches if not _is_identity(x, s)]
    for stretch in stretches:
        if not x.env.decide(at_least(stretch.old, 1), likely=True):
            x.env.require(at_least(0, stretch.new), f"axis {stretch.axis} is empty")
            new = {s.axis: s.new for s in stretches}
            empty = (new.get(axis, size) for axis, size in enumerate(x.shape))
            return x.tracer.build(empty, lambda *_: const(0, x.dtype))

    if mode == "nearest":
        y = _nearest(x, stretches, transform, attributes["nearest_mode"])
    elif mode in ("linear", "cubic"):
        y = x if x.dtype.kind == "f" else x.cast(FLOAT64)
        # The last axis needs a gather, which should see few pixels. Smoothing is for shrinking.
        for stretch in stretches if attributes.get("antialias") else reversed(stretches):
            y = _interpolate(y, stretch, transform, mode, attributes)
        y = saturated(y, x.dtype)
    else:
        raise Mismatch(f"{mode!r} is not a mode")
    for stretch in stretches * crops:
        y = _extrapolate(y, stretch, attributes["extrapolation_value"])
    return y


def _by_scales(x: Tensor, axes: list[int], scales: Tensor) -> list[_Stretch]:
    fractions, stretches = x.env.fractions(scales.value), []
    if len(fractions) != len(axes):
        raise Mismatch(f"it has {len(fractions)} scales for {len(axes)} axes")
    for place, (axis, (top, bottom)) in enumerate(zip(axes, fractions, strict=True)):
        for part in top, bottom:
            x.env.require(at_least(part, 1), "its scales must be positive and finite")
        old = new = x.shape[axis]
        if x.env.decide(equal(top, bottom), likely=False):
            top = bottom = 1
        else:
            new = _scaled(old, top, bottom, row(scales.reshape(len(axes)), place))
        stretches.append(_Stretch(axis, old, new, top, bottom))
    return stretches


def _scaled(size: Size, top: Size, bottom: Size, scale: Tensor) -> Size:
    """`floor(size * scale)` in float32, where 10 * 0.7 reaches 7 but 100 * 1.05 stays below 105."""
    env = scale.env
    if scale.known is not None and isinstance(top, int) and isinstance(bottom, int):
        is_low = Fraction(scale.known.item()) < Fraction(top, bottom) * (1 - _MIN_HALF_ULP)
        if not (is_low and env.decide(equal(size % bottom, 0), likely=False)):
            return size * top // bottom
    if not env.decide(at_least(size, 1), likely=True):
        return 0
    if env.decide(equal(size * top, (size + 1) * bottom), likely=False):
        # Whether it gains its one pixel decides whether it is copied.
        return math.floor(
            np.float32(env.number(size)) * np.float32(env.number(top) / env.number(bottom))
        )
    return (scale.tracer.integers(size).cast(scale.dtype) * scale).cast(INT64).measured("size")


def _keeps_shape(x: Tensor, stretches: list[_Stretch]) -> bool:
    def keeps(s: _Stretch) -> bool:
        new = (
            s.new if isinstance(s.new, int) else s.old * s.top // s.bottom
        )  # which a guard can test
        return x.env.decide(equal(new, s.old), likely=False)

    wholes = (s.top // s.bottom for s in stretches)
    return all(n == 1 for n in wholes if isinstance(n, int)) and all(map(keeps, stretches))


def _regions(roi: Tensor | None, count: int) -> list[tuple[Expr, Expr] | None]:
    fractions = [] if roi is None else roi.env.fractions(roi.value)
    if roi is None or len(fractions) != 2 * count:
        raise Mismatch(f"its roi has {len(fractions)} numbers for {count} axes")
    bounds = roi.reshape(2, count).cast(FLOAT64)

    def is_whole(axis: int) -> bool:
        found = *fractions[axis], *fractions[count + axis]
        return all(
            roi.env.decide(equal(a, b), True) for a, b in zip(found, (0, 1, 1, 1), strict=True)
        )

    return [None if is_whole(n) else (bounds[0, n], bounds[1, n]) for n in range(count)]


def _to_shape(
    x: Tensor, axes: list[int], shape: Sequence[Size], policy: str | None
) -> list[_Stretch]:
    if len(shape) != len(axes):
        raise Mismatch(f"{sizes.show(shape)} are not sizes for {len(axes)} axes")
    olds = [x.shape[axis] for axis in axes]
    if policy in (None, "stretch"):
        return list(map(_Stretch, axes, olds, shape, shape, olds))
    top, bottom = shape[0], olds[0]
    for new, old in zip(shape, olds, strict=True):
        if x.env.decide(at_least(new * bottom, top * old), True) == (policy == "not_smaller"):
            top, bottom = new, old
    rounded = ((2 * old * top + bottom) // (2 * bottom) for old in olds)
    return [_Stretch(*row, top, bottom) for row in zip(axes, olds, rounded, strict=True)]


def _is_identity(x: Tensor, stretch: _Stretch) -> bool:
    if stretch.region:
        return False
    if stretch.axis < 2 and stretch.top != stretch.bottom:  # batch and channels seldom change
        return x.env.decide(equal(stretch.top, stretch.bottom), likely=x.rank > 2)
    return stretch.top == stretch.bottom


def _nearest(x: Tensor, stretches: list[_Stretch], transform: str, rounding: str) -> Tensor:
    def table(stretch: _Stretch) -> Tensor:
        def source(place: Size) -> Expr:
            at = stretch.source(place, transform)
            down, up = apply("floor", at), apply("ceil", at)
            choices = {
                "floor": down,
                "ceil": up,
                "round_prefer_floor": apply("ceil", at - 0.5),
                "round_prefer_ceil": apply("floor", at + 0.5),
                "floor_if_growing": where(index(stretch.top) < stretch.bottom, up, down),
            }
            if rounding not in choices:
                raise Mismatch(f"{rounding!r} is not a nearest_mode")
            return stretch.clamped(choices[rounding])

        return x.tracer.build([stretch.new], source)

    tables = {stretch.axis: table(stretch) for stretch in stretches}
    return x.tracer.build(
        (tables[axis].size if axis in tables else size for axis, size in enumerate(x.shape)),
        lambda *at: x[[tables[axis][i] if axis in tables else i for axis, i in enumerate(at)]],
    )


def _interpolate(
    x: Tensor, stretch: _Stretch, transform: str, mode: str, attributes: dict[str, Any]
) -> Tensor:
    tracer, axis, shrink = x.tracer, stretch.axis, const(1, FLOAT64)
    reach: Size = 1 if mode == "linear" else 2
    widening: Size = 0
    if attributes.get("antialias"):  # the filter widens by as much as the axis shrinks
        shrink = apply("min", const(stretch.top, FLOAT64) / stretch.bottom, 1)
        widening = sizes.positive(sizes.ceil_divide(reach * stretch.bottom, stretch.top) - reach)
        reach += widening

    def tap(place: Size, k: Size) -> Expr:
        return apply("floor", stretch.source(place, transform)) + const(k + 1 - reach, FLOAT64)

    def weight(place: Size, k: Size) -> Expr:
        at = tap(place, k)
        d = apply("abs", at - stretch.source(place, transform)) * shrink
        if mode == "linear":
            value = apply("max", 1 - d, 0)
        else:
            a = attributes["cubic_coeff_a"]
            far = where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0)
            value = where(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1, far)
        inside = stretch.clamped(at).equals(at.cast(INT64))
        return where(inside, value, 0) if attributes.get("exclude_outside") else value

    table = stretch.new, 2 * reach
    places = tracer.build(table, lambda place, k: stretch.clamped(tap(place, k)))
    raw = tracer.build(table, weight)
    weights = (raw / raw.sum(1, keepdims=True)).cast(x.dtype)

    def term(*at: Size) -> Expr:
        entry = at[axis], at[-1]
        share = x[*at[:axis], places[entry], *at[axis + 1 : -1]] * weights[entry]
        # A widened filter has spare taps outside its window, and a NaN there must not count.
        return where(weights[entry].equals(0), 0, share) if widening != 0 else share

    return tracer.fold((*x.shape[:axis], stretch.new, *x.shape[axis + 1 :]), table[1:], "add", term)


def _extrapolate(y: Tensor, stretch: _Stretch, value: float) -> Tensor:
    def inside(place: Size, *_: Size) -> Expr:
        at = stretch.source(place, "tf_crop_and_resize")
        return (at >= 0) & (at <= stretch.old - 1)

    mask = y.tracer.build([stretch.new, *[1] * (y.rank - stretch.axis - 1)], inside)
    fill = saturated(y.tracer.constant(value, FLOAT64), y.dtype)
    return elementwise(where, mask, y, fill)
