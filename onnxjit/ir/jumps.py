"""Control flow as labels, jumps and moves: the form in which the native driver runs it.

    %3 = loop(%trips, %go, %0)            move 0 to %trip; move %0 to %state
      body: graph(%trip, %go, %state):    jump to end unless %go and %trip < %trips
        %2 = map { 2 * %state[i0] }       top: %2 = map { 2 * %state[i0] }
        return %go, %2                    move %2 to %state
                                          count %trip; jump to top if %go and %trip < %trips
                                          end: %3 = reshape(%state)

A value may be written more than once here, so this form comes after all passes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from onnxjit.ir.graph import Constant, Graph, Node, Primitive, Value
from onnxjit.ir.host import Host
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.structure import BindSize, Control, GraphBreak, If, Loop
from onnxjit.ir.types import TensorType, Type
from onnxjit.ir.views import BoundsCheck, Reshape


class _Instruction(Primitive):
    """Only the driver gives these a meaning."""

    def infer(self, *inputs: Any) -> tuple[Type, ...]:
        raise NotImplementedError

    def evaluate(self, bindings: Bindings, /, *inputs: Any) -> Sequence[Any]:
        raise NotImplementedError


class Label(_Instruction):
    """A place to jump to."""


class Move(_Instruction):
    """Copies its first operand into the row of its result that the second names."""


@dataclass(frozen=True)
class Jump(_Instruction):
    """Adds `step` to a trip number. Jumps if `when` is whether control would then go on.

    Operands: the trip number, the number of trips, and a condition.
    """

    target: Label
    when: bool
    step: int = 0


_ZERO, _ONE, _FALSE = Constant.of(0), Constant.of(1), Constant.of(False)


def needs_python(node: Node, lacks: Callable[[Node], bool] = lambda node: False) -> bool:
    """Control flow does not, if all within it is kernels and every size is known beforehand.

    `lacks` says which nodes the device has no kernel for.
    """
    op = node.op
    if not isinstance(op, Control):
        return isinstance(op, Host | BindSize | GraphBreak) or node.has_strings or lacks(node)
    inner = (needs_python(step, lacks) for region in op.regions().values() for step in region.nodes)
    tensors = all(isinstance(value.type, TensorType) for value in node.inputs + node.outputs)
    return bool(op.fresh) or not tensors or node.has_strings or any(inner)


def straighten(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        if isinstance(node.op, If):
            yield from _branches(node, node.op)
        elif isinstance(node.op, Loop):
            yield from _trips(node, node.op)
        else:
            yield node


def _branches(node: Node, op: If) -> Iterator[Node]:
    (condition, *operands), otherwise, end = node.inputs, Label(), Label()

    def branch(region: Graph) -> Iterator[Node]:
        region = region.reading(dict(zip(region.inputs, operands, strict=True)))
        yield from straighten(region.nodes)
        yield from _moves(node, zip(region.outputs, node.outputs, strict=True))

    yield Node(Jump(otherwise, when=False), (_ZERO, _ONE, condition), (), node.origins)
    yield from branch(op.then)
    yield Node(Jump(end, when=False), (_ZERO, _ONE, _FALSE), (), node.origins)
    yield Node(otherwise, (), ())
    yield from branch(op.otherwise)
    yield Node(end, (), ())


def _trips(node: Node, op: Loop) -> Iterator[Node]:
    split, top, end = 2 + op.carried, Label(), Label()
    trip, *state = op.body.inputs[:split]
    body = op.body.reading(dict(zip(op.body.inputs[split:], node.inputs[split:], strict=True)))
    test = trip, node.inputs[0], state[0]

    yield from _moves(node, zip((_ZERO, *node.inputs[1:split]), (trip, *state), strict=True))
    yield Node(Jump(end, when=False), test, (), node.origins)
    yield Node(top, (), ())
    yield from straighten(body.nodes)
    for piece, stack in zip(body.outputs[len(state) :], node.outputs[op.carried :], strict=True):
        yield Node(Move(), (piece, trip), (stack,), node.origins)
    yield from _moves(node, _all_at_once(body, state))
    yield Node(Jump(top, when=True, step=1), test, (), node.origins)
    yield Node(end, (), ())
    for last, result in zip(state[1:], node.outputs, strict=False):
        yield Node(Reshape(result.shape), (last,), (result,), node.origins)


def _all_at_once(body: Graph, state: Sequence[Value]) -> list[tuple[Value, Value]]:
    """Moves from the body's results to the state. One that is old state is first set aside."""
    producers = body.producers()
    aside, moves = [], []
    for result, target in zip(body.outputs, state, strict=False):
        memory = result
        while memory in producers and isinstance(producers[memory].op, Reshape | BoundsCheck):
            memory = producers[memory].inputs[0]
        if memory in state and memory is not target:
            aside.append((result, Value(result.type)))
            result = aside[-1][1]
        if memory is not target:
            moves.append((result, target))
    return aside + moves


def _moves(node: Node, pairs: Iterable[tuple[Value, Value]]) -> Iterator[Node]:
    return (Node(Move(), (source, _ZERO), (target,), node.origins) for source, target in pairs)
