"""Checks the invariants that passes rely on. A failure is a fault in onnxjit, not in the model."""

from __future__ import annotations

from collections.abc import Set

from onnxjit.ir import expr, sizes
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Graph, Literal, Node, Value, symbols
from onnxjit.ir.loops import Map, Reduce
from onnxjit.ir.matmul import PRODUCT, Product
from onnxjit.ir.sizes import Axis, Symbol


class InvalidGraph(AssertionError):
    """A pass or a definition broke a rule of the IR."""


def verify(graph: Graph, outer: Set[Symbol] = frozenset()) -> None:
    """Raises InvalidGraph unless `graph` is well formed, given the symbols bound outside it."""
    defined = set(graph.inputs)
    bound = symbols(*graph.inputs).union(outer)

    def check_defined(values: tuple[Value, ...], user: str) -> None:
        for value in values:
            if value not in defined and not isinstance(value, Literal):
                raise InvalidGraph(f"{user} reads a {value.type} that is not yet defined")

    for node in graph.nodes:
        name = f"{type(node.op).__name__} from {', '.join(node.origins) or 'nowhere'}"
        check_defined(node.inputs, name)
        if problem := _problem(node):
            raise InvalidGraph(f"{name} {problem}")
        for region in node.op.regions().values():
            verify(region, bound)
        bound.update(node.op.binds())
        own = symbols(*node.inputs, *node.outputs)
        if unbound := (own if node.op.regions() else symbols(node)) - bound:
            raise InvalidGraph(f"{name} uses unbound {sizes.show(sorted(unbound))}")
        if defined.intersection(node.outputs):
            raise InvalidGraph(f"{name} defines a value again")
        defined.update(node.outputs)
    check_defined(graph.outputs, "the result")


def _problem(node: Node) -> str | None:
    inferred = node.op.infer(*(value.type for value in node.inputs))
    if inferred != tuple(value.type for value in node.outputs):
        return f"should give {sizes.show(inferred)}"
    if isinstance(node.op, Map | Reduce):
        return _body_problem(node, node.op.body, len(node.op.space))
    if isinstance(node.op, Product):
        return _body_problem(node, node.op.epilogue, len(node.output.shape))
    return None


def _body_problem(node: Node, body: Expr, rank: int) -> str | None:
    if any(isinstance(v, Axis) and v.number >= rank for v in expr.variables(body)):
        return "uses an axis that it does not loop over"
    for access in expr.loads(body):
        if access.detail == PRODUCT:
            if expr.position(access) != sizes.axes(rank):
                return "reads another element of its product"
            continue
        if access.detail not in range(len(node.inputs)):
            return f"has no operand {access.detail}"
        operand = node.inputs[access.detail]
        if (access.dtype, len(access.args)) != (operand.dtype, len(operand.shape)):
            return f"loads {access.dtype} with {len(access.args)} indices from {operand.type}"
    return None
