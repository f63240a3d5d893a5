"""Reduces a table of flags group by group, so that the flags are never stored.

%3: bool[N, 9] = concat(%1, %2) axis 1          %4 = reduce max over [4] { f(%1[i0, i1]) }
%6 = reduce max over [9] { f(%3[i0, i1]) }      %5 = reduce max over [5] { f(%2[i0, i1]) }
                                                %6 = map { max(%4[i0], %5[i0]) }
"""

from __future__ import annotations

import functools

from onnxjit.ir import expr
from onnxjit.ir.builder import read
from onnxjit.ir.graph import Graph, Node
from onnxjit.ir.loops import Reduce
from onnxjit.ir.types import BOOL
from onnxjit.passes.columns.groups import Tables, is_table
from onnxjit.passes.columns.writer import ROW, TableWriter
from onnxjit.passes.dead_code import remove_dead_code
from onnxjit.passes.rewriting import Producers, body_of, rewrite

MAX_GROUPS = 16


def split_flag_reductions(graph: Graph) -> Graph:
    tables = Tables()

    def rule(node: Node, producers: Producers) -> list[Node] | None:
        op = node.op
        if not isinstance(op, Reduce) or op.operation != "max" or len(node.inputs) != 1:
            return None
        (flags,) = node.inputs
        if not is_table(flags) or flags.dtype != BOOL or op.space != flags.shape:
            return None
        if len(op.shape) != 1 or len(op.extents) != 1:
            return None
        tables.describe(flags, producers)
        table = tables.describe_body(body_of(node), op.space)
        if table is None or not 1 < len(table) <= MAX_GROUPS:
            return None
        writer = TableWriter(node, tables.sources)
        peaks = [writer.reduce(op.shape, (len(g.places),), "max", writer.body(g)) for g in table]
        greater = functools.partial(expr.apply, "max")
        writer.map(op.shape, functools.reduce(greater, (read(peak, [ROW]) for peak in peaks)))
        return writer.nodes

    return remove_dead_code(rewrite(graph, rule))
