"""Keeps what reports need of a node, so that the node and its weights can go."""

from __future__ import annotations

from collections.abc import Iterable

from onnxjit.executable.program import Summary
from onnxjit.ir.cost import flops, traffic
from onnxjit.ir.graph import Literal, Node
from onnxjit.ir.structure import Control


def summary(node: Node) -> Summary:
    regions = node.op.regions() if isinstance(node.op, Control) else {}
    return Summary(
        node.op.mnemonic,
        node.origins,
        tuple(value for value in node.inputs if not isinstance(value, Literal)),
        node.outputs,
        flops(node),
        traffic(node),
        {name: outline(graph.nodes) for name, graph in regions.items()},
    )


def outline(nodes: Iterable[Node]) -> tuple[Summary, ...]:
    return tuple(map(summary, nodes))
