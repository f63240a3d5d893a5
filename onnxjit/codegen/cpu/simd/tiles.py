"""The register tile: a few rows of a few vectors, which accumulate a piece of a product."""

from __future__ import annotations

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from onnxjit.codegen.cpu import machine
from onnxjit.codegen.cpu.simd.memory import leading, masked_load
from onnxjit.codegen.llvm.builtin import Typed, builtin, element
from onnxjit.codegen.llvm.registers import Pointer, Reg, llvm_type
from onnxjit.ir.types import DType


class Tile(types.Type):
    def __init__(self, dtype: DType, rows: int, lanes: int) -> None:
        self.element, self.rows = dtype, rows
        self.native = machine.VECTOR_BYTES // dtype.itemsize
        self.across = range(0, lanes, self.native)
        self.cells = range(0, rows * lanes, self.native)
        self.llvm = ir.ArrayType(llvm_type(dtype, self.native), len(self.cells))
        super().__init__(f"{dtype.name}x{rows}x{lanes}")

    def starts(self, base: Pointer, stride: Reg) -> list[Pointer]:
        """Rows start `stride` apart. If `base` points to integers, those are their addresses."""
        entries = [base + stride * row for row in range(self.rows)]
        if base.dtype == self.element:
            return entries
        kind = llvm_type(self.element).as_pointer()
        addresses = (base.builder.inttoptr(entry.load().value, kind) for entry in entries)
        return [Pointer(base.builder, address, self.element) for address in addresses]

    def row(self, start: Pointer, columns: Reg) -> list[Reg]:
        """Reads no more than `columns` elements. A constant that covers the row costs no mask."""
        counts = ((columns > at).select(columns - at, 0) for at in self.across)
        masks = (leading(count, self.native) for count in counts)
        return [masked_load(start + at, m) for at, m in zip(self.across, masks, strict=True)]


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, tile.llvm)


@builtin
def zero_tile(example: Any, rows: Any, lanes: Any) -> Typed:
    tile = Tile(element(example), rows.literal_value, lanes.literal_value)
    return tile, lambda *_: tile.llvm(None)


@builtin
def load_tile(pointer: Any, rows: Any, lanes: Any) -> Typed:
    tile = Tile(element(pointer), rows.literal_value, lanes.literal_value)
    return tile, lambda base, *_: cgutils.pack_array(
        base.builder, [(base + at).load(tile.native).value for at in tile.cells]
    )


@builtin
def store_tile(pointer: Any, tile: Tile) -> Typed:
    def emit(base: Pointer, total: ir.Value) -> None:
        for at, value in zip(tile.cells, cgutils.unpack_tuple(base.builder, total), strict=True):
            (base + at).store(Reg(base.builder, value, tile.element))

    return types.void, emit


@builtin
def add_outer(tile: Tile, rows: Any, stride: Any, offset: Any, b: Any, columns: Any) -> Typed:
    """Adds the outer product of a column of some rows and the row `b`: one step of a product."""

    def emit(total: ir.Value, a: Pointer, step: Reg, at: Reg, b: Pointer, count: Reg) -> ir.Value:
        # The mask changes no address. It hides the counter from LLVM's strength reduction, which
        # would spend an instruction on every row's pointer at every step.
        weights, at = tile.row(b, count), at & (1 << 62) - 1
        column = ((start + at).load() for start in tile.starts(a, step))
        for cell, (x, weight) in enumerate(itertools.product(column, weights)):
            old = weight.holding(a.builder.extract_value(total, cell))
            total = a.builder.insert_value(total, weight.times_plus(x, old).value, cell)
        return total

    return tile, emit
