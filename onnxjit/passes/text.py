"""Takes text to the codes of its words in one step, with no arrays of strings on the way.

%1: string[N] = reshape(%0)                %3: int64[N, P] = split(%0) and find among 9 strings
%2: string[N] = recase(%1) lower
%3: string[N, P] = split(%2)
%4: int64[N, P] = find(%3) among 9 strings
"""

from __future__ import annotations

from dataclasses import replace

from onnxjit.ir.builder import make_node, merged_origins
from onnxjit.ir.graph import Graph, Node, Value
from onnxjit.ir.text import Find, Recase, Split
from onnxjit.ir.types import STRING
from onnxjit.ir.views import Reshape
from onnxjit.passes.rewriting import Producers, rewrite


def fuse_text(graph: Graph) -> Graph:
    users = graph.users()

    def rule(node: Node, producers: Producers) -> list[Node] | Value | None:
        op, fused = node.op, [node]
        if isinstance(op, Find) and node.inputs[0].dtype != STRING:  # its Split has done its work
            return node.inputs[0]
        if not isinstance(op, Split):
            return None
        while (earlier := producers.get(fused[0].inputs[0])) and _can_be_skipped(earlier):
            if isinstance(earlier.op, Recase):
                op = replace(op, cases=(earlier.op.case, *op.cases))
            fused.insert(0, earlier)
        match users[node.output]:
            case [Node(op=Find() as find) as later] if node.output not in graph.outputs:
                op = replace(op, find=find, pad=find.places.get(str(op.pad), find.absent))
                fused.append(later)
        return [make_node(op, fused[0].inputs, merged_origins(*fused))]

    return rewrite(graph, rule)


def _can_be_skipped(node: Node) -> bool:
    """A reshape may spell its size another way, which later shapes then rely on."""
    return (
        isinstance(node.op, Reshape | Recase)
        and node.inputs[0].tensor.size == node.output.tensor.size
    )
