"""If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnxjit.errors import UnsupportedError
from onnxjit.frontend.facts import Mismatch
from onnxjit.frontend.lowering import Subgraph
from onnxjit.frontend.model import OnnxGraph
from onnxjit.frontend.ops.indexing import row
from onnxjit.frontend.ops.shapes import flipped
from onnxjit.frontend.regions import branch, repeat, repeat_while
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, elementwise
from onnxjit.ir import sizes
from onnxjit.ir.expr import where
from onnxjit.ir.graph import Constant
from onnxjit.ir.guard import equal
from onnxjit.ir.types import BOOL, INT64, UNKNOWN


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

    def step(trip: Tensor, going: Tensor, *state: Tensor) -> list[Tensor]:
        # Some exporters declare these two as vectors.
        counters = zip((trip, going), body.graph.inputs, strict=False)
        results = body(*(x.reshape(1) if p.shape and _typed(x) else x for x, p in counters), *state)
        if condition is None or not results:  # the body's own condition is then ignored
            return [going, *results[1:]]
        return [results[0].scalar("condition") if _typed(results[0]) else results[0], *results[1:]]

    most = (trips or tracer.constant(np.iinfo(INT64).max)).scalar("trip count").cast(INT64)
    going = (condition or tracer.constant(True)).scalar("condition").cast(BOOL)
    return repeat_while(most, [going, *initial], step)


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

    results = repeat(body.outer.tracer, _length(scanned), state, step)
    state, stacks = results[: len(state)], results[len(state) :]
    if any([*scan_output_axes, *scan_output_directions]) and not all(map(_typed, stacks)):
        raise UnsupportedError("it cannot reorder outputs whose shapes only a call reveals.")
    for number in np.flatnonzero(scan_output_directions[: len(stacks)]).tolist():
        stacks[number] = flipped(stacks[number], 0)
    for number in np.flatnonzero(scan_output_axes[: len(stacks)]).tolist():
        stacks[number] = stacks[number].moved(0, scan_output_axes[number])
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
            others = [*state, *(tracer.constant(0, y.dtype) for y in results[len(state) :])]
            return [elementwise(where, inside, *pair) for pair in zip(results, others, strict=True)]

        return repeat(tracer, most, start, step)

    return repeat(tracer, _length([*inputs, lengths] if lengths else inputs), [], member)


def _typed(x: Tensor) -> bool:
    return x.value.type != UNKNOWN


def _divided(inputs: Sequence[Tensor], scanned: int) -> tuple[list[Tensor], list[Tensor]]:
    if not 0 < scanned <= len(inputs):
        raise Mismatch(f"it cannot scan {scanned} of its {len(inputs)} inputs")
    return list(inputs[:-scanned]), list(inputs[-scanned:])


def _length(scanned: Sequence[Tensor]) -> sizes.Size:
    length, *others = (x.shape[x.axis(0)] for x in scanned)
    for other in others:
        scanned[0].facts.require(equal(other, length), f"it scans lengths {length} and {other}")
    return length
