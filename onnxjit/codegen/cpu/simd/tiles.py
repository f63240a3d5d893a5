"""The register tile: a few rows of vectors that accumulate a piece of a matrix product."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from onnxjit.codegen.cpu.simd.builtin import Typed, builtin, element
from onnxjit.codegen.cpu.simd.registers import Pointer, Reg, llvm_type
from onnxjit.ir.types import DType


class Tile(types.Type):
    def __init__(self, dtype: DType, rows: int, lanes: int) -> None:
        self.element, self.rows, self.lanes = dtype, rows, lanes
        self.llvm = ir.ArrayType(llvm_type(dtype, lanes), rows)
        super().__init__(f"{dtype.name}x{rows}x{lanes}")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, tile.llvm)


@builtin
def zero_tile(example: Any, rows: Any, lanes: Any) -> Typed:
    tile = Tile(element(example), rows.literal_value, lanes.literal_value)
    return tile, lambda *_: tile.llvm(None)


@builtin
def add_outer(tile: Tile, a: Any, offset: Any, stride: Any, b: Any) -> Typed:
    """Adds the outer product of a column of `a` and the vector `b`: one step of a product."""

    def emit(total: ir.Value, base: Pointer, at: Reg, step: Reg, row: Reg) -> ir.Value:
        sums = [
            row.times_plus((base + at + step * number).load(), row.holding(value)).value
            for number, value in enumerate(cgutils.unpack_tuple(row.builder, total))
        ]
        return cgutils.pack_array(row.builder, sums)

    return tile, emit


@builtin
def store_tile(pointer: Any, offset: Any, stride: Any, tile: Tile) -> Typed:
    def emit(base: Pointer, at: Reg, step: Reg, total: ir.Value) -> None:
        for number, value in enumerate(cgutils.unpack_tuple(at.builder, total)):
            (base + at + step * number).store(at.holding(value, tile.element))

    return types.void, emit
