"""Computes the like parts of a Concat together, so that the nodes do not grow with the columns.

    %3 = map { %0[i0, 0] - 3.0 }               %6 = concat(%0, %1, %2) axis 1
    %4 = map { %1[i0, 0] - 5.0 }               %7 = map { %6[i0, i1] - <3.0 5.0 4.0>[i1] }
    %5 = map { %2[i0, 0] - 4.0 }
    %7 = concat(%3, %4, %5) axis 1

If parts of several kinds alternate, a pick restores their order. Forests and products absorb that.
"""

from __future__ import annotations

import numpy as np

from onnxjit.ir.graph import Graph, Node, Value
from onnxjit.ir.views import Concat, Reshape
from onnxjit.passes.columns.groups import Tables, is_table, width
from onnxjit.passes.columns.writer import TableWriter, pick
from onnxjit.passes.dead_code import remove_dead_code
from onnxjit.passes.rewriting import Producers, rewrite

MIN_PARTS = 4  # for each kind
# Wider parts fill vectors on their own, so they are merged only to save many kernels.
MAX_MEAN_WIDTH, MIN_WIDE_PARTS = 8, 16


def merge_columns(graph: Graph) -> Graph:
    tables = Tables()

    def rule(node: Node, producers: Producers) -> list[Node] | Value | None:
        if not isinstance(node.op, Concat) or not _has_many_parts(node, node.op):
            return None
        table = tables.describe_node(node, producers)
        computed = sum(not tables.is_source(x) for x in node.inputs)
        if table is None or computed < MIN_PARTS * len(table):
            return None
        writer = TableWriter(node, tables.sources)
        joined = writer.join([writer.matrix(group) for group in table])
        order = np.argsort(np.concatenate([group.places for group in table]))
        result = writer.columns(len(order), pick(joined, order))
        if result.shape != node.output.shape:
            writer.emit(Reshape(node.output.shape), result)
        return writer.nodes or result

    return remove_dead_code(rewrite(graph, rule))


def _has_many_parts(node: Node, op: Concat) -> bool:
    shape, count = node.output.shape, len(node.inputs)
    if not is_table(node.output) or op.axis == 0 or shape[op.axis] != width(shape):
        return False
    return count >= (MIN_PARTS if width(shape) <= MAX_MEAN_WIDTH * count else MIN_WIDE_PARTS)
