"""If and Loop, whose subgraphs become regions."""

from __future__ import annotations

import numpy as np

from onnxjit.frontend.facts import Facts, Mismatch
from onnxjit.frontend.lowering import Subgraph
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.graph import Graph
from onnxjit.ir.guard import equal
from onnxjit.ir.sizes import Size, Symbol
from onnxjit.ir.structure import If, Loop
from onnxjit.ir.types import BOOL, INT64, UNKNOWN, TensorType, Type


@operator("If")
def if_(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Tensor]:
    tracer, condition = condition.tracer, _scalar(condition, "condition")
    then, otherwise = then_branch.lower([]), else_branch.lower([])
    if len(then.outputs) != len(otherwise.outputs):
        raise Mismatch("its branches differ in their number of outputs")
    if condition.known is not None:
        then = otherwise = then if condition.known else otherwise
    joiner = _Joiner(tracer.facts, hidden=_bound_within(then) | _bound_within(otherwise))
    pairs = zip(then.outputs, otherwise.outputs, strict=True)
    types = tuple(joiner.either(a.type, b.type) for a, b in pairs)
    op = If(types, tuple(joiner.new), then, otherwise)
    results = tracer.emit(op, condition.value, *then_branch.captured.values())
    return [Tensor(tracer, value) for value in results]


@operator("Loop")
def loop(
    trips: Tensor | None = None, condition: Tensor | None = None, *initial: Tensor, body: Subgraph
) -> list[Tensor]:
    tracer, count = body.tracer, len(initial)
    tested = condition is not None
    trips = _scalar(trips or tracer.constant(np.iinfo(INT64).max), "trip count")
    condition = _scalar(condition or tracer.constant(True), "condition")
    start = [x.value.type for x in (condition, *initial)]
    region, varying = _settle(body, start, tested)

    joiner = _Joiner(tracer.facts, hidden=_bound_within(region) | set(varying))
    types = [joiner.outside(value.type) for value in region.inputs[2 : 2 + count]]
    if slices := [joiner.outside(value.type) for value in region.outputs[1 + count :]]:
        length = joiner.open_size("trips")
        types += [
            TensorType(kind.dtype, (length, *kind.shape)) if isinstance(kind, TensorType) else kind
            for kind in slices
        ]
    op = Loop(tuple(types), tuple(joiner.new), count, region, tracer.origins[0])
    operands = [x.value for x in (trips, condition, *initial)]
    return [Tensor(tracer, v) for v in tracer.emit(op, *operands, *body.captured.values())]


def _settle(body: Subgraph, types: list[Type], tested: bool) -> tuple[Graph, list[Symbol]]:
    """Lowers a body for carried types general enough to describe what it gives back."""
    joiner = _Joiner(body.tracer.facts, hidden=set())
    while True:
        region = body.lower([TensorType(INT64, ()), *types])
        if len(region.outputs) < len(types):
            raise Mismatch("its body gives back fewer values than it carries")
        if not tested:  # without a condition input, the body's own is ignored
            always = body.tracer.constant(True, BOOL).value
            region = Graph(region.inputs, region.nodes, (always, *region.outputs[1:]))
        pairs = zip(types, region.outputs, strict=False)
        general = [joiner.either(kind, value.type) for kind, value in pairs]
        if general == types:
            return region, joiner.new
        types = general


class _Joiner:
    """Finds types that hold whichever way control goes, and that mention no `hidden` symbol."""

    def __init__(self, facts: Facts, hidden: set[Symbol]) -> None:
        self._facts, self._hidden = facts, hidden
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
        settled = a == b and not sizes.variables(a) & self._hidden
        return a if settled or sizes.as_atom(a) in self.new else self.open_size()


def _bound_within(region: Graph) -> set[Symbol]:
    return {symbol for node in region.nodes for symbol in node.op.binds()}


def _scalar(x: Tensor, role: str) -> Tensor:
    x.facts.require(
        equal(x.size, 1), f"its {role} has shape {sizes.show(x.shape)}, not one element"
    )
    return x.reshape()
