"""Turns strings into codes where they enter, so that picking, joining and comparing them compile.

    %2: string[N, 2] = concat(%0, %1)          %2: int64[N, 1] = find(%0) among 5 strings
    %3: int64[N, 2] = find(%2)                 %3: int64[N, 1] = find(%1) among 5 strings
                                               %4: int64[N, 2] = concat(%2, %3)
                                               %5: int64[N, 2] = map { <int64[6]>[%4[i0, i1]] }

The vocabulary is every string that the graph mentions, and all others share one code. So a tensor
can be decoded only if it is closed: made of the graph's own strings alone. Each node on strings
gets a twin on codes, and whichever of the two is not needed dies.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from onnxjit.ir import expr, sizes
from onnxjit.ir.builder import Builder, read
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Constant, Graph, Node, Value
from onnxjit.ir.host import Host, name_of
from onnxjit.ir.host.strings import labels
from onnxjit.ir.loops import Map
from onnxjit.ir.text import Find
from onnxjit.ir.types import INT64, STRING
from onnxjit.ir.views import Concat, Reshape
from onnxjit.passes.dead_code import remove_dead_code
from onnxjit.passes.rewriting import Producers, body_of, rewrite


def encode_strings(graph: Graph) -> Graph:
    users = graph.users()
    # An input that only one Find reads needs no shared code, and is quicker with its own table.
    lone = {users[x][0] for x in graph.inputs if len(users[x]) == 1}
    nodes = [n for n in graph.nodes if _has_twin(n) and not (isinstance(n.op, Find) and n in lone)]
    if not nodes:
        return graph
    encoder = _Encoder(list(dict.fromkeys(word for node in nodes for word in _mentions(node))))
    twinned = {node.output for node in nodes}

    def rule(node: Node, _: Producers) -> list[Node] | None:
        return encoder.rewrite(node) if twinned.intersection(node.outputs) else None

    return remove_dead_code(rewrite(graph, rule))


def _has_twin(node: Node) -> bool:
    return isinstance(node.op, Map | Concat | Reshape | Find) and node.has_strings


def _mentions(node: Node) -> Iterator[str]:
    if isinstance(node.op, Find):
        yield from node.op.places
    if isinstance(node.op, Map):
        yield from (
            e.detail for e in expr.walk(node.op.body) if (e.op, e.dtype) == ("const", STRING)
        )
    for value in node.inputs:
        if isinstance(value, Constant) and value.dtype == STRING:
            yield from value.array.flat


class _Encoder:
    """Gives each tensor of strings a twin of integer codes."""

    def __init__(self, vocabulary: list[str]) -> None:
        self.words = np.array(vocabulary, STRING)
        self.find = Find({word: code for code, word in enumerate(vocabulary)}, len(vocabulary))
        self.twins: dict[Value, Value] = {}
        self.closed: set[Value] = set()

    def rewrite(self, node: Node) -> list[Node] | None:
        op, builder = node.op, Builder(node.origins)
        if isinstance(op, Find):
            places = np.full(len(self.words) + 1, op.absent)
            places[self.find.codes(op.places, len(op.places))] = list(op.places.values())
            table = Constant.of(places)
            codes = self._twin(node.inputs[0], builder)
            builder.map(codes.shape, read(table, [read(codes, sizes.axes(len(codes.shape)))]))
            return builder.nodes
        if isinstance(op, Map):
            body = body_of(node)
            compared = (
                e.args
                for e in expr.walk(body)
                if e.op in ("eq", "ne") and e.args[0].dtype == STRING
            )
            if not all(any(map(self._is_closed, sides)) for sides in compared):
                return None  # two unknown strings would seem equal
            twin = builder.map(op.shape, self._on_codes(body, builder))
            closed = self._is_closed(body)
        else:
            parts = [self._twin(value, builder) for value in node.inputs]
            (twin,), closed = builder.emit(op, *parts), all(map(self._holds_own, node.inputs))
        if node.output.dtype != STRING:
            return builder.nodes
        if closed:
            builder.emit(Host(name_of(labels), {"words": self.words}, (node.output.type,)), twin)
            self.closed.add(builder.nodes[-1].output)
        else:
            builder.nodes.append(node)
        self.twins[builder.nodes[-1].output] = twin
        return builder.nodes

    def _twin(self, value: Value, builder: Builder) -> Value:
        if isinstance(value, Constant):
            return Constant.of(self.find.evaluate({}, value.array)[0])
        if value not in self.twins:
            (self.twins[value],) = builder.emit(self.find, value)
        return self.twins[value]

    def _holds_own(self, value: Value) -> bool:
        return isinstance(value, Constant) or value in self.closed

    def _is_closed(self, body: Expr) -> bool:
        return all(self._holds_own(e.detail) for e in expr.loads(body) if e.dtype == STRING)

    def _on_codes(self, body: Expr, builder: Builder) -> Expr:
        def coded(part: Expr) -> Expr:
            if part.dtype != STRING:
                return part
            if part.op == "const":
                return expr.index(self.find.places[part.detail])
            if part.op == "load":
                return read(self._twin(part.detail, builder), part.args)
            return Expr(part.op, INT64, part.args)

        return expr.rewrite(body, coded)
