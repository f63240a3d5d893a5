"""Removes nodes that give no value and bind no symbol that the outputs or an assertion need.

%1 = map { exp(%0[i0]) }                  %2 = map { log(%0[i0]) }
%2 = map { log(%0[i0]) }                  return %2
return %2
"""

from __future__ import annotations

from onnxjit.ir.graph import Graph, symbols
from onnxjit.ir.views import is_assertion


def remove_dead_code(graph: Graph) -> Graph:
    values = set(graph.outputs)
    sizes = symbols(*graph.outputs)
    any_binds = any(node.op.binds() for node in graph.nodes)
    kept = []
    for node in reversed(graph.nodes):
        is_read = values.intersection(node.outputs) or sizes.intersection(node.op.binds())
        if is_read or is_assertion(node):
            kept.append(node)
            values.update(node.inputs)
            if any_binds:
                sizes |= symbols(node)
    return graph.with_nodes(reversed(kept))
