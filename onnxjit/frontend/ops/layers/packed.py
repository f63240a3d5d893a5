"""DequantizePacked: GGUF's block formats, each as an expression for one element of a block."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from onnxjit.errors import UnsupportedError
from onnxjit.frontend import formats
from onnxjit.frontend.protos import element_type
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, apply, index, where
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import FLOAT32, INT32, INT64, Mismatch

_NONLINEAR = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
_TWICE_FLOAT4 = 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12


@dataclass(frozen=True)
class Block:
    """The bytes of one block of packed weights."""

    data: Tensor
    start: Size

    def byte(self, at: Size) -> Expr:
        return self.data[self.start + at].cast(INT32)

    def signed(self, at: Size) -> Expr:
        return (self.byte(at) ^ 128) - 128

    def half(self, at: int) -> Expr:
        bits = (self.byte(at) | self.byte(at + 1) << 8).cast(np.dtype(np.uint16))
        return formats.decode(bits.view(np.dtype(np.float16)))

    def single(self, at: int) -> Expr:
        low, high = (self.byte(at + n) | self.byte(at + n + 1) << 8 for n in (0, 2))
        return (low | high << 16).view(FLOAT32)

    def field(self, at: int, bits: int, run: int, number: Size) -> Expr:
        """Fields fill the low bits of `run` bytes, then their next bits, and so on."""
        plane, per_byte = number // run, 8 // bits
        byte = self.byte(at + plane // per_byte * run + number % run)
        return byte >> index(plane % per_byte * bits).cast(INT32) & (1 << bits) - 1

    def among(self, values: tuple[int, ...], code: Expr) -> Expr:
        return self.data.tracer.constant(values, FLOAT32)[code.cast(INT64)]


def _times(scale: Expr, *factors: Expr) -> Expr:
    for factor in factors:
        scale *= factor.cast(FLOAT32)
    return scale


def _five_bits(b: Block, at: int, j: Size) -> Expr:
    return b.field(at + 4, 4, 16, j) | b.field(at, 1, 1, j) << 4


def _two_level(b: Block, j: Size, level: Expr) -> Expr:
    """Each 32 elements have a 6-bit scale and minimum. The later four borrow spare high bits."""
    group = j // 32
    last = b.byte(12 + group % 4)
    scale, least = (
        where(index(group) < 4, first & 63, nibble | first >> 6 << 4)
        for first, nibble in (
            (b.byte(4 + group % 4), last & 15),
            (b.byte(8 + group % 4), last >> 4),
        )
    )
    return _times(b.half(0), scale, level) - _times(b.half(2), least)


def _q2_k(b: Block, j: Size) -> Expr:
    both = b.byte(j // 16)
    return _times(b.half(80), both & 15, b.field(16, 2, 32, j)) - _times(b.half(82), both >> 4)


def _q3_k(b: Block, j: Size) -> Expr:
    scale = b.field(96, 4, 8, j // 16) | b.field(104, 2, 4, j // 16) << 4
    return _times(b.half(108), scale - 32, (b.field(32, 2, 32, j) | b.field(0, 1, 32, j) << 2) - 4)


def _q6_k(b: Block, j: Size) -> Expr:
    level = b.field(0, 4, 64, j) | b.field(128, 2, 32, j) << 4
    return _times(b.half(208), b.signed(192 + j // 16), level - 32)


def _iq4_xs(b: Block, j: Size) -> Expr:
    scale = b.field(4, 4, 1, j // 32) | b.field(2, 2, 1, j // 32) << 4
    return _times(b.half(0), scale - 32, b.among(_NONLINEAR, b.field(8, 4, 16, j)))


def _mxfp4(b: Block, j: Size) -> Expr:
    power = b.byte(0)
    half_scale = where(power < 2, apply("shl", 1 << 21, power), power - 1 << 23).view(FLOAT32)
    return half_scale * b.among(_TWICE_FLOAT4, b.field(1, 4, 16, j))


# A block's elements, its bytes, and its element j.
FORMATS: dict[str, tuple[int, int, Callable[[Block, Size], Expr]]] = {
    "q1_0": (128, 18, lambda b, j: _times(b.half(0), 2 * b.field(2, 1, 1, j) - 1)),
    "q2_0": (64, 18, lambda b, j: _times(b.half(0), b.field(2, 2, 1, j) - 1)),
    "q4_0": (32, 18, lambda b, j: _times(b.half(0), b.field(2, 4, 16, j) - 8)),
    "q4_1": (32, 20, lambda b, j: _times(b.half(0), b.field(4, 4, 16, j)) + b.half(2)),
    "q5_0": (32, 22, lambda b, j: _times(b.half(0), _five_bits(b, 2, j) - 16)),
    "q5_1": (32, 24, lambda b, j: _times(b.half(0), _five_bits(b, 4, j)) + b.half(2)),
    "q8_0": (32, 34, lambda b, j: _times(b.half(0), b.signed(2 + j))),
    "q8_1": (32, 36, lambda b, j: _times(b.half(0), b.signed(4 + j))),
    "q2_k": (256, 84, _q2_k),
    "q3_k": (256, 110, _q3_k),
    "q4_k": (256, 144, lambda b, j: _two_level(b, j, b.field(16, 4, 32, j))),
    "q5_k": (
        *(256, 176),
        lambda b, j: _two_level(b, j, b.field(48, 4, 32, j) | b.field(16, 1, 32, j) << 4),
    ),
    "q6_k": (256, 210, _q6_k),
    "q8_k": (256, 292, lambda b, j: _times(b.single(0), b.signed(4 + j))),
    "iq4_nl": (32, 18, lambda b, j: b.half(0) * b.among(_NONLINEAR, b.field(2, 4, 16, j))),
    "iq4_xs": (256, 136, _iq4_xs),
    "tq2_0": (256, 66, lambda b, j: _times(b.half(64), b.field(0, 2, 32, j) - 1)),
    "mxfp4": (32, 17, _mxfp4),
}


@operator("DequantizePacked", since=29, raw=True)
def dequantize_packed(x: Tensor, *, format: str, shape: list[int], output_dtype: int) -> Tensor:
    known = {f"gguf:{name}": layout for name, layout in FORMATS.items()}
    if format not in known:
        raise UnsupportedError(f"the format {format!r} is not among {', '.join(known)}.")
    elements, size, element = known[format]
    if not shape or min(shape) < 0 or shape[-1] % elements or x.dtype != np.uint8:
        raise Mismatch(f"it needs bytes, and a shape that ends in a multiple of {elements}")
    blocks = sizes.product(shape) // elements
    x.require_shape((blocks * size,), "input")
    y = x.tracer.build((blocks, elements), lambda n, j: element(Block(x, n * size), j))
    return y.reshape(*shape).cast(element_type(output_dtype))
