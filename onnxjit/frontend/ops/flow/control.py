"""If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from onnxjit.frontend.lowering import Subgraph
from onnxjit.frontend.model import OnnxGraph
from onnxjit.frontend.ops.tensors.indexing import row
from onnxjit.frontend.ops.tensors.shapes import flipped
from onnxjit.frontend.regions import branch, repeat, repeat_while
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, elementwise
from onnxjit.ir import sizes
from onnxjit.ir.expr import where
from onnxjit.ir.graph import Constant
from onnxjit.ir.guard import equal
from onnxjit.ir.host import arrays
from onnxjit.ir.types import BOOL, INT64, UNKNOWN, Mismatch


@operator("If", raw=True)
def if_(
    condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph
) -> list[Tensor] | OnnxGraph:
    condition = condition.scalar("condition").cast(BOOL)
    if isinstance(settled := condition.tracer.settled(condition.value), Constant):
        return (then_branch if settled.array else else_branch).graph
    return branch(condition, then_branch, else_branch)


@operator("Loop", raw=True)
def loop(
    trips: Tensor | None = None, condition: Tensor | None = None, *initial: Tensor, body: Subgraph
) -> list[Tensor]:
    tracer = body.outer.tracer
    # TensorFlow's exports carry weights around the loop. As outer values they can be packed.
    fixed = {n: x for n, x in enumerate(initial) if _passes_through(body.graph, n)}

    def with_fixed(values: Sequence[Tensor]) -> list[Tensor]:
        rest = iter(values)
        return [*(fixed.get(n) or next(rest) for n in range(len(initial))), *rest]

    def step(trip: Tensor, going: Tensor, *state: Tensor) -> list[Tensor]:
        # Some exporters declare these two as vectors.
        counters = [
            x.reshape(1) if port.shape and _typed(x) else x
            for x, port in zip((trip, going), body.graph.inputs, strict=False)
        ]
        # The body may stop a loop that has no condition of its own: exporters write `break` so.
        more, *results = body(*counters, *with_fixed(state))
        results = [y for n, y in enumerate(results) if n not in fixed]
        if more.value is counters[1].value:
            return [going, *results]
        return [more.scalar("condition") if _typed(more) else more, *results]

    most = (trips or tracer.constant(np.iinfo(INT64).max)).scalar("trip count").cast(INT64)
    going = (condition or tracer.constant(True)).scalar("condition").cast(BOOL)
    declared = body.declared_outputs(initial)[1 + len(initial) :]
    carried = (x for n, x in enumerate(initial) if n not in fixed)
    return with_fixed(repeat_while(most, [going, *carried], step, declared))


def _passes_through(body: OnnxGraph, place: int) -> bool:
    """Whether a Loop's body gives back a carried value as it came."""
    if len(body.inputs) <= place + 2 or len(body.outputs) <= place + 1:
        return False
    names = {body.inputs[place + 2].name}
    for node in body.nodes:
        if (node.domain, node.op_type) == ("", "Identity") and names.intersection(node.inputs):
            names.update(node.outputs)
    return body.outputs[place + 1].name in names


@operator("Scan", since=9, raw=True)
def scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    state, scanned = _divided(inputs, num_scan_inputs)
    for number, axis in enumerate(scan_input_axes[: len(scanned)]):
        scanned[number] = scanned[number].moved(axis, 0)
    for number in np.flatnonzero(scan_input_directions[: len(scanned)]).tolist():
        scanned[number] = flipped(scanned[number], 0)

    def step(trip: Tensor, *state: Tensor) -> list[Tensor]:
        return body(*state, *(row(x, trip[()]) for x in scanned))

    declared = body.declared_outputs(inputs)[len(state) :]
    results = repeat(body.outer.tracer, _length(scanned), state, step, declared)
    state, stacks = results[: len(state)], results[len(state) :]
    for number in np.flatnonzero(scan_output_directions[: len(stacks)]).tolist():
        stacks[number] = _reversed(stacks[number])
    for number in np.flatnonzero(scan_output_axes[: len(stacks)]).tolist():
        stacks[number] = _along(stacks[number], scan_output_axes[number])
    return state + stacks


@operator("Scan", since=8, raw=True)
def scan_batch(
    lengths: Tensor | None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> list[Tensor]:
    """A scan for each member of a batch, whose state stands still past its length."""
    tracer, backward = body.outer.tracer, set(np.flatnonzero(directions))

    def member(number: Tensor) -> list[Tensor]:
        start, scanned = _divided([row(x, number[()]) for x in inputs], num_scan_inputs)
        most = _length(scanned)
        given = tracer.integers(most)[()] if lengths is None else lengths[number[()]]
        length = given.clip(0, most)

        def step(trip: Tensor, *state: Tensor) -> list[Tensor]:
            places = trip[()], (length - 1 - trip[()]).clip(0, most)
            results = body(*state, *(row(x, places[n in backward]) for n, x in enumerate(scanned)))
            if lengths is None:
                return results
            inside = tracer.build((), lambda: trip[()] < length)
            return [_updated(inside, *pair) for pair in zip_longest(results, state)]

        return repeat(tracer, most, start, step, body.declared_outputs(inputs)[len(start) :])

    return repeat(tracer, _length([*inputs, lengths] if lengths else inputs), [], member)


def _typed(x: Tensor) -> bool:
    return x.value.type != UNKNOWN


def _reversed(stack: Tensor) -> Tensor:
    if _typed(stack):
        return flipped(stack, 0)
    return stack.tracer.host(arrays.reverse, [stack], UNKNOWN)


def _along(stack: Tensor, axis: int) -> Tensor:
    """With its slices along `axis`, though their rank may be known only to the call."""
    if _typed(stack):
        return stack.moved(0, axis)
    return stack.tracer.host(arrays.move_axis, [stack], UNKNOWN, to=axis)


def _updated(condition: Tensor, new: Tensor, old: Tensor | None) -> Tensor:
    """`new` if the condition holds, and else `old` or zeros."""
    tracer = new.tracer
    if _typed(new) and (old is None or _typed(old)):
        return elementwise(where, condition, new, old or tracer.constant(0, new.dtype))
    return tracer.host(arrays.select, [condition, new, *filter(None, [old])], UNKNOWN)


def _divided(inputs: Sequence[Tensor], scanned: int) -> tuple[list[Tensor], list[Tensor]]:
    if not 0 < scanned <= len(inputs):
        raise Mismatch(f"it cannot scan {scanned} of its {len(inputs)} inputs")
    return list(inputs[:-scanned]), list(inputs[-scanned:])


def _length(scanned: Sequence[Tensor]) -> sizes.Size:
    length, *others = (x.shape[x.axis(0)] for x in scanned)
    for other in others:
        scanned[0].env.require(equal(other, length), f"it scans lengths {length} and {other}")
    return length
