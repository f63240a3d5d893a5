"""Operators that read an image at coordinates from data."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from onnxjit.frontend.ops.arithmetic.casts import saturated
from onnxjit.frontend.ops.arithmetic.linear import matmul
from onnxjit.frontend.ops.layers.windows import windows
from onnxjit.frontend.ops.tensors.indexing import checked, column
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, elementwise
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, apply, const, index, where
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import FLOAT32, FLOAT64, INT64, Mismatch

_TAPS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}


class _Taps(NamedTuple):
    """Along one axis, the pixels that make up each sample, on a last axis, and their weights."""

    places: Tensor
    weights: Tensor


def _taps(
    points: Tensor, size: Size, count: int, padding: str = "zeros", aligned: int = 0
) -> _Taps:
    points.env.require(at_least(size, 1), "its image is empty")

    def pixel(*at: Size) -> Expr:
        point = points[at[:-1]]
        return (
            apply("rint", point)
            if count == 1
            else apply("floor", point) + (at[-1] + 1 - count // 2)
        )

    def place(*at: Size) -> Expr:
        whole = pixel(*at).clip(-(2.0**40), 2.0**40).cast(INT64)
        if padding == "reflection":  # about the outer pixels' centres, or their edges
            period = 2 * size - 2 * bool(aligned)
            phase = apply("remainder", where(whole < 0, -whole - (not aligned), whole), period)
            whole = apply("min", phase, period - (not aligned) - phase)
        return whole.clip(0, size - 1)

    def weight(*at: Size) -> Expr:
        d = apply("abs", points[at[:-1]] - pixel(*at))
        near, far = (d * 1.25 - 2.25) * d * d + 1, ((d * -0.75 + 3.75) * d - 6) * d + 3
        share = {1: const(1, d.dtype), 2: 1 - d, 4: where(d <= 1, near, far)}[count]
        return where(pixel(*at).within(size), share, 0) if padding == "zeros" else share

    shape = (*points.shape, count)
    return _Taps(points.tracer.build(shape, place), points.tracer.build(shape, weight))


def _term(
    x: Tensor, leading: Sequence[Size | Expr], axes: Sequence[_Taps], at: Sequence[Sequence[Size]]
) -> Expr:
    """One weighted pixel. A weight of 0 also hides a NaN."""
    pairs = list(zip(axes, at, strict=True))
    weight = functools.reduce(Expr.__mul__, (axis.weights[own] for axis, own in pairs))
    value = x[*leading, *(axis.places[own] for axis, own in pairs)]
    return where(weight.equals(0), 0, weight * value.cast(weight.dtype))


@operator("GridSample", since=16)
def grid_sample(
    x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int
) -> Tensor:
    if mode not in _TAPS or x.rank < 3 or grid.rank != x.rank:
        raise Mismatch(f"cannot sample {x.value.type} at {grid.value.type} in mode {mode!r}")
    grid.require_shape((x.shape[0], *grid.shape[1:-1], x.rank - 2), "grid")
    grid, axes = grid.cast(x.dtype if x.dtype.kind == "f" else FLOAT64), []
    for number, size in enumerate(x.shape[2:]):
        unit = column(grid, x.rank - 3 - number) + 1
        points = unit / 2 * (size - 1) if align_corners else (unit * size - 1) / 2
        axes.append(_taps(points, size, _TAPS[mode], padding_mode, align_corners))

    def term(n: Size, c: Size, *at: Size) -> Expr:
        return _term(x, (n, c), axes, [(n, *at[: len(axes)], k) for k in at[len(axes) :]])

    shape = (*x.shape[:2], *grid.shape[1:-1])
    return saturated(x.tracer.fold(shape, (_TAPS[mode],) * len(axes), "add", term), x.dtype)


@operator("DeformConv", since=19)
def deformable_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int,
    offset_group: int,
    **attributes: Any,
) -> Tensor:
    tracer, problem = x.tracer, f"weights {sizes.show(w.shape)} do not fit {sizes.show(x.shape)}"
    if w.rank != x.rank or x.rank < 3 or min(group, offset_group) < 1:
        raise Mismatch(problem)
    filters, depth, *kernel = map(x.env.number, w.shape)
    sliding, (images, channels), count = (
        windows(x, kernel, attributes),
        x.shape[:2],
        math.prod(kernel),
    )
    for rest in channels - depth * group, filters % group, channels % offset_group:
        x.env.require(equal(rest, 0), problem)
    out = tuple(v.outputs(size) for v, size in zip(sliding, x.shape[2:], strict=True))
    offsets.require_shape((images, offset_group * count * len(out), *out), "offset")
    mask = mask or tracer.constant(1, x.dtype).expand((images, offset_group * count, *out))
    mask.require_shape((images, offset_group * count, *out), "mask")

    def taps(axis: int) -> _Taps:
        def point(n: Size, g: Size, k: Size, *at: Size) -> Expr:
            regular = sliding[axis].source(at[axis], sizes.unravel(k, tuple(kernel))[axis])
            return offsets[n, (g * count + k) * len(out) + axis, *at] + regular

        return _taps(tracer.build((images, offset_group, count, *out), point), x.shape[2 + axis], 2)

    axes = list(map(taps, range(len(out))))

    def term(n: Size, c: Size, k: Size, *rest: Size) -> Expr:
        g, at, corner = c // (depth * group // offset_group), rest[: len(out)], rest[len(out) :]
        return (
            _term(x, (n, c), axes, [(n, g, k, *at, j) for j in corner])
            * mask[n, g * count + k, *at]
        )

    patches = tracer.fold((images, channels, count, *out), (2,) * len(out), "add", term)
    patches = patches.reshape(images, group, depth * count, sizes.product(out))
    y = matmul(w.reshape(group, filters // group, depth * count), patches).reshape(
        images, filters, *out
    )
    return y if bias is None else y + bias.reshape(bias.size, *[1] * len(out))


@operator("RoiAlign", since=10)
def roi_align(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "",
) -> Tensor:
    tracer, regions, bins = x.tracer, images.size, (output_height, output_width)
    _check_regions(x, rois, (regions, 4), bins)
    images, centred = (
        checked(images.reshape(regions), x.shape[0]),
        coordinate_transformation_mode == "half_pixel",
    )
    corners = rois.cast(x.dtype) * spatial_scale - 0.5 * centred

    def taps(axis: int) -> tuple[_Taps, Tensor]:
        """Also the number of samples in each region's bins."""
        start, size = column(corners, 1 - axis), x.shape[2 + axis]
        length = column(corners, 3 - axis) - start
        step = (length if centred else length.map(lambda v: apply("max", v, 1))) / bins[axis]
        samples = step.map(
            lambda v: const(sampling_ratio, x.dtype) if sampling_ratio > 0 else apply("ceil", v)
        )
        most = (
            sampling_ratio
            if sampling_ratio > 0
            else 1
            + (samples.max(0).cast(INT64).map(lambda v: apply("max", v, 1)) - 1).measured("samples")
        )

        def point(r: Size, b: Size, k: Size) -> Expr:
            """Spare samples lie outside for a sum, and repeat the last for a maximum."""
            nth = apply("min", const(k, x.dtype), samples[r] - 1)
            at = start[r] + step[r] * b + (nth + 0.5) * step[r] / samples[r]
            counts = (at >= -1) & (at <= size) & (samples[r] > (k if mode == "avg" else 0))
            return where(counts, at.clip(0, size - 1), -2)

        return _taps(tracer.build((regions, bins[axis], most), point), size, 2), samples

    (down, tall), (across, broad) = map(taps, (0, 1))

    def term(r: Size, c: Size, i: Size, j: Size, *at: Size) -> Expr:
        return _term(x, (images[r], c), (down, across), [(r, i, *at[:2]), (r, j, *at[2:])])

    extents = (*down.places.shape[2:], *across.places.shape[2:])
    y = tracer.fold((regions, x.shape[1], *bins), extents, "add" if mode == "avg" else "max", term)
    counts = (tall * broad).map(lambda v: apply("max", v, 1)).reshape(regions, 1, 1, 1)
    return y / counts if mode == "avg" else y


