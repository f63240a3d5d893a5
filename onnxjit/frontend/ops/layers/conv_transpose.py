"""ConvTranspose. Ordinary convolutions give the phases of its stride, which are then interleaved.

Output `q * stride + r`, in phase `r`, sums `x[q - j] * w[t]` wherever
`t * dilation == j * stride + r`. Phases may differ in their taps. Zero weights cannot even them
out, since zero times NaN is NaN.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from onnxjit.frontend.ops.arithmetic.linear import matmul
from onnxjit.frontend.ops.layers.convolutions import convolve, finish, fixed_weights
from onnxjit.frontend.ops.layers.windows import auto_pad, declared_windows, padded_by
from onnxjit.frontend.ops.tensors.padding import pad_axis
from onnxjit.frontend.ops.tensors.shapes import concat
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Body, Tensor
from onnxjit.ir import sizes
from onnxjit.ir.conv import Window
from onnxjit.ir.expr import Expr, index, where
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import Mismatch
from onnxjit.support import limits

# Up to this many outputs, a convolution for each run of phases would leave most lanes idle.
MAX_NARROW = 8


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor, w: Tensor, bias: Tensor | None = None, *, group: int, **attributes: Any
) -> Tensor:
    w, (channels, per_group, *taps) = fixed_weights(x, w, group)
    problem = f"weights {sizes.show(w.shape)} in {group} groups do not fit {sizes.show(x.shape)}"
    x.env.require(equal(x.shape[1], channels), problem)
    x.env.require(equal(channels % group, 0), problem)
    crops, lengths = zip(*_transposed_windows(x, taps, attributes), strict=True)
    limits.check_table(group * math.prod(crop.stride for crop in crops), "a table of phases")
    places = [
        sizes.ceil_divide(n + v.before, v.stride) for v, n in zip(crops, lengths, strict=True)
    ]
    runs = list(map(_runs_of_phases, crops, x.shape[2:], places))

    phase: Body
    if all(len(along[0].phases) == crop.stride for along, crop in zip(runs, crops, strict=True)):
        phase = _in_order(_convolve_phases(x, w, [along[0] for along in runs], group), crops, group)
    elif _suits_overlap_add(x, w, crops, group):
        phase = _in_order(_overlap_add(x, w, crops, places), crops, group)
    else:
        phase = _run_by_run(x, w, crops, runs, group)

    def interleaved(n: Size, *at: Size) -> Expr:
        uncropped = [(i + crop.before, crop.stride) for i, crop in zip(at, crops, strict=False)]
        q, r = zip(*((p // s, p % s) for p, s in uncropped), strict=True)
        return phase(n, *q, at[-2], *r, at[-1])

    shape = (x.shape[0], *lengths)
    grouped = x.tracer.build((*shape, group, per_group), interleaved)
    return finish(grouped.reshape(*shape, group * per_group), bias)


class _Run(NamedTuple):
    """Phases of one axis of a ConvTranspose that read the same inputs."""

    window: Window
    phases: list[int]
    first: int  # tap of the first phase; those of the others follow it
    step: int  # between the taps of one phase


def _runs_of_phases(crop: Window, size: Size, places: Size) -> list[_Run]:
    """Each window makes `places` outputs of `size` inputs. A phase with no taps is in no run."""
    common = math.gcd(crop.stride, crop.dilation)
    step, dilation = crop.stride // common, crop.dilation // common

    def window(first: int) -> Window:
        taps, lag = len(range(first, crop.taps, step)), first * crop.dilation // crop.stride
        return Window(taps, 1, dilation, lag + (taps - 1) * dilation, places - size - lag)

    runs = []
    for shared, members in itertools.groupby(range(min(crop.taps, step)), window):
        firsts = list(members)
        runs.append(
            _Run(shared, [t * crop.dilation % crop.stride for t in firsts], firsts[0], step)
        )
    return runs


def _convolve_phases(x: Tensor, w: Tensor, runs: Sequence[_Run], group: int) -> Tensor:
    """For one run of each axis. The result's channels count through groups, phases and outputs."""
    count, depth = len(runs), w.shape[0] // group

    def weight(*at: Size) -> Expr:
        j, (c, g), r, o = at[:count], at[count : count + 2], at[count + 2 : -1], at[-1]
        triples = zip(runs, j, r, strict=True)
        tap = (run.first + p + (run.window.taps - 1 - k) * run.step for run, k, p in triples)
        return w[g * depth + c, o, *tap]

    leading = (*(run.window.taps for run in runs), depth)
    columns = (group, *(len(run.phases) for run in runs), w.shape[1])
    weights = x.tracer.build(leading + columns, weight).reshape(*leading, sizes.product(columns))
    return convolve(x, weights, [run.window for run in runs], group)


