"""MatMul and Conv as batches of matrix products. A convolution's matrix is never built."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from onnxjit.codegen.cuda.loops import Loop
from onnxjit.ir import expr, sizes
from onnxjit.ir.builder import read, reopen
from onnxjit.ir.conv import Conv, Window
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.matmul import Product
from onnxjit.ir.sizes import Shape, Size


class Element(NamedTuple):
    """One element of an operand, and the bounds outside which it is zero."""

    value: Value
    indices: Shape
    bounds: tuple[tuple[Size, Size], ...] = ()  # it is 0 unless each index is below its limit


class Matrices(ABC):
    """A product's operands and result, seen as batches of matrices."""

    batches: Size
    rows: Size
    depth: Size
    columns: Size
    run: Size  # of the left operand: successive terms are adjacent within this many

    def __init__(self, node: Node) -> None:
        assert isinstance(node.op, Product)
        self.a, self.b = node.inputs[:2]
        self.shape, self.epilogue = node.output.shape, reopen(node.op.epilogue, node.inputs)

    @abstractmethod
    def left(self, batch: Size, row: Size, k: Size) -> Element: ...

    @abstractmethod
    def right(self, batch: Size, k: Size, column: Size) -> Element: ...

    @abstractmethod
    def result(self, batch: Size, row: Size, column: Size) -> Shape: ...


class PlainMatrices(Matrices):
    """The matrices of a MatMul."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        # Against one matrix, all the leading axes are rows.
        split = 0 if len(self.b.shape) == 2 else len(self.shape) - 2
        self._batch, self._rows = self.shape[:split], self.shape[split:-1]
        self.batches, self.rows = sizes.product(self._batch), sizes.product(self._rows)
        self.run = self.depth = self.a.shape[-1]
        self.columns = self.shape[-1]

    def left(self, batch: Size, row: Size, k: Size) -> Element:
        return Element(self.a, (*self._own(self.a, batch), *sizes.unravel(row, self._rows), k))

    def right(self, batch: Size, k: Size, column: Size) -> Element:
        return Element(self.b, (*self._own(self.b, batch), k, column))

    def result(self, batch: Size, row: Size, column: Size) -> Shape:
        return (*sizes.unravel(batch, self._batch), *sizes.unravel(row, self._rows), column)

    def _own(self, value: Value, batch: Size) -> Shape:
        pairs = zip(sizes.unravel(batch, self._batch), value.shape, strict=False)
        return tuple(0 if size == 1 else index for index, size in pairs)


class WindowMatrices(Matrices):
    """A matrix for each group, with a row for each place and a term for each tap and channel."""

    def __init__(self, node: Node, op: Conv) -> None:
        super().__init__(node)
        self._windows, self.batches, self.run = op.windows, op.groups, self.b.shape[-2]
        self.rows, self.depth = sizes.product(self.shape[:-1]), sizes.product(self.b.shape[:-1])
        self.columns = self.shape[-1] // op.groups

    def left(self, batch: Size, row: Size, k: Size) -> Element:
        return self._seen(batch, sizes.unravel(row, self.shape[:-1]), self._term(k))

    def right(self, batch: Size, k: Size, column: Size) -> Element:
        return Element(self.b, (*self._term(k), batch * self.columns + column))

    def result(self, batch: Size, row: Size, column: Size) -> Shape:
        return (*sizes.unravel(row, self.shape[:-1]), batch * self.columns + column)

    def as_loop(self) -> Loop:
        """For groups too small to fill a tile."""
        *place, column = sizes.axes(len(self.shape))
        term = sizes.axes(len(self.b.shape) - 1, first=len(self.shape))
        x, indices, bounds = self._seen(column // self.columns, tuple(place), term)
        limits = dict(bounds)
        clamped = (expr.index(i).clip(0, limits[i] - 1) if i in limits else i for i in indices)
        element = read(x, clamped)
        for index, limit in bounds:
            element = expr.where(expr.index(index).within(limit), element, 0)
        body = element * read(self.b, (*term, column))
        return Loop(self.shape, body, self.b.shape[:-1], "add", self.epilogue)

    def _term(self, k: Size) -> Shape:
        return sizes.unravel(k, self.b.shape[:-1])

    def _seen(self, group: Size, place: Shape, term: Shape) -> Element:
        sources = tuple(map(Window.source, self._windows, place[1:], term))
        padded = [(window.before, window.after) != (0, 0) for window in self._windows]
        bounds = tuple((sources[n], self.a.shape[1 + n]) for n, pad in enumerate(padded) if pad)
        return Element(self.a, (place[0], *sources, group * self.run + term[-1]), bounds)
