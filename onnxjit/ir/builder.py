"""Builds graphs. While a body is being written its loads name values; a node numbers them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from onnxjit.ir import expr
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Node, Primitive, Value
from onnxjit.ir.loops import Map, Reduce
from onnxjit.ir.sizes import Shape, Size


def read(value: Value, indices: Iterable[Size | Expr]) -> Expr:
    return expr.load(value, value.dtype, indices)


def close(body: Expr, leading: Sequence[Value] = ()) -> tuple[Expr, tuple[Value, ...]]:
    """Numbers the values that `body` reads, after `leading`, and gives them in that order."""
    inputs = list(leading)

    def number(operand: object) -> object:
        if not isinstance(operand, Value):
            return operand
        if operand not in inputs[len(leading) :]:
            inputs.append(operand)
        return inputs.index(operand, len(leading))

    return expr.map_operands(body, number), tuple(inputs)


def reopen(body: Expr, inputs: Sequence[Value]) -> Expr:
    """The reverse of `close`."""
    return expr.map_operands(body, lambda key: inputs[key] if isinstance(key, int) else key)


def make_node(op: Primitive, inputs: Sequence[Value], origins: tuple[str, ...] = ()) -> Node:
    types = op.infer(*(value.type for value in inputs))
    return Node(op, tuple(inputs), tuple(map(Value, types)), origins)


def merged_origins(*nodes: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(origin for node in nodes for origin in node.origins))


class Builder:
    """Collects nodes in order."""

    def __init__(self, origins: tuple[str, ...] = ()) -> None:
        self.nodes: list[Node] = []
        self.origins = origins

    def emit(self, op: Primitive, *inputs: Value) -> tuple[Value, ...]:
        self.nodes.append(make_node(op, inputs, self.origins))
        return self.nodes[-1].outputs

    def map(self, shape: Shape, body: Expr) -> Value:
        closed, inputs = close(body)
        return self.emit(Map(shape, closed), *inputs)[0]

    def reduce(self, shape: Shape, extents: Shape, operation: str, body: Expr) -> Value:
        closed, inputs = close(body)
        return self.emit(Reduce(shape, extents, operation, closed), *inputs)[0]
