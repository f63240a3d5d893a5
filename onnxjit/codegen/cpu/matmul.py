"""Writes the kernel of a matrix product.

Constant weights are packed into panels as wide as a register tile. One piece of work is a block of
rows times one panel, so the panel stays in cache while tiles move down the rows. The inner loop is
in templates/tile.py. The epilogue runs over each tile a row at a time, which keeps its code small.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from onnxjit.codegen import render
from onnxjit.codegen.cpu import machine
from onnxjit.codegen.cpu.lanes import VOCABULARY, LaneRenderer
from onnxjit.codegen.cpu.templates import Template
from onnxjit.codegen.kernel import Address, Launch, table
from onnxjit.codegen.source import Source
from onnxjit.ir import expr, sizes
from onnxjit.ir.builder import read, reopen
from onnxjit.ir.graph import Constant, Node, Value
from onnxjit.ir.matmul import PRODUCT, MatMul
from onnxjit.ir.sizes import Axis, Size, Variable
from onnxjit.ir.types import Array, DType

BLOCK_ROWS = 48
PICOSECONDS = 140  # for one vector's multiply-add

_NAMES = {Axis(n): name for n, name in enumerate(["item", "batch", "top", "row", "column"])}
ITEM, BATCH, TOP, ROW, COLUMN = map(sizes.of, _NAMES)
_COLUMN = list(_NAMES)[-1]


def tile_shape(columns: Size, dtype: DType) -> tuple[int, int]:
    """The rows and lanes that waste the least, among tiles that leave registers for operands."""
    native = machine.VECTOR_BYTES // dtype.itemsize
    options = [(6, 4), (8, 3), (12, 2), (12, 1)] if machine.REGISTERS == 32 else [(6, 2), (8, 1)]

    def time(option: tuple[int, int]) -> float:
        rows, vectors = option
        panels = -(-(columns if isinstance(columns, int) else 1024) // (vectors * native))
        return panels * (vectors + 0.3 * (rows + vectors) / rows)

    rows, vectors = min(options, key=time)
    return rows, vectors * native


def pack(weights: Array, lanes: int) -> Array:
    depth, columns = weights.shape
    padded = np.pad(weights, [(0, 0), (0, -columns % lanes)])
    return table(padded.reshape(depth, padded.shape[1] // lanes, lanes).transpose(1, 0, 2))


def matmul_launch(node: Node) -> Launch:
    source = Source(VOCABULARY)
    writer = ProductWriter(
        node, source, lambda v: source.pointer(Address(v), "y" if v is node.output else "x")
    )
    index, blocks = writer.index, sizes.ceil_divide(writer.rows, BLOCK_ROWS)
    with source.block("for item in range(start, stop)"):
        if writer.batch_rank:
            batch, block, panel = sizes.unravel(ITEM, (writer.batches, blocks, writer.panels))
            source.line(f"batch = {index(batch)}")
        else:
            block, panel = sizes.unravel(ITEM, (blocks, writer.panels))
        source.line(f"low = {index(block * BLOCK_ROWS)}")
        source.line(f"high = minimum(low + {BLOCK_ROWS}, {source.size(writer.rows)})")
        source.line(f"column = {index(panel * writer.lanes)}")
        writer.write_panel()
    strategy = f"product in {writer.height} x {writer.lanes} tiles"
    return Launch(*source.finish(), strategy, writer.batches * blocks * writer.panels, writer.cost)


class ProductWriter:
    """Writes the code for the rows from `low` to `high`."""

    def __init__(self, node: Node, source: Source, pointer: Callable[[Value], str]) -> None:
        assert isinstance(node.op, MatMul)
        self.source, self._pointer = source, pointer
        self.index = render.Renderer(source, _NAMES).index
        self.epilogue = reopen(node.op.epilogue, node.inputs)
        self.a, self.b, self.y = *node.inputs[:2], node.output
        # Against one matrix, all the leading axes are rows.
        self.batch_rank = 0 if len(self.b.shape) == 2 else len(self.y.shape) - 2
        batch, rows = self.y.shape[: self.batch_rank], self.y.shape[self.batch_rank : -1]
        self.at = (*sizes.unravel(BATCH, batch), *sizes.unravel(ROW, rows), COLUMN)
        self.batches, self.rows = sizes.product(batch), sizes.product(rows)
        self.depth, self.columns = self.a.shape[-1], self.y.shape[-1]
        self.height, self.lanes = tile_shape(self.columns, self.a.dtype)
        self.panels = sizes.ceil_divide(self.columns, self.lanes)
        vectors = self.panels * (self.lanes * self.a.dtype.itemsize // machine.VECTOR_BYTES)
        self.cost = self.batches * self.rows * vectors * (self.depth + 8) * PICOSECONDS
        self.held = source.name("held")

    def write_all_panels(self) -> None:
        columns = self.source.size(self.columns)
        with self.source.block(f"for column in range(0, {columns}, {self.lanes})"):
            self.write_panel()

    def write_panel(self) -> None:
        """The panel that starts at `column`."""
        source, lanes, active = self.source, self.lanes, str(self.lanes)
        if self.columns % lanes != 0:
            active = source.let("active", f"first({source.size(self.columns)} - column, {lanes})")
        source.line(f"{self.held} = local({self.height * lanes}, {self._pointer(self.a)})")
        source.line("top = low")
        with source.block("while top < high"):
            self._multiply()
            with source.block("for row in range(top, top + count)"):
                self._finish_row(active)
            source.line("top += count")

    def _multiply(self) -> None:
        source, index, lanes, dtype = self.source, self.index, self.lanes, self.a.dtype
        packs = isinstance(self.b, Constant) and not self.batch_rank
        if isinstance(self.b, Constant) and packs:
            b, b_at = source.pointer(pack(self.b.array, lanes), "w"), COLUMN * self.depth
        else:
            b, b_at = self._pointer(self.b), self._matrix(self.b) + COLUMN
        ragged = not packs and self.columns % lanes != 0
        template = Template(ROWS=self.height, LANES=lanes, RAGGED=ragged)
        tile = template.routine("tile", "multiply", (None, None, None, dtype, dtype, None, dtype))
        arguments = [
            "high - top",
            source.size(self.depth),
            index(self.columns - COLUMN),
            f"advance({self._pointer(self.a)}, {index(self._matrix(self.a) + TOP * self.depth)})",
            f"advance({b}, {index(b_at)})",
            source.size(lanes if packs else self.columns),
            self.held,
        ]
        source.line(f"count = invoke({source.routine(tile, 'multiply')}, {', '.join(arguments)})")

    def _finish_row(self, active: str) -> None:
        renderer = LaneRenderer(self.source, _NAMES, _COLUMN, self.lanes, active)
        change: dict[Variable, Size] = {Axis(n): index for n, index in enumerate(self.at)}
        body = render.flatten(expr.substitute(self.epilogue, change), self._pointer)
        product = self.source.let(
            "v", f"load({self.held}, {self.lanes} * (row - top), {self.lanes})"
        )
        for access in expr.loads(body):
            if access.detail == PRODUCT:
                renderer.provide(access, product)
        renderer.store(render.flatten(read(self.y, self.at), self._pointer), renderer.value(body))

    def _matrix(self, value: Value) -> Size:
        """Where the batch's matrix starts."""
        strides = sizes.row_major_strides(value.shape)
        return sum(self.at[n] * strides[n] for n in range(self.batch_rank) if value.shape[n] != 1)
