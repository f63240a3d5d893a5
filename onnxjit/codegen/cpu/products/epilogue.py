"""Writes what follows a product: its bias, its activation and the store.

The microkernel leaves a block's sums in scratch, and the epilogue takes them from there a row at a
time, which keeps its code small.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from onnxjit.codegen import render
from onnxjit.codegen.cpu.loops.lanes import LaneRenderer
from onnxjit.codegen.cpu.loops.nests import step
from onnxjit.codegen.cpu.products.microkernel import Tile
from onnxjit.codegen.cpu.source import CpuSource
from onnxjit.codegen.cpu.templates.records import (
    Matrix,
)
from onnxjit.codegen.render import Counters
from onnxjit.codegen.source import View
from onnxjit.ir import expr
from onnxjit.ir.builder import reopen
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.matmul import PRODUCT, Product
from onnxjit.ir.sizes import Axis, Shape, Size, Variable
from onnxjit.ir.types import DType


class Epilogue:
    """Writes the code that turns a product's sums into its result."""

    def __init__(
        self, node: Node, source: CpuSource, view: Callable[[Value], View], target: View
    ) -> None:
        assert isinstance(node.op, Product)
        self._body = reopen(node.op.epilogue, node.inputs)
        self._source, self._view, self._target = source, view, target

    def streams(self, counter: Counters, at: Shape, dtype: DType) -> list[Matrix]:
        """The block's rows in the result, and in an operand like it.

        Fetching them during the product saves up to a tenth of a layer on a large map.
        """
        at, row = (*at, counter("column")), counter.axis("row")
        renderer = render.Renderer(self._source, {**counter.names, row: "low"})
        found = []
        for access in self._store(at), *expr.loads(self._flat_body(at)):
            stride = step(access, row) if access.detail != PRODUCT and access.dtype == dtype else 0
            if isinstance(stride, int) and stride:
                found.append(Matrix(f"advance({access.detail}, {renderer.offset(access)})", stride))
        return found[:2]

    def _flat_body(self, at: Shape) -> Expr:
        change: Mapping[Variable, Size] = {Axis(n): index for n, index in enumerate(at)}
        return render.flatten(expr.substitute(self._body, change), self._view)

    def _store(self, at: Shape) -> Expr:
        return render.access(self._target, self._body.dtype, at)

    def write_rows(
        self, counter: Counters, at: Shape, held: str, tile: Tile, columns: Size
    ) -> None:
        """Finishes each `row` from `low` to `high`, whose sums start at the pointer `held`."""
        with self._source.block("for row in range(low, high)"):
            self.write(counter, at, f"advance({held}, {tile.lanes} * (row - low))", tile, columns)

    def write(self, counter: Counters, at: Shape, sums: str, tile: Tile, columns: Size) -> None:
        """Finishes the elements at `at` from `column` on, whose sums start at the pointer `sums`.

        A panel has `remaining` columns, or a tile's width if that is less. All have `columns`.
        """
        source, lanes = self._source, tile.panel & -tile.panel  # LLVM wants a power of two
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
