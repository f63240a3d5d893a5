"""Describes a table by groups of columns that are computed alike, whichever nodes compute them.

    %2 = map { %0[i0, 0] - 3.0 }               columns 0 and 2: cell - constant
    %3 = map { abs(%0[i0, 0]) }                    with cells %0[:, 0], %1[:, 0] and constants 3, 5
    %4 = map { %1[i0, 0] - 5.0 }               column 1: abs(cell)
    %5 = concat(%2, %3, %4) axis 1                 with cell %0[:, 0]

A table is a tensor of which only the first size is open, and its columns are the other axes,
flattened. The description sees through Maps, Concats and reshapes, as far as the sources.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from onnxjit.ir import expr
from onnxjit.ir.builder import close
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Constant, Node, Value, concrete
from onnxjit.ir.interpret import interpret
from onnxjit.ir.loops import Map
from onnxjit.ir.sizes import Axis, Shape
from onnxjit.ir.types import STRING, Array, TensorType, is_narrow
from onnxjit.ir.views import Concat, Reshape
from onnxjit.passes.rewriting import Producers, body_of, is_aligned

MAX_COLUMNS = 1 << 22
MAX_PARTS = 100  # of a form; a table that would have a larger one is a source
MAX_REPEATS = 2  # a table whose columns are read more often than this is a source

# The leaves of a form: a column of a source, a number, and an entry of a vector of numbers.
CELL, CONSTANT, ENTRY = "cell", "constant", "entry"


class Group(NamedTuple):
    """Columns with one form. The `detail` of each of its leaves is a row of `slots`."""

    places: Array  # in the table, rising
    form: Expr
    slots: Array  # [leaves, columns] addresses

    def pick(self, columns: Array) -> Group:
        return Group(self.places[columns], self.form, self.slots[:, columns])


Table: TypeAlias = list[Group]


class Sources:
    """Gives every column of a source, and every element of a constant, an integer address."""

    def __init__(self) -> None:
        self._starts: dict[Value, int] = {}
        self._end = 0

    def addresses(self, value: Value) -> Array:
        count = value.array.size if isinstance(value, Constant) else width(value.shape)
        if value not in self._starts:
            self._starts[value], self._end = self._end, self._end + count
        return self._starts[value] + np.arange(count)

    def locate(self, addresses: Array) -> Iterator[tuple[Value, Array]]:
        """Each value that these rising addresses lie in, and their places there."""
        values, starts = list(self._starts), np.array(list(self._starts.values()))
        owners = np.searchsorted(starts, addresses, "right") - 1
        distinct, firsts = np.unique(owners, return_index=True)
        places = np.split(addresses - starts[owners], firsts[1:])
        return zip((values[owner] for owner in distinct), places, strict=True)

    def numbers(self, addresses: Array) -> Array:
        distinct, inverse = np.unique(addresses, return_inverse=True)
        found = [elements(value)[places] for value, places in self.locate(distinct)]
        return np.concatenate(found)[inverse]


class Tables:
    """The descriptions of one graph's tables, each worked out when it is first wanted."""

    def __init__(self) -> None:
        self.sources = Sources()
        self._known: dict[Value, Table] = {}
        self._opaque: set[Value] = set()

    def describe(self, value: Value, producers: Producers) -> Table:
        waiting = [value]  # a stack, since a chain of Maps may be as long as the graph
        while waiting:
            node = producers.get(top := waiting[-1])
            if top in self._known:
                waiting.pop()
            elif node is None or not _is_transparent(node):
                self._know(top, None)
            elif operands := [v for v in _tables_read(node) if v not in self._known]:
                waiting += reversed(operands)
            else:
                self._know(top, self._computed(node))
        return self._known[value]

    def describe_node(self, node: Node, producers: Producers) -> Table | None:
        """Its result, unless that is a source."""
        for operand in _tables_read(node):
            self.describe(operand, producers)
        return self._computed(node) if _is_transparent(node) else None

    def describe_body(self, body: Expr, space: Shape) -> Table | None:
        """The table that a loop would give, if it works column by column on described tables."""
        try:
            skeleton, reads = self._skeleton(body, space)
        except _NotByColumns:
            return None
        owners = np.stack([read.owner for read in reads])
        alike = (owners == owners[:, :1]).all()
        kind = owners[0] * 0 if alike else np.unique(owners, axis=1, return_inverse=True)[1].ravel()
        order = np.argsort(kind, kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(kind[order])) + 1)
        groups = [_composed(skeleton, reads, places) for places in runs]
        if any(len(expr.walk(group.form)) > MAX_PARTS for group in groups):
            return None
        return regrouped(groups)

    def is_source(self, value: Value) -> bool:
        return value in self._opaque

    def _know(self, value: Value, table: Table | None) -> None:
        self._known[value] = table or self._source(value)
        if not table:
            self._opaque.add(value)

    def _source(self, value: Value) -> Table:
        slots = self.sources.addresses(value)[None]
        leaf = Expr(CONSTANT if isinstance(value, Constant) else CELL, value.dtype, detail=0)
        return [Group(np.arange(slots.size), leaf, slots)]

    def _computed(self, node: Node) -> Table | None:
        if isinstance(node.op, Map):
            return self.describe_body(body_of(node), node.op.shape)
        if not isinstance(node.op, Concat):
            return self._known[node.inputs[0]]
        if all(map(self.is_source, node.inputs)):
            return None  # its columns lie side by side already
        shape, axis = concrete(node.output.shape[1:], {}), node.op.axis - 1
        ends = np.cumsum([concrete(part.shape[1:], {})[axis] for part in node.inputs])
        blocks = np.split(np.arange(math.prod(shape)).reshape(shape), ends[:-1], axis)
        return regrouped(
            group._replace(places=block.ravel()[group.places])
            for part, block in zip(node.inputs, blocks, strict=True)
            for group in self._known[part]
        )

    def _skeleton(self, body: Expr, space: Shape) -> tuple[Expr, list[_Read]]:
        """`body` with a numbered read for each load of a table, and for each part that is fixed."""
        fixed, reads = _fixed_parts(body), list[_Read]()

        def evaluated(part: Expr) -> Array:
            closed, constants = close(part)
            arrays = [value.array for value in constants if isinstance(value, Constant)]
            return interpret(closed, (1, *space[1:]), {}, arrays).ravel()

        def read(part: Expr, table: Table, columns: Array) -> Expr:
            reads.append(_Read.of(table, columns))
            return Expr("read", part.dtype, detail=len(reads) - 1)

        @functools.cache
        def visit(part: Expr) -> Expr:
            if part in fixed:
                (group,) = self._source(Constant.of(evaluated(part)))
                return read(part, [group], group.places)
            if part.op == "index" or part.dtype == STRING or is_narrow(part.dtype):
                raise _NotByColumns
            if part.op != "load":
                return Expr(part.op, part.dtype, tuple(map(visit, part.args)))
            value = part.detail
            if isinstance(value, Constant) and value.array.ndim == 1 and value.array.size:
                start = int(self.sources.addresses(value)[0])
                return Expr(ENTRY, part.dtype, (visit(part.args[0]),), start)
            is_in_row = value.shape[:1] == space[:1] and is_aligned(part, space[:1])
            if value not in self._known or not is_in_row or not fixed.issuperset(part.args[1:]):
                raise _NotByColumns
            columns = np.zeros(width(space), np.int64)
            for index, size in zip(part.args[1:], value.shape[1:], strict=True):
                columns = columns * size + evaluated(index)
            repeats = len(columns) > MAX_REPEATS * len(np.unique(columns))
            return read(part, self._source(value) if repeats else self._known[value], columns)

        return visit(body), reads


