"""What the kernels of products share: tile shapes, packed weights, the inner loop and epilogues.

The inner loop (templates/tile.py) leaves a piece's sums in scratch, and the epilogue takes them
from there a row at a time, which keeps its code small.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from onnxjit.codegen import render
from onnxjit.codegen.cpu import machine
from onnxjit.codegen.cpu.lanes import LaneRenderer
from onnxjit.codegen.cpu.nests import step
from onnxjit.codegen.cpu.templates import Template
from onnxjit.codegen.kernel import aligned_empty
from onnxjit.codegen.render import Counters
from onnxjit.codegen.source import Source, View
from onnxjit.ir import expr
from onnxjit.ir.builder import reopen
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.matmul import PRODUCT, Product
from onnxjit.ir.sizes import Axis, Shape, Size, Variable
from onnxjit.ir.types import INT64, Array, DType

MOST_ROWS = 72  # in a block; a multiple of every tile's height
MOST_CACHED_BYTES = 1 << 16  # of weights that are not worth fetching ahead
NO_STREAMS: list[str | Size] = [0, 0, 0, 0]
PICOSECONDS = 140  # for one vector's multiply-add
WEIGHT_ROWS = 5  # reading the weights takes about as long as multiplying so many rows


class Tile(NamedTuple):
    rows: int
    lanes: int
    dtype: DType

    @staticmethod
    def best(columns: Size, dtype: DType) -> Tile:
        """The one that wastes least, among those that leave registers for operands."""
        native = machine.VECTOR_BYTES // dtype.itemsize
        options = [(6, 4), (8, 3), (8, 2), (8, 1)] if machine.REGISTERS == 32 else [(6, 2), (8, 1)]

        def time(option: tuple[int, int]) -> float:
            rows, vectors = option
            panels = -(-(columns if isinstance(columns, int) else 1024) // (vectors * native))
            return panels * (vectors + 0.3 * (rows + vectors) / rows)

        rows, vectors = min(options, key=time)
        return Tile(rows, vectors * native, dtype)

    @property
    def vectors(self) -> int:
        return self.lanes * self.dtype.itemsize // machine.VECTOR_BYTES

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
            RAGGED=ragged,
            DEPTH=depth,
            FETCH=fetch,
        )
        a, b = INT64 if listed else self.dtype, self.dtype
        pointees = (None, None, None, None, a, None, None, None, b, None, b, b, None, b, None)
        return source.routine(template.routine("tile", "multiply", pointees), "multiply")


class Epilogue:
    def __init__(
        self, node: Node, source: Source, view: Callable[[Value], View], target: View
    ) -> None:
        assert isinstance(node.op, Product)
        self._body = reopen(node.op.epilogue, node.inputs)
        self._source, self._view, self._target = source, view, target

    def streams(self, counter: Counters, at: Shape, dtype: DType) -> list[str | Size]:
        """Where the block starts in the result and in an operand like it, and their row strides.

        Fetching them during the product saves up to a tenth of a layer on a large map.
        """
        at, row = (*at, counter("column")), counter.axis("row")
        renderer = render.Renderer(self._source, {**counter.names, row: "low"})
        found: list[str | Size] = []
        for access in self._store(at), *expr.loads(self._flat_body(at)):
            stride = step(access, row) if access.detail != PRODUCT and access.dtype == dtype else 0
            if isinstance(stride, int) and stride:
                found += [f"advance({access.detail}, {renderer.offset(access)})", stride]
        return [*found, *NO_STREAMS][:4]

    def _flat_body(self, at: Shape) -> Expr:
        change: Mapping[Variable, Size] = {Axis(n): index for n, index in enumerate(at)}
        return render.flatten(expr.substitute(self._body, change), self._view)

    def _store(self, at: Shape) -> Expr:
        return render.access(self._target, self._body.dtype, at)

    def write(self, counter: Counters, at: Shape, sums: str, tile: Tile, columns: Size) -> None:
        """Finishes the elements at `at` from `column` on, whose sums start at the pointer `sums`.

        A panel has `remaining` columns, or a tile's width if that is less. All have `columns`.
        """
        source, lanes = self._source, tile.lanes & -tile.lanes  # LLVM wants a power of two
        end = str(tile.lanes) if columns % tile.lanes == 0 else f"minimum(remaining, {tile.lanes})"
        with source.block(f"for lane in range(0, {end}, {lanes})"):
            active = str(lanes)
            if columns % lanes != 0:
                active = source.let("active", f"first(remaining - lane, {lanes})")
            at = (*at, counter("column") + counter("lane"))
            renderer = LaneRenderer(source, counter.names, counter.axis("lane"), lanes, active)
            body = self._flat_body(at)
            product = source.let("v", f"load({sums}, lane, {lanes})")
            for access in expr.loads(body):
                if access.detail == PRODUCT:
                    renderer.provide(access, product)
            renderer.store(self._store(at), renderer.value(body))
