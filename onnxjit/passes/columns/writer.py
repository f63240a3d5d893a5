"""Writes the nodes that compute groups of columns, with a vector for each constant that varies."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnxjit.ir import expr, sizes
from onnxjit.ir.builder import Builder, read
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Constant, Node, Value
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import Array
from onnxjit.ir.views import Concat, Reshape
from onnxjit.passes.columns.groups import CELL, CONSTANT, ENTRY, Group, Sources, elements, width

ROW, COLUMN = sizes.axes(2)


class TableWriter(Builder):
    """Builds what replaces `node`. Its expressions are over the axes ROW and COLUMN."""

    def __init__(self, node: Node, sources: Sources) -> None:
        super().__init__(node.origins)
        self.rows, self._sources = node.output.shape[0], sources

    def matrix(self, group: Group) -> Value:
        """The last steps on one operand get a Map each, which later passes can fold away."""
        form = group.form
        varying = [arg for arg in form.args if arg.op != CONSTANT]
        if len(varying) != 1 or form.op == ENTRY:
            return self.columns(len(group.places), self.body(group))
        operand = self.matrix(group._replace(form=varying[0]))
        args = tuple(
            read(operand, [ROW, COLUMN]) if arg in varying else self.body(group._replace(form=arg))
            for arg in form.args
        )
        return self.columns(len(group.places), Expr(form.op, form.dtype, args))

    def body(self, group: Group) -> Expr:
        def written(part: Expr) -> Expr:
            if part.op == CELL:
                return self.cells(group.slots[part.detail])
            if part.op == CONSTANT:
                return by_column(self._sources.numbers(group.slots[part.detail]))
            if part.op == ENTRY:
                return self._entries(group.slots[part.detail], part.args[0])
            return part

        return expr.rewrite(group.form, written)

    def cells(self, addresses: Array) -> Expr:
        distinct, places = np.unique(addresses, return_inverse=True)
        located = [(self._flat(value), at) for value, at in self._sources.locate(distinct)]
        if len(located) == 1:
            return pick(located[0][0], located[0][1][places])
        return pick(self.join([self.columns(len(at), pick(x, at)) for x, at in located]), places)

    def columns(self, count: int, body: Expr) -> Value:
        shape = self.rows, count
        is_whole = body.op == "load" and expr.position(body) == (ROW, COLUMN)
        return body.detail if is_whole and body.detail.shape == shape else self.map(shape, body)

    def join(self, parts: Sequence[Value]) -> Value:
        return self.emit(Concat(1), *parts)[0] if len(parts) > 1 else parts[0]

    def _flat(self, table: Value) -> Value:
        shape = self.rows, width(table.shape)
        return table if table.shape == shape else self.emit(Reshape(shape), table)[0]

    def _entries(self, addresses: Array, index: Expr) -> Expr:
        """The columns' vectors are laid end to end."""
        distinct, places = np.unique(addresses, return_inverse=True)
        vectors = [elements(value) for value, _ in self._sources.locate(distinct)]
        starts = np.cumsum([0, *map(len, vectors[:-1])])
        index = index + by_column(starts[places]) if len(vectors) > 1 else index
        return read(Constant.of(np.concatenate(vectors)), [index])


def by_column(numbers: Array) -> Expr:
    if numbers.tobytes() == numbers[:1].tobytes() * len(numbers):
        return expr.const(numbers[0], numbers.dtype)
    return read(Constant.of(numbers), [COLUMN])


def pick(matrix: Value, columns: Array) -> Expr:
    """Evenly spaced columns are a view, which fuses and needs no gather."""
    step = int(columns[1] - columns[0]) if len(columns) > 1 else 1
    is_even = (np.diff(columns) == step).all()
    column: Size | Expr = int(columns[0]) + step * COLUMN if is_even else by_column(columns)
    return read(matrix, [ROW, column])
