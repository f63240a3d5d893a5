"""What the kernels of products share: tile shapes, packed weights and the inner loop."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnxjit.codegen.cpu import machine
from onnxjit.codegen.cpu.templates import Template, sparse_microkernel
from onnxjit.codegen.kernel import ALIGNMENT, aligned_empty
from onnxjit.codegen.source import Source
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import INT64, Array, DType

MAX_ROWS = 72  # in a block; a multiple of every tile's height
MAX_CACHED_BYTES = 1 << 16  # of weights that are not worth fetching ahead
# Of weights, which share the first-level cache with a tile's rows. Zen's second level keeps up
# with the widest tiles, so there a longer chunk only saves putting sums down and picking them up.
CHUNK_BYTES = (96 if machine.ZEN and machine.AVX512 else 24) << 10
PICOSECONDS = 140  # for one vector's multiply-add
SPARSE_VECTORS = 8  # of a row that goes alone
# Of 64 terms. Skipping the others breaks even near 49 on Zen, and near 32 on Ice Lake.
MAX_NONZERO = 43 if machine.ZEN else 26
WEIGHT_ROWS = 5  # reading the weights takes about as long as multiplying so many rows

# Rows and vectors, by the number of registers.
_SHAPES = {32: [(6, 4), (8, 3), (4, 5), (8, 2), (8, 1)], 16: [(6, 2), (8, 1)]}


class Tile(NamedTuple):
    rows: int
    lanes: int
    dtype: DType
    panels: int = 1  # of packed weights that its lanes span; more than one if it skips zeros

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

    def skipping_zeros(self, depth: Size, columns: Size) -> Tile:
        """A wider one, if that wastes nothing: a lone row needs more sums under way at once."""
        panels = SPARSE_VECTORS // self.vectors
        is_deep = isinstance(depth, int) and depth >= sparse_microkernel.CHUNK
        # Other processors may load fewer vectors than they multiply, and then lose by it.
        if machine.AVX2 and is_deep and columns % (panels * self.lanes) == 0:
            return self._replace(lanes=panels * self.lanes, panels=panels)
        return self

    def __str__(self) -> str:
        return f"{self.rows} x {self.lanes} tiles" + ", skipping zeros" * (self.panels > 1)

    @property
    def panel(self) -> int:
        return self.lanes // self.panels

    @property
    def vectors(self) -> int:
        return self.lanes * self.dtype.itemsize // machine.VECTOR_BYTES

    def cost(self, rows: Size, panels: Size, depth: Size) -> Size:
        return (rows + WEIGHT_ROWS) * panels * self.vectors * (depth + 8) * PICOSECONDS

    def pack(self, weights: Array) -> Array:
        """`[groups, depth, columns]` as `[groups, panels, depth, lanes]`, flat and zero-filled."""
        (groups, depth, columns), lanes = weights.shape, self.panel
        panels = -(-columns // lanes)
        packed = aligned_empty(groups * panels * depth * lanes, self.dtype)
        view = packed.reshape(groups, panels, depth, lanes)
        for panel in range(panels):
            piece = weights[:, :, panel * lanes : (panel + 1) * lanes]
            view[:, panel] = np.pad(piece, [(0, 0), (0, 0), (0, lanes - piece.shape[2])])
        return packed

    def multiply(
        self,
        source: Source,
        *arguments: str | Size,
        weights: int,
        ragged: bool = False,
        listed: bool = False,
    ) -> None:
        """Calls the inner loop. `weights` counts packed elements. `listed` rows have addresses."""
        routines = self.routines(source, weights, ragged, listed)
        source.invoke(routines[0], *arguments, *routines[1:])

    def routines(
        self, source: Source, weights: int, ragged: bool = False, listed: bool = False
    ) -> list[str]:
        """The inner loop, and after one that skips zeros the dense one that it falls back on."""
        # A wide tile has loads to spare, so a first layer shares the routine of the later ones.
        is_shared = listed and weights > 0 and self.vectors >= 4
        fetch = is_shared or weights * self.dtype.itemsize > MAX_CACHED_BYTES
        template = Template(LANES=self.panel, FETCH=fetch)
        a, b = INT64 if listed else self.dtype, self.dtype
        pointees = (None, None, None, None, a, None, None, None, *[b, None] * 4)
        chunk = CHUNK_BYTES // (self.panel * self.dtype.itemsize)
        dense = template.and_(ROWS=self.rows, RAGGED=ragged, CHUNK=chunk)
        routine = source.routine(dense.routine("microkernel", "multiply", pointees), "multiply")
        if self.panels == 1:
            return [routine]
        line = ALIGNMENT // self.dtype.itemsize
        sparse = template.and_(
            PANELS=self.panels, LINE=line, MAX_ROWS=MAX_ROWS, MAX_NONZERO=MAX_NONZERO
        )
        skipping = sparse.routine("sparse_microkernel", "multiply", (*pointees, None))
        return [source.routine(skipping, "skip"), routine]
