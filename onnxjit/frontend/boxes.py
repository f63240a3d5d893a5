"""A model's graph as it was loaded, as boxes to draw."""

from __future__ import annotations

from onnxjit.frontend.model import OnnxGraph, OnnxNode
from onnxjit.support.drawing import Box


def boxes(graph: OnnxGraph) -> list[Box]:
    return [
        *(Box("port", [_own(p.name), p.type_name], writes=[p.name]) for p in graph.inputs),
        *map(_box, graph.nodes),
        *(Box("port", [_own(port.name)], reads=[port.name]) for port in graph.outputs),
    ]


def _box(node: OnnxNode) -> Box:
    graphs = [(k, boxes(g)) for k, g in node.attributes.items() if isinstance(g, OnnxGraph)]
    return Box("node", [node.op_type, node.name], node.reads, node.outputs, graphs)


def _own(name: str) -> str:
    """Without the prefix that inlining a function gave it."""
    return name.rpartition("\0")[2]