def is_table(value: Value) -> bool:
    kind = value.type
    if not isinstance(kind, TensorType) or kind.dtype == STRING or is_narrow(kind.dtype):
        return False
    is_fixed = bool(kind.shape) and all(isinstance(size, int) for size in kind.shape[1:])
    return is_fixed and not isinstance(value, Constant) and 0 < width(kind.shape) <= MAX_COLUMNS


def elements(constant: Value) -> Array:
    assert isinstance(constant, Constant)
    return constant.array.ravel()


def width(shape: Shape) -> int:
    return math.prod(concrete(shape[1:], {}))


def regrouped(groups: Iterable[Group]) -> Table:
    """One group for each form."""
    by_form: defaultdict[Expr, list[Group]] = defaultdict(list)
    for group in groups:
        by_form[group.form].append(group)
    table = []
    for form, alike in by_form.items():
        places = np.concatenate([group.places for group in alike])
        joined = Group(places, form, np.hstack([group.slots for group in alike]))
        table.append(joined.pick(np.argsort(places)))
    return sorted(table, key=lambda group: group.places[0])


class _NotByColumns(Exception):
    """A node's columns cannot be followed one by one."""


class _Read(NamedTuple):
    """For each column of a loop, the group of `table` that it reads, and the column of that."""

    table: Table
    owner: Array
    column: Array

    @staticmethod
    def of(table: Table, columns: Array) -> _Read:
        owner, column = np.empty((2, sum(len(group.places) for group in table)), np.int64)
        for number, group in enumerate(table):
            owner[group.places], column[group.places] = number, np.arange(len(group.places))
        return _Read(table, owner[columns], column[columns])


def _composed(skeleton: Expr, reads: Sequence[_Read], places: Array) -> Group:
    """Leaves are numbered as they are met, so that columns that are alike get the same form."""
    numbers: dict[bytes, int] = {}
    slots: list[Array] = []

    def leaf(part: Expr, addresses: Array) -> Expr:
        number = numbers.setdefault(addresses.tobytes(), len(slots))
        if number == len(slots):
            slots.append(addresses)
        return Expr(part.op, part.dtype, part.args, number)

    def filled(part: Expr) -> Expr:
        if part.op == ENTRY:
            return leaf(part, np.full(len(places), part.detail))
        if part.op != "read":
            return part
        table, owner, column = reads[part.detail]
        _, form, own = table[owner[places[0]]].pick(column[places])
        return expr.rewrite(form, lambda e: e if e.detail is None else leaf(e, own[e.detail]))

    return Group(places, expr.rewrite(skeleton, filled), np.stack(slots))


def _fixed_parts(body: Expr) -> set[Expr]:
    """Those that are the same in every row of every call."""
    fixed: set[Expr] = set()
    for part in expr.walk(body):
        if part.op == "index":
            is_fixed = all(isinstance(v, Axis) and v.number for v in expr.variables(part))
        else:
            is_fixed = part.op != "load" or isinstance(part.detail, Constant)
        if is_fixed and fixed.issuperset(part.args) and not is_narrow(part.dtype):
            fixed.add(part)
    return fixed


def _tables_read(node: Node) -> list[Value]:
    return [value for value in node.inputs if is_table(value)]


def _is_transparent(node: Node) -> bool:
    if isinstance(node.op, Concat | Reshape):
        rows = node.output.shape[0]
        keeps_rows = all(is_table(value) and value.shape[0] == rows for value in node.inputs)
        return keeps_rows and not (isinstance(node.op, Concat) and node.op.axis == 0)
    return isinstance(node.op, Map) and not node.has_strings
