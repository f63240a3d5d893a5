"""Finds the columns of a table that are a one-hot encoding, after whatever steps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnxjit.ir import expr
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Graph, Value
from onnxjit.ir.interpret import interpret
from onnxjit.ir.loops import Map
from onnxjit.ir.types import BOOL, INT64, Array
from onnxjit.ir.views import Concat, Reshape
from onnxjit.passes.columns.groups import CELL, CONSTANT, ENTRY, Group, Sources, Table, is_table
from onnxjit.passes.columns.writer import ROW

MAX_CODE = 1 << 24  # so that a float32 tells it from every other integer


class OneHot(NamedTuple):
    """Column `places[j]` is `on[j]` if the cell at `code[j]` is `member[j]`, or else `off[j]`."""

    places: Array
    code: Array
    member: Array
    on: Array
    off: Array

    def pick(self, columns: Array) -> OneHot:
        return OneHot(*(field[columns] for field in self))


def maybe_one_hot(graph: Graph) -> set[Value]:
    """The tables that follow from a comparison of integers. No other is worth describing."""
    found: set[Value] = set()
    for node in graph.nodes:
        if isinstance(node.op, Map | Concat | Reshape) and is_table(node.output):
            parts = expr.walk(node.op.body) if isinstance(node.op, Map) else ()
            compares = any(part.op == "eq" and part.args[0].dtype == INT64 for part in parts)
            if compares or found.intersection(node.inputs):
                found.add(node.output)
    return found


def split_one_hot(table: Table, sources: Sources) -> tuple[OneHot | None, Table]:
    """The one-hot columns, and the groups of all others."""
    found = [_as_one_hot(group, sources) for group in table]
    hot = [item for item in found if item]
    others = [group for group, item in zip(table, found, strict=True) if not item]
    return OneHot(*map(np.concatenate, zip(*hot, strict=True))) if hot else None, others


def _as_one_hot(group: Group, sources: Sources) -> OneHot | None:
    """A form is one if all that it knows of its row is whether one code equals one constant."""
    test = next(filter(_is_code_test, expr.walk(group.form)), None)
    if test is None:
        return None
    cell, constant = test.args if test.args[0].op == CELL else test.args[::-1]
    member = sources.numbers(group.slots[constant.detail])
    on, off = (expr.replace(group.form, {test: expr.const(held, BOOL)}) for held in (True, False))
    if any(part.op in (CELL, ENTRY) for part in expr.walk(on)):
        return None
    if not ((member > -MAX_CODE) & (member < MAX_CODE)).all():
        return None
    values = (_evaluated(group._replace(form=form), sources) for form in (on, off))
    return OneHot(group.places, group.slots[cell.detail], member, *values)


def _is_code_test(part: Expr) -> bool:
    leaves = {(arg.op, arg.dtype) for arg in part.args}
    return part.op == "eq" and leaves == {(CELL, INT64), (CONSTANT, INT64)}


def _evaluated(group: Group, sources: Sources) -> Array:
    leaves = [part for part in expr.walk(group.form) if part.op == CONSTANT]
    loads = {leaf: expr.load(number, leaf.dtype, [ROW]) for number, leaf in enumerate(leaves)}
    operands = [sources.numbers(group.slots[leaf.detail]) for leaf in leaves]
    return interpret(expr.replace(group.form, loads), group.places.shape, {}, operands)
