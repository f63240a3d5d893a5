"""Operators that make images, out of files and out of patches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from onnxjit.errors import UnsupportedError
from onnxjit.frontend.ops.layers.windows import windows
from onnxjit.frontend.ops.tensors.indexing import flat
from onnxjit.frontend.ops.tensors.shapes import new_shape
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, numbers
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, const, index, where
from onnxjit.ir.guard import at_least
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import BOOL, Mismatch, TensorType


@operator("ImageDecoder", since=20, runs="host")
def decode_image(x: Tensor, *, pixel_format: str) -> Tensor:
    try:
        from onnxjit.ir.host import images
    except ImportError:
        raise UnsupportedError("it needs Pillow. Install onnxjit[images].") from None
    height, width = (sizes.of(x.env.fresh(name)) for name in ("height", "width"))
    kind = TensorType(np.dtype(np.uint8), (height, width, 1 if pixel_format == "Grayscale" else 3))
    return x.tracer.host(images.decode_image, [x], kind, pixel_format=pixel_format)


@operator("Col2Im", since=18)
def columns_to_image(
    x: Tensor, image_shape: Tensor, block_shape: Tensor, **attributes: Any
) -> Tensor:
    """Each pixel sums the taps that land on it."""
    sides, block = new_shape(image_shape), numbers(block_shape)
    if x.rank != 3 or min(block, default=0) < 1:
        raise Mismatch(f"cannot fold shape {sizes.show(x.shape)} in blocks of {block}")
    taps = math.prod(block)
    shape = (x.shape[0], x.shape[1] // taps, *sides)
    sliding = windows(x.tracer.constant(0).expand(shape), block, attributes)
    grid = tuple(window.outputs(side) for window, side in zip(sliding, sides, strict=True))
    x.require_shape((shape[0], shape[1] * taps, sizes.product(grid)), "input")
    x.env.require(at_least(x.shape[2], 1), "it has no blocks")

    def term(n: Size, c: Size, *at: Size) -> Expr:
        tap, lands, blocks = at[len(sides) :], const(True, BOOL), []
        for window, count, place, k in zip(sliding, grid, at, tap, strict=False):
            blocks.append(index((place - window.source(0, k)) // window.stride).clip(0, count - 1))
            lands &= (blocks[-1] * window.stride + window.source(0, k)).equals(place)
        return where(lands, x[n, c * taps + flat(tap, tuple(block)), flat(blocks, grid)], 0)

    return x.tracer.fold(shape, tuple(block), "add", term)
