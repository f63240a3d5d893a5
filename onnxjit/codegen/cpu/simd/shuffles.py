"""Functions that make vectors, or move data between their lanes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from onnxjit.codegen.cpu import machine
from onnxjit.codegen.cpu.simd.builtin import Typed, Vector, builtin, element
from onnxjit.codegen.cpu.simd.memory import gather, leading, masked_load
from onnxjit.codegen.cpu.simd.registers import Pointer, Reg, call, join, llvm_type
from onnxjit.ir.ordinals import integer_type
from onnxjit.ir.types import INT64


@builtin
def splat(value: Any, lanes: Any) -> Typed:
    return Vector(element(value), lanes.literal_value), lambda x, _: x.splat(lanes.literal_value)


@builtin
def iota(lanes: Any) -> Typed:
    """0, 1, 2 and so on."""
    count = lanes.literal_value
    return Vector(INT64, count), lambda _: llvm_type(INT64, count)(list(range(count)))


@builtin
def repeat_bytes(word: Any, lanes: Any) -> Typed:
    """Fills a vector of int8 with the bytes of a word. Broadcasting a word is free; a byte is not."""
    int8, count = np.dtype(np.int8), lanes.literal_value
    return Vector(int8, count), lambda x, _: x.splat(count // x.dtype.itemsize).view(int8)


@builtin
def look_up(table: Any, offset: Any, index: Any, size: Any) -> Typed:
    """`table[offset + index]`, for indices below `size`, a power of two.

    Small tables are permuted in registers. At least one whole vector of the table must be readable.
    """
    dtype, entries = element(table), size.literal_value
    native = machine.VECTOR_BYTES // dtype.itemsize
    permutes = machine.AVX512 or (machine.AVX2 and dtype.itemsize == 4 and entries <= 64)

    def emit(base: Pointer, at: Reg, indices: Reg, _: Reg) -> Reg:
        if not permutes:
            return gather(base + at, indices)
        pieces = indices.cast(integer_type(dtype)).pieces(native)
        return join([_permute(base + at, piece, entries) for piece in pieces])

    return Vector(dtype, index.lanes), emit


def _permute(table: Pointer, index: Reg, entries: int) -> Reg:
    lanes = index.lanes or 0
    if entries > (2 * lanes if machine.AVX512 else lanes):
        half = entries // 2
        low, high = _permute(table, index, half), _permute(table + half, index, half)
        return (index & half).compare("!=", 0).select(high, low)
    low = table.load(lanes).view(index.dtype)
    if entries == 1:
        return table.load().splat(lanes)
    if entries > lanes:
        high = (table + lanes).load(lanes).view(index.dtype)
        name, operands = f"avx512.vpermi2var.{'dq'[lanes == 8]}.512", [low, index, high]
    elif machine.AVX512:
        name, operands = f"avx512.permvar.{'sd'[lanes == 8]}i.512", [low, index]
    else:
        name, operands = "avx2.permd", [low, index]
    picked = call(index.builder, f"llvm.x86.{name}", index.value.type, *(r.value for r in operands))
    return index.holding(picked).view(table.dtype)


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
        square = [masked_load(base + start, mask) for start in starts]
        half = count // 2
        zipped = [lane for pair in enumerate(range(count, 2 * count)) for lane in pair]
        for _round in range(count.bit_length() - 1):  # each one rotates the bits of an address
            square = [
                square[row].shuffle(order, square[row + half])
                for row in range(half)
                for order in (zipped[:count], zipped[count:])
            ]
        for row, vector in enumerate(square):
            (out + out_step * row).store(vector)

    return types.void, emit
