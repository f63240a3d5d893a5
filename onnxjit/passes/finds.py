"""Finds the strings of all the inputs that are one column each in a single step of the host.

%2 = find(%0)                   %4: int64[N, 2] = find_columns(%0, %1)
%3 = find(%1)                   %2 = map { %4[i0, 0] }
                                %3 = map { %4[i0, 1] }
"""

from __future__ import annotations

from collections import defaultdict

from onnxjit.ir import sizes
from onnxjit.ir.builder import Builder, merged_origins, read
from onnxjit.ir.graph import Graph, Node, Value
from onnxjit.ir.sizes import Size
from onnxjit.ir.text import Find, FindColumns


def merge_finds(graph: Graph) -> Graph:
    inputs = set(graph.inputs)
    by_rows: defaultdict[Size, dict[Node, Find]] = defaultdict(dict)
    for node in graph.nodes:
        if isinstance(node.op, Find) and node.inputs[0] in inputs:
            shape = node.output.shape
            if shape and sizes.product(shape[1:]) == 1:
                by_rows[shape[0]][node] = node.op

    builder, replacements = Builder(), dict[Value, Value]()
    for finds in (finds for finds in by_rows.values() if len(finds) > 1):
        builder.origins = merged_origins(*finds)
        (codes,) = builder.emit(FindColumns(tuple(finds.values())), *(n.inputs[0] for n in finds))
        for column, node in enumerate(finds):
            builder.origins = node.origins
            own = read(codes, [*sizes.axes(1), column])
            replacements[node.output] = builder.map(node.output.shape, own)
    others = (node for node in graph.nodes if replacements.keys().isdisjoint(node.outputs))
    return graph.with_nodes([*builder.nodes, *others]).reading(replacements)
