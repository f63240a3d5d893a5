"""If and Loop, whose subgraphs become regions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnxjit.frontend.facts import Mismatch, fresh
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
    hidden, new = _bound_within(then) | _bound_within(otherwise), list[Symbol]()
    pairs = zip(then.outputs, otherwise.outputs, strict=True)
    types = tuple(_either(a.type, b.type, hidden, new) for a, b in pairs)
    op = If(types, tuple(new), then, otherwise)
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

    hidden, new = _bound_within(region) | set(varying), list[Symbol]()
    types = [_either(v.type, v.type, hidden, new) for v in region.inputs[2 : 2 + count]]
    if len(region.outputs) > 1 + count:
        new.append(length := fresh("trips"))
        for value in region.outputs[1 + count :]:
            kind = _either(value.type, value.type, hidden, new)
            if isinstance(kind, TensorType):
                kind = TensorType(kind.dtype, (sizes.of(length), *kind.shape))
            types.append(kind)
    op = Loop(tuple(types), tuple(new), count, region, tracer.origins[0])
    operands = [x.value for x in (trips, condition, *initial)]
    return [Tensor(tracer, v) for v in tracer.emit(op, *operands, *body.captured.values())]


def _settle(body: Subgraph, types: list[Type], tested: bool) -> tuple[Graph, list[Symbol]]:
    """Lowers a body for carried types general enough to describe what it gives back."""
    varying: list[Symbol] = []
    while True:
        region = body.lower([TensorType(INT64, ()), *types])
        if len(region.outputs) < len(types):
            raise Mismatch("its body gives back fewer values than it carries")
        if not tested:  # without a condition input, the body's own is ignored
            always = body.tracer.constant(True, BOOL).value
            region = Graph(region.inputs, region.nodes, (always, *region.outputs[1:]))
        general = [
            _either(kind, value.type, set(), varying, own=varying)
            for kind, value in zip(types, region.outputs, strict=False)
        ]
        if general == types:
            return region, varying
        types = general


def _either(
    a: Type, b: Type, hidden: set[Symbol], new: list[Symbol], own: Sequence[Symbol] = ()
) -> Type:
    """A type for values of type `a` or `b`, with a new symbol wherever the two may differ.

    It mentions no `hidden` symbol. Those in `own` already stand for any size.
    """
    if not (isinstance(a, TensorType) and isinstance(b, TensorType)):
        return a if a == b else UNKNOWN
    if a.dtype != b.dtype or len(a.shape) != len(b.shape):
        return UNKNOWN

    def size(x: Size, y: Size) -> Size:
        if sizes.as_atom(x) in own or (x == y and not sizes.variables(x) & hidden):
            return x
        new.append(fresh())
        return sizes.of(new[-1])

    return TensorType(a.dtype, tuple(map(size, a.shape, b.shape)))


def _bound_within(region: Graph) -> set[Symbol]:
    return {symbol for node in region.nodes for symbol in node.op.binds()}


def _scalar(x: Tensor, role: str) -> Tensor:
    x.facts.require(
        equal(x.size, 1), f"its {role} has shape {sizes.show(x.shape)}, not one element"
    )
    return x.reshape()
