"""Traces Python functions into the regions of If and Loop. A function may read any outer tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from typing import TypeAlias

import numpy as np

from onnxjit.frontend.shape_env import ShapeEnv
from onnxjit.frontend.tensor import Tensor, Tracer, extents
from onnxjit.ir import sizes
from onnxjit.ir.graph import Constant, Graph, Literal, Value
from onnxjit.ir.guard import at_least
from onnxjit.ir.sizes import Size, Symbol
from onnxjit.ir.structure import If, Loop
from onnxjit.ir.types import FLOAT32, INT64, UNKNOWN, Mismatch, TensorType, Type

Step: TypeAlias = Callable[..., Sequence[Tensor]]


def branch(condition: Tensor, then: Step, otherwise: Step) -> list[Tensor]:
    tracer = condition.tracer
    (first, second), captured = _closed(_trace(tracer, [], then), _trace(tracer, [], otherwise))
    if len(first.outputs) != len(second.outputs):
        raise Mismatch("its branches differ in their number of outputs")
    joiner = _Joiner(tracer.env, hidden=_bound_within(first) | _bound_within(second))
    pairs = zip(first.outputs, second.outputs, strict=True)
    types = tuple(joiner.either(a.type, b.type) for a, b in pairs)
    op = If(types, tuple(joiner.new), first, second)
    return [Tensor(tracer, value) for value in tracer.emit(op, condition.value, *captured)]


def repeat(
    tracer: Tracer, trips: Size, state: Sequence[Tensor], step: Step, declared: Sequence[Type] = ()
) -> list[Tensor]:
    """`step(trip, *state)` gives the new state and then slices. So does this, with them stacked.

    If there are no trips, the slices' `declared` types supply what only a trip would reveal.
    """

    def always(trip: Tensor, going: Tensor, *state: Tensor) -> list[Tensor]:
        return [going, *step(trip, *state)]

    return repeat_while(tracer.integers(trips), [tracer.constant(True), *state], always, declared)


def repeat_while(
    trips: Tensor, state: Sequence[Tensor], step: Step, declared: Sequence[Type] = ()
) -> list[Tensor]:
    """Like `repeat`, but it stops once the first of the state is false, and does not give that."""
    tracer, count = trips.tracer, len(state)
    body, varying = _settle(tracer, [x.value.type for x in state], step)
    hidden = _bound_within(body) | set(varying)
    joiner = _Joiner(tracer.env, hidden)
    types = [joiner.outside(value.type) for value in body.inputs[2:]]
    if slices := [joiner.outside(value.type) for value in body.outputs[count:]]:
        never_stops = _is_true(state[0].value) and (
            body.outputs[0] is body.inputs[1] or _is_true(body.outputs[0])
        )
        length = _count(trips) if never_stops else joiner.open_size("trips")
        types += [
            TensorType(kind.dtype, (length, *kind.shape)) if isinstance(kind, TensorType) else kind
            for kind in slices
        ]
    pairs = zip_longest((value.type for value in body.outputs[count:]), declared, fillvalue=UNKNOWN)
    empty = tuple(_empty_stack(*pair, hidden) for pair in pairs)
    (body,), captured = _closed(body)
    op = Loop(tuple(types), tuple(joiner.new), count - 1, body, tracer.origins[0], empty)
    results = tracer.emit(op, trips.value, *(x.value for x in state), *captured)
    return [Tensor(tracer, value) for value in results]


def _empty_stack(traced: Type, declared: Type, hidden: set[Symbol]) -> TensorType:
    """The type of no slices. A `hidden` symbol has a value only within a trip."""
    kind = traced if isinstance(traced, TensorType) else declared
    if not isinstance(kind, TensorType):
        return TensorType(FLOAT32, (0,))
    stated = declared.shape if isinstance(declared, TensorType) else ()
    pairs = zip(kind.shape, chain(stated, [0] * len(kind.shape)), strict=False)
    return TensorType(kind.dtype, (0, *(b if sizes.variables(a) & hidden else a for a, b in pairs)))


def _is_true(value: Value) -> bool:
    return isinstance(value, Constant) and bool(np.all(value.array))


def _count(trips: Tensor) -> Size:
    if not isinstance(trips.value, Literal):
        return trips.measured("trips")
    (count,) = extents(trips)
    return count if trips.env.decide(at_least(count, 0), likely=True) else 0


def _trace(tracer: Tracer, types: Sequence[Type], function: Step) -> Graph:
    """A graph that may still read outer values."""
    inputs, start = tuple(map(Value, types)), len(tracer.nodes)
    outputs = function(*(Tensor(tracer, value) for value in inputs))
    nodes, tracer.nodes[start:] = tracer.nodes[start:], []
    return Graph(inputs, tuple(nodes), tuple(y.value for y in outputs))


def _closed(*graphs: Graph) -> tuple[list[Graph], list[Value]]:
    """Regions that take, after their own inputs, the outer values that any of them reads."""
    own = {value for graph in graphs for value in (*graph.inputs, *graph.producers())}
    read = [value for graph in graphs for node in graph.nodes for value in node.inputs]
    read += [value for graph in graphs for value in graph.outputs]
    captured = [v for v in dict.fromkeys(read) if v not in own and not isinstance(v, Literal)]

    def close(graph: Graph) -> Graph:
        inner = {value: Value(value.type) for value in captured}
        graph = graph.reading(inner)
        return Graph((*graph.inputs, *inner.values()), graph.nodes, graph.outputs)

    return list(map(close, graphs)), captured


def _settle(tracer: Tracer, types: list[Type], step: Step) -> tuple[Graph, list[Symbol]]:
    """Traces a body for carried types general enough to describe what it gives back."""
    joiner = _Joiner(tracer.env, hidden=set())
    while True:
        body = _trace(tracer, [TensorType(INT64, ()), *types], step)
        if len(body.outputs) < len(types):
            raise Mismatch("its body gives back fewer values than it carries")
        pairs = zip(types, body.outputs, strict=False)
        general = [joiner.either(kind, value.type) for kind, value in pairs]
        if general == types:
            return body, joiner.new
        types = general


class _Joiner:
    """Finds types that hold whichever way control goes, and that mention no `hidden` symbol."""

    def __init__(self, env: ShapeEnv, hidden: set[Symbol]) -> None:
        self._facts, self._hidden = env, hidden
        self.new: list[Symbol] = []

    def open_size(self, name: str = "size") -> Size:
        self.new.append(self._facts.fresh(name))
        return sizes.of(self.new[-1])

    def outside(self, kind: Type) -> Type:
        return self.either(kind, kind)

    def either(self, a: Type, b: Type) -> Type:
        if not (isinstance(a, TensorType) and isinstance(b, TensorType)):
            return a if a == b else UNKNOWN
        if a.dtype != b.dtype or len(a.shape) != len(b.shape):
            return UNKNOWN
        return TensorType(a.dtype, tuple(map(self._size, a.shape, b.shape)))

    def _size(self, a: Size, b: Size) -> Size:
        is_same = sizes.substitute(a - b, self._facts.equalities) == 0
        settled = is_same and not sizes.variables(a) & self._hidden
        return a if settled or sizes.as_atom(a) in self.new else self.open_size()


def _bound_within(region: Graph) -> set[Symbol]:
    return {symbol for node in region.nodes for symbol in node.op.binds()}
