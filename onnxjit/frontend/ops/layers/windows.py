"""Reads the attributes that convolution and pooling share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from onnxjit.errors import UnsupportedError
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.conv import Window
from onnxjit.ir.guard import at_least
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import Mismatch
from onnxjit.support import limits


def declared_windows(x: Tensor, taps: Sequence[int], attributes: Mapping[str, Any]) -> list[Window]:
    """With the padding that `pads` states, whatever `auto_pad` says."""
    count = x.rank - 2
    strides, dilations = (attributes.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = attributes.get("pads") or [0] * 2 * count
    if count < 1 or not len(taps) == len(strides) == len(dilations) == len(pads) / 2 == count:
        raise Mismatch(f"its kernel, strides, dilations or pads do not fit {sizes.show(x.shape)}")
    if min(*taps, *strides, *dilations) < 1 or min(pads) < 0:
        raise Mismatch("its kernel, strides and dilations must be positive, and no pad negative")
    if max(*taps, *strides, *dilations, *pads) > limits.WINDOW:
        raise UnsupportedError(f"its window is too large: the limit is {limits.WINDOW:,}.")
    return list(map(Window, taps, strides, dilations, pads[:count], pads[count:]))


def windows(x: Tensor, taps: Sequence[int], attributes: Mapping[str, Any]) -> list[Window]:
    found = []
    for window, size in zip(declared_windows(x, taps, attributes), x.shape[2:], strict=True):
        mode = auto_pad(attributes)
        if mode.startswith("SAME"):
            total = (
                (sizes.ceil_divide(size, window.stride) - 1) * window.stride + window.span - size
            )
            if window.span < window.stride and not x.env.decide(at_least(total, 0), False):
                total = 0
            window = padded_by(window, total, more_after=mode == "SAME_UPPER")
        elif mode == "VALID":
            window = window._replace(before=0, after=0)
        problem = f"a window of {window.span} does not fit a size of {size}"
        x.env.require(at_least(window.outputs(size), 0), problem)
        found.append(window)
    return found


def auto_pad(attributes: Mapping[str, Any]) -> str:
    mode = attributes.get("auto_pad") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Mismatch(f"{mode!r} is not a kind of auto_pad")
    return mode


def padded_by(window: Window, total: Size, more_after: bool) -> Window:
    before = total // 2 if more_after else total - total // 2
    return window._replace(before=before, after=total - before)
