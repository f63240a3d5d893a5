"""What passes share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from onnxjit.ir import expr
from onnxjit.ir.builder import reopen
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Graph, Node, Value
from onnxjit.ir.loops import Map, Reduce
from onnxjit.ir.matmul import Product
from onnxjit.ir.sizes import Shape, axes

Producers = Mapping[Value, Node]
Rule = Callable[[Node, Producers], Sequence[Node] | Value | None]


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """Offers `rule` each node in turn, with the producers of all earlier values.

    It answers with None to keep the node, a value to use for its result, or nodes to put in its
    place, of which the last gives the results.
    """
    nodes: list[Node] = []
    producers: dict[Value, Node] = {}
    replacements: dict[Value, Value] = {}
    for node in graph.nodes:
        node = node.reading(replacements)
        answer = rule(node, producers)
        if isinstance(answer, Value):
            replacements[node.output] = answer
            continue
        for new in answer or [node]:
            nodes.append(new)
            producers.update(dict.fromkeys(new.outputs, new))
        replacements.update(zip(node.outputs, nodes[-1].outputs, strict=True))
    return graph.with_nodes(nodes, replacements)


def body_of(node: Node) -> Expr:
    """A loop's body or a product's epilogue, with loads that name values."""
    assert isinstance(node.op, Map | Reduce | Product)
    return reopen(node.op.epilogue if isinstance(node.op, Product) else node.op.body, node.inputs)


def is_aligned(access: Expr, shape: Shape) -> bool:
    """Whether a load's leading indices are just the loop's axes over `shape`."""
    return len(access.args) >= len(shape) and all(
        arg is expr.index(axis) or (size == 1 and arg is expr.index(0))
        for arg, axis, size in zip(access.args, axes(len(shape)), shape, strict=False)
    )
