"""What the kernels of products share: tile shapes, packed weights and the inner loop."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnxjit.codegen.cpu import machine
from onnxjit.codegen.cpu.templates import Template
from onnxjit.codegen.kernel import ALIGNMENT, aligned_empty
from onnxjit.codegen.source import Source
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import INT64, Array, DType

MOST_ROWS = 72  # in a block; a multiple of every tile's height
MOST_CACHED_BYTES = 1 << 16  # of weights that are not worth fetching ahead
CHUNK_BYTES = 24 << 10  # of weights, which share the first-level cache with a tile's rows
PICOSECONDS = 140  # for one vector's multiply-add
WEIGHT_ROWS = 5  # reading the weights takes about as long as multiplying so many rows

# Rows and vectors, by the number of registers.
_SHAPES = {32: [(6, 4), (8, 3), (4, 5), (8, 2), (8, 1)], 16: [(6, 2), (8, 1)]}


class Tile(NamedTuple):
    rows: int
    lanes: int
    dtype: DType

    @staticmethod
    def best(columns: Size, dtype: DType) -> Tile:
        """The one that wastes least, among those that leave registers for operands."""
        native = machine.VECTOR_BYTES // dtype.itemsize
        options = _SHAPES[machine.REGISTERS]

        def time(option: tuple[int, int]) -> float:
            rows, vectors = option
            panels = -(-(columns if isinstance(columns, int) else 1024) // (vectors * native))
            return panels * (vectors + 0.3 * (rows + vectors) / rows)

        rows, vectors = min(options, key=time)
        return Tile(rows, vectors * native, dtype)

    @property
    def vectors(self) -> int:
        return self.lanes * self.dtype.itemsize // machine.VECTOR_BYTES

    def cost(self, rows: Size, panels: Size, depth: Size) -> Size:
        return (rows + WEIGHT_ROWS) * panels * self.vectors * (depth + 8) * PICOSECONDS

    def pack(self, weights: Array) -> Array:
        """`[groups, depth, columns]` as `[groups, panels, depth, lanes]`, flat and zero-filled."""
        groups, depth, columns = weights.shape
        panels = -(-columns // self.lanes)
        packed = aligned_empty(groups * panels * depth * self.lanes, self.dtype)
        view = packed.reshape(groups, panels, depth, self.lanes)
        for panel in range(panels):
            piece = weights[:, :, panel * self.lanes : (panel + 1) * self.lanes]
            view[:, panel] = np.pad(piece, [(0, 0), (0, 0), (0, self.lanes - piece.shape[2])])
        return packed

    def routine(
        self,
        source: Source,
        weights: int,
        ragged: bool,
        listed: bool = False,
        depth: int = 0,
    ) -> str:
        """`listed` rows are given by a table of addresses. `weights` counts packed elements."""
        fetch = weights * self.dtype.itemsize > MOST_CACHED_BYTES
        template = Template(
            ROWS=self.rows,
            LANES=self.lanes,
            LINE=ALIGNMENT // self.dtype.itemsize,
            RAGGED=ragged,
            DEPTH=depth,
            FETCH=fetch,
            CHUNK=CHUNK_BYTES // (self.lanes * self.dtype.itemsize),
        )
        a, b = INT64 if listed else self.dtype, self.dtype
        pointees = (None, None, None, None, a, None, None, None, b, None, b, b, None, b, None)
        return source.routine(template.routine("tile", "multiply", pointees), "multiply")
