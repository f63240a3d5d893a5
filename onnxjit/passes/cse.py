"""Computes equal nodes once.

%1 = map { exp(%0[i0]) }                  %1 = map { exp(%0[i0]) }
%2 = map { exp(%0[i0]) }                  %3 = map { %1[i0] + %1[i0] }
%3 = map { %1[i0] + %2[i0] }
"""

from __future__ import annotations

from collections.abc import Hashable

from onnxjit.ir.graph import Constant, Graph, Node, Sizes, Value
from onnxjit.ir.host import Host
from onnxjit.ir.structure import BindSize, Control, GraphBreak
from onnxjit.ir.types import STRING
from onnxjit.passes.rewriting import Producers, rewrite

_MAX_COMPARED = 1 << 12  # bytes; larger constants are weights, which do not repeat


def eliminate_common_subexpressions(graph: Graph) -> Graph:
    seen: dict[Hashable, Value] = {}

    def earlier(node: Node, _: Producers) -> Value | None:
        if isinstance(node.op, Control | GraphBreak | Host | BindSize) or len(node.outputs) != 1:
            return None
        first = seen.setdefault((node.op, *map(_identity, node.inputs)), node.output)
        return None if first is node.output else first

    return rewrite(graph, earlier)


def _identity(value: Value) -> Hashable:
    if isinstance(value, Sizes):
        return value.type, value.contents
    small = isinstance(value, Constant) and value.array.nbytes <= _MAX_COMPARED
    if isinstance(value, Constant) and small and value.dtype != STRING:
        return value.type, value.array.tobytes()
    return value
