"""Functions that make vectors, or move data between their lanes."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from onnxjit.codegen.cpu.simd.memory import gather, leading, masked_load
from onnxjit.codegen.cpu.simd.module import target_of
from onnxjit.codegen.llvm.builtin import Typed, Vector, builtin, element, lanewise
from onnxjit.codegen.llvm.registers import I64, Pointer, Reg, call, join, llvm_type
from onnxjit.ir.ordinals import integer_type
from onnxjit.ir.types import INT64


@builtin
def iota(lanes: Any) -> Typed:
    """0, 1, 2 and so on."""
    count = lanes.literal_value
    return Vector(INT64, count), lambda _: llvm_type(INT64, count)(list(range(count)))


@builtin
def repeat_bytes(word: Any, lanes: Any) -> Typed:
    """Fills a vector with the bytes of a word. Broadcasting a word is free; a byte is not."""
    uint8, count = np.dtype(np.uint8), lanes.literal_value
    return Vector(uint8, count), lambda x, _: x.splat(count // x.dtype.itemsize).view(uint8)


@builtin
def from_each_group(vector: Any, member: Any, size: Any) -> Typed:
    """Fills each run of `size` lanes with its own lane number `member`."""
    step = size.literal_value
    order = [lane // step * step + member.literal_value for lane in range(vector.lanes)]
    return vector, lambda x, *_: x.shuffle(order)


@builtin
def look_up(table: Any, offset: Any, index: Any, size: Any) -> Typed:
    """`table[offset + index]`, for indices below `size`, a power of two.

    Small tables are permuted in registers. At least one whole vector of the table must be readable.
    """
    dtype, entries = element(table), size.literal_value

    def emit(base: Pointer, at: Reg, indices: Reg, _: Reg) -> Reg:
        target = target_of(base.builder)
        native, is_small = target.lanes_of(dtype), dtype.itemsize * entries <= 256
        permutes = target.has_avx512 or (target.has_avx2 and is_small and native > 4)
        if not permutes:
            return gather(base + at, indices.view(np.dtype(f"u{indices.dtype.itemsize}")))
        pieces = indices.cast(integer_type(dtype)).pieces(native)
        return join([_permute(base + at, piece, entries) for piece in pieces])

    return Vector(dtype, index.lanes), emit


def _permute(table: Pointer, index: Reg, entries: int) -> Reg:
    """Picks by the low bits of each index, and between halves of a larger table by the next."""
    lanes, size, target = index.lanes or 0, index.dtype.itemsize, target_of(index.builder)
    within_16_bytes = size == 1 and not target.has_byte_permutes
    if entries > (16 if within_16_bytes else 2 * lanes if target.has_avx512 else lanes):
        half = entries // 2
        low, high = _permute(table, index, half), _permute(table + half, index, half)
        return (index & half).compare("!=", 0).select(high, low)
    if entries == 1:
        return table.load().splat(lanes)
    low = table.load(lanes)
    if within_16_bytes:
        name = "avx512.pshuf.b.512" if target.has_avx512 else "avx2.pshuf.b"
        operands = [join([table.load(16)] * (lanes // 16)), index & 15]
    elif entries > lanes:
        name = f"avx512.vpermi2var.{ {1: 'qi', 4: 'd', 8: 'q'}[size] }.512"
        operands = [low, index, (table + lanes).load(lanes)]
    else:
        wide = f"avx512.permvar.{ {1: 'qi', 4: 'si', 8: 'di'}[size] }.512"
        name, operands = wide if target.has_avx512 else "avx2.permd", [low, index]
    values = (operand.view(index.dtype).value for operand in operands)
    picked = call(index.builder, f"llvm.x86.{name}", index.value.type, *values)
    return index.holding(picked).view(table.dtype)


@builtin
def as_bits(mask: Any) -> Typed:
    """A vector of bools as an integer, the first lane lowest."""

    def emit(bools: Reg) -> Any:
        builder = bools.builder
        return builder.zext(builder.bitcast(bools.value, ir.IntType(mask.lanes)), I64)

    return types.int64, emit


@lanewise
def lowest_bit(word: Reg) -> Reg:
    """The place of the lowest 1, which there must be."""
    return word.holding(call(word.builder, "llvm.cttz.i64", I64, word.value, ir.IntType(1)(1)))


count_bits = lanewise(lambda x: x.intrinsic("ctpop"))


@builtin
def transpose(
    source: Any, stride: Any, rows: Any, columns: Any, target: Any, pitch: Any, size: Any
) -> Typed:
    """Writes a whole square of `size` to `target`, from what there is of it at `source`."""
    count = size.literal_value

    def emit(
        base: Pointer, step: Reg, height: Reg, width: Reg, out: Pointer, out_step: Reg, _: Reg
    ) -> None:
        mask = leading(width, count)
        starts = ((height > row).select(step * row, 0) for row in range(count))
        square = [masked_load(base + start, mask).cast(out.dtype) for start in starts]
        for bit in (1 << n for n in range(count.bit_length() - 1)):
            # Each round swaps one bit of a row's number with that of a lane's.
            low = [count + lane - bit if lane & bit else lane for lane in range(count)]
            orders = low, [lane + bit for lane in low]
            square = [
                square[row & ~bit].shuffle(orders[row & bit > 0], square[row | bit])
                for row in range(count)
            ]
        for row, vector in enumerate(square):
            (out + out_step * row).store(vector)

    return types.void, emit
