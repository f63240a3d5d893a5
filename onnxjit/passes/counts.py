"""Binds together the counts that do not depend on each other, so that kernels stop once for all.

%1 = reduce add { %0[i0] > 0 }          %1 = reduce add { %0[i0] > 0 }
bind_size(%1) a                         %3 = reduce add { %0[i0] < 0 }
%2: int64[a] = non_zero(...)            bind_size(%1, %3) a, b
%3 = reduce add { %0[i0] < 0 }          %2: int64[a] = non_zero(...)
bind_size(%3) b
"""

from __future__ import annotations

from collections.abc import Sequence

from onnxjit.ir.builder import merged_origins
from onnxjit.ir.graph import Graph, Node, Value
from onnxjit.ir.jumps import needs_python
from onnxjit.ir.sizes import Symbol
from onnxjit.ir.structure import BindSize
from onnxjit.ir.views import is_assertion

MAX_AHEAD = 2000  # nodes that are searched for more counts, which bounds the time of long chains


def merge_counts(graph: Graph) -> Graph:
    nodes, at = list(graph.nodes), 0
    while at < len(nodes):
        if isinstance(nodes[at].op, BindSize):
            ahead = nodes[at : at + MAX_AHEAD]
            needed, counts = _independent(ahead)
            symbols = tuple(symbol for node in counts for symbol in node.op.binds())
            inputs = tuple(value for node in counts for value in node.inputs)
            merged = Node(BindSize(symbols), inputs, (), merged_origins(*counts))
            moved = {*needed, *counts}
            nodes[at : at + MAX_AHEAD] = [*needed, merged, *(n for n in ahead if n not in moved)]
            at += len(needed)
        at += 1
    return graph.with_nodes(nodes)


def _independent(nodes: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """The counts that need no step in Python among `nodes`, after the kernels that they do need."""
    late: set[Value | Symbol] = set()
    kernels, counts = [], []
    for node in nodes:
        is_late = not (late.isdisjoint(node.inputs) and late.isdisjoint(node.symbols))
        if is_late or needs_python(node):
            late.update(node.outputs, node.op.binds())
            counts += [node] * (isinstance(node.op, BindSize) and not is_late)
        else:
            kernels.append(node)
    wanted, needed = {value for node in counts for value in node.inputs}, []
    for node in reversed(kernels):
        # An assertion may be what makes a count sane.
        if not wanted.isdisjoint(node.outputs) or (is_assertion(node) and len(counts) > 1):
            wanted.update(node.inputs)
            needed.append(node)
    return needed[::-1], counts
