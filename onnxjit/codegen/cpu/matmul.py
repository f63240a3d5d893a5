"""Writes the kernel of a matrix product.

Constant weights are packed into panels as wide as a register tile. One piece of work is a block of
rows times one panel, so the panel stays in cache while tiles move down the rows:

    tile0 = zero_tile(x0, 6, 64)
    for k in range(50):
        tile0 = add_outer(tile0, x0, 50 * top + k, 50, load(w0, 64 * k + 50 * column, 64))
    store_tile(held, 0, 64, tile0)

The epilogue then runs over the tile a row at a time, which keeps its code small.
"""

from __future__ import annotations

from contextlib import ExitStack
from functools import cached_property

import numpy as np

from onnxjit.codegen import render
from onnxjit.codegen.cpu import machine
from onnxjit.codegen.cpu.lanes import VOCABULARY, LaneRenderer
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

_NAMES = {Axis(n): name for n, name in enumerate(["item", "batch", "top", "row", "k", "column"])}
ITEM, BATCH, TOP, ROW, K, COLUMN = map(sizes.of, _NAMES)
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
    return _ProductWriter(node).launch()


class _ProductWriter:
    def __init__(self, node: Node) -> None:
        assert isinstance(node.op, MatMul)
        self.source = Source(VOCABULARY)
        self.index = render.Renderer(self.source, _NAMES).index
        self.epilogue = reopen(node.op.epilogue, node.inputs)
        self.a, self.b, self.y = *node.inputs[:2], node.output
        # Against one matrix, all the leading axes are rows.
        self.batch_rank = 0 if len(self.b.shape) == 2 else len(self.y.shape) - 2
        batch, rows = self.y.shape[: self.batch_rank], self.y.shape[self.batch_rank : -1]
        self.at = (*sizes.unravel(BATCH, batch), *sizes.unravel(ROW, rows), COLUMN)
        self.batches, self.rows = sizes.product(batch), sizes.product(rows)
        self.depth, self.columns = self.a.shape[-1], self.y.shape[-1]
        self.height, self.lanes = tile_shape(self.columns, self.a.dtype)

    def launch(self) -> Launch:
        source, lanes = self.source, self.lanes
        panels = sizes.ceil_divide(self.columns, lanes)
        blocks = sizes.ceil_divide(self.rows, BLOCK_ROWS)
        source.line(f"held = local({self.height * lanes}, {self._pointer(self.a)})")
        with source.block("for item in range(start, stop)"):
            if self.batch_rank:
                batch, block, panel = sizes.unravel(ITEM, (self.batches, blocks, panels))
                source.line(f"batch = {self.index(batch)}")
            else:
                block, panel = sizes.unravel(ITEM, (blocks, panels))
            source.line(f"top = {self.index(block * BLOCK_ROWS)}")
            source.line(f"bottom = minimum(top + {BLOCK_ROWS}, {source.size(self.rows)})")
            source.line(f"column = {self.index(panel * lanes)}")
            active = str(lanes)
            if self.columns % lanes != 0:
                active = source.let(
                    "active", f"first({self.index(self.columns - COLUMN)}, {lanes})"
                )
            with source.block("while top < bottom"):
                self._tallest_tile(active)
                with source.block("for row in range(top, top + count)"):
                    self._finish_row(active)
                source.line("top += count")
        vectors = lanes * self.a.dtype.itemsize // machine.VECTOR_BYTES
        cost = self.batches * self.rows * panels * (self.depth + 8) * vectors * PICOSECONDS
        strategy = f"product in {self.height} x {lanes} tiles"
        return Launch(*source.finish(), strategy, self.batches * blocks * panels, cost)

    def _tallest_tile(self, active: str) -> None:
        """Three heights cover any remainder of rows with little waste. Fixed rows need two."""
        heights = [self.height, 4, 1]
        if isinstance(self.rows, int):
            heights = [self.height] * (self.rows >= self.height) + [self.rows % self.height]
        *taller, last = [height for height in heights if height] or [1]
        with ExitStack() as stack:
            for height in taller:
                with self.source.block(f"if bottom - top >= {height}"):
                    self._tile(height, active)
                stack.enter_context(self.source.block("else"))
            self._tile(last, active)

    def _tile(self, height: int, active: str) -> None:
        source, a, depth = self.source, self._pointer(self.a), self.source.size(self.depth)
        if isinstance(self.b, Constant) and not self.batch_rank:
            b = source.pointer(self._packed, "w")
            weights = f"load({b}, {self.index(COLUMN * self.depth + K * self.lanes)}, {self.lanes})"
        else:
            b_at = self.index(self._matrix(self.b) + K * self.columns + COLUMN)
            weights = f"load({self._pointer(self.b)}, {b_at}, {active})"
        a_at = self.index(self._matrix(self.a) + TOP * self.depth + K)
        tile = source.let("tile", f"zero_tile({a}, {height}, {self.lanes})")
        with source.block(f"for k in range({depth})"):
            source.line(f"{tile} = add_outer({tile}, {a}, {a_at}, {depth}, {weights})")
        source.line(f"store_tile(held, 0, {self.lanes}, {tile})")
        source.line(f"count = {height}")

    def _finish_row(self, active: str) -> None:
        renderer = LaneRenderer(self.source, _NAMES, _COLUMN, self.lanes, active)
        change: dict[Variable, Size] = {Axis(n): index for n, index in enumerate(self.at)}
        body = render.flatten(expr.substitute(self.epilogue, change), self._pointer)
        product = self.source.let("v", f"load(held, {self.lanes} * (row - top), {self.lanes})")
        for access in expr.loads(body):
            if access.detail == PRODUCT:
                renderer.provide(access, product)
        renderer.store(render.flatten(read(self.y, self.at), self._pointer), renderer.value(body))

    @cached_property
    def _packed(self) -> Array:
        assert isinstance(self.b, Constant)
        return pack(self.b.array, self.lanes)

    def _matrix(self, value: Value) -> Size:
        """Where the batch's matrix starts."""
        strides = sizes.row_major_strides(value.shape)
        return sum(self.at[n] * strides[n] for n in range(self.batch_rank) if value.shape[n] != 1)

    def _pointer(self, value: Value) -> str:
        return self.source.pointer(Address(value), "y" if value is self.y else "x")