@operator("MaxRoiPool")
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: list[int], spatial_scale: float
) -> Tensor:
    tracer, regions = x.tracer, rois.shape[rois.axis(0)]
    _check_regions(x, rois, (regions, 5), pooled_shape)
    images = checked(column(rois, 0).cast(INT64), x.shape[0])
    corners = (rois * spatial_scale).map(
        lambda v: where(v < 0, apply("ceil", v - 0.5), apply("floor", v + 0.5))
    )

    def spans(axis: int) -> tuple[Tensor, Tensor, Size]:
        """Each bin's first pixel and number of pixels, and the largest number."""
        start, bins = column(corners, 2 - axis), pooled_shape[axis]
        step = (column(corners, 4 - axis) - start + 1).map(lambda v: apply("max", v, 1)).cast(
            FLOAT32
        ) / bins

        def edge(rounding: str, shift: int) -> Tensor:
            edges = tracer.build(
                (regions, bins),
                lambda r, b: apply(rounding, step[r] * (b + shift)) + start[r].cast(FLOAT32),
            )
            return edges.cast(INT64).map(lambda v: v.clip(0, x.shape[2 + axis]))

        first = edge("floor", 0)
        counts = edge("ceil", 1) - first
        return first, counts, counts.max([0, 1]).measured("pixels")

    (top, tall, height), (left, broad, width) = map(spans, (0, 1))

    def pixel(r: Size, c: Size, i: Size, j: Size, u: Size, v: Size) -> Expr:
        row = (top[r, i] + apply("min", index(u), tall[r, i] - 1)).clip(0, x.shape[2] - 1)
        across = (left[r, j] + apply("min", index(v), broad[r, j] - 1)).clip(0, x.shape[3] - 1)
        return x[images[r], c, row, across]

    peaks = tracer.fold((regions, x.shape[1], *pooled_shape), (height, width), "max", pixel)
    filled = tracer.build(
        (regions, 1, *pooled_shape), lambda r, _, i, j: (tall[r, i] > 0) & (broad[r, j] > 0)
    )
    return elementwise(lambda any_pixel, peak: where(any_pixel, peak, 0), filled, peaks)


def _check_regions(x: Tensor, rois: Tensor, shape: tuple[Size, int], bins: Sequence[int]) -> None:
    if x.rank != 4 or len(bins) != 2 or min(bins) < 1:
        raise Mismatch(f"cannot pool shape {sizes.show(x.shape)} into {sizes.show(bins)} bins")
    rois.require_shape(shape, "rois")