def _run_by_run(
    x: Tensor, w: Tensor, crops: Sequence[Window], runs: Sequence[Sequence[_Run]], group: int
) -> Body:
    """A convolution for each choice of runs. A table finds each phase among their channels."""
    blocks = np.full((group, *(crop.stride for crop in crops)), -1)
    parts, count, per_group = [], 0, w.shape[1]
    for chosen in itertools.product(*runs):
        parts.append(_convolve_phases(x, w, chosen, group))
        for at in itertools.product(range(group), *(run.phases for run in chosen)):
            blocks[at], count = count, count + 1
    places = parts[0].shape[:-1]
    if (blocks < 0).any():
        parts.append(x.tracer.constant(0, x.dtype).expand((*places, per_group)))
        blocks[blocks < 0], count = count, count + 1
    y, table = concat(*parts, axis=-1).reshape(*places, count, per_group), x.tracer.constant(blocks)
    return lambda *at: y[*at[: len(places)], table[at[len(places) : -1]], at[-1]]


def _suits_overlap_add(x: Tensor, w: Tensor, crops: Sequence[Window], group: int) -> bool:
    is_plain = group == 1 and all(crop.dilation == 1 for crop in crops)
    is_narrow = is_plain and x.env.number(w.shape[1]) <= MAX_NARROW
    return is_narrow and all(x.env.decide(at_least(size, 1), True) for size in x.shape[2:])


def _overlap_add(x: Tensor, w: Tensor, crops: Sequence[Window], places: Sequence[Size]) -> Tensor:
    """Every phase, from one product with all the taps as its columns, which fill a vector."""
    tracer, count = x.tracer, len(crops)
    steps = tuple(-(-crop.taps // crop.stride) for crop in crops)
    width = w.shape[1] * math.prod(crop.stride for crop in crops)

    def by_step(kernel: Tensor) -> Tensor:
        """As `[channel, *steps, phases and outputs]`, with zeros where there is no tap."""
        for axis, (crop, n) in enumerate(zip(crops, steps, strict=True), 2):
            kernel = pad_axis(kernel, axis, 0, n * crop.stride - crop.taps)
        split = (size for crop, n in zip(crops, steps, strict=True) for size in (n, crop.stride))
        kernel = kernel.reshape(*kernel.shape[:2], *split)
        kernel = kernel.transpose(0, *range(2, kernel.rank, 2), *range(3, kernel.rank, 2), 1)
        return kernel.reshape(kernel.shape[0], *steps, width)

    is_tap = by_step(tracer.constant(1, x.dtype).expand((1, *w.shape[1:])))
    terms = matmul(x.moved(1, -1), by_step(w).reshape(w.shape[0], is_tap.size))
    terms = terms.reshape(*terms.shape[:-1], *steps, width)

    def term(n: Size, *at: Size) -> Expr:
        q, column, j = at[:count], at[count], at[count + 1 :]
        exists, sources = is_tap[0, *j, column] > 0, []
        for place, lag, size in zip(q, j, x.shape[2:], strict=True):
            exists &= index(place - lag).within(size)
            sources.append(index(place - lag).clip(0, size - 1))
        return where(exists, terms[n, *sources, *j, column], 0)

    return tracer.fold((x.shape[0], *places, width), steps, "add", term)


def _in_order(y: Tensor, crops: Sequence[Window], group: int) -> Body:
    """Reads a result whose channels count through groups, all phases and outputs."""
    strides = [crop.stride for crop in crops]
    y = y.reshape(*y.shape[:-1], group, *strides, y.shape[-1] // (group * math.prod(strides)))
    return lambda *at: y[at]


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
            if x.env.decide(at_least(total, 0), likely=window.span >= window.stride):
                window = padded_by(window, total, more_after=mode == "SAME_UPPER")
            else:  # what the kernel does not reach goes at the end, as output_padding does
                window = window._replace(before=0, after=total)
        length = full - window.before - window.after
        x.env.require(at_least(length, 0), f"its pads leave an output of size {length}")
        found.append((window, length))
    return found
