"""Sequences and optionals.

A sequence is a Python list. Where its items are known as the graph is traced, operators take them
from there, and the list is built only if something still needs it. An optional is its item or None.
"""

from __future__ import annotations

import functools

import numpy as np

from onnxjit.frontend.lowering import Subgraph, nothing
from onnxjit.frontend.ops.tensors import shapes
from onnxjit.frontend.regions import repeat
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, Tracer
from onnxjit.ir.host import sequences
from onnxjit.ir.types import (
    INT64,
    NOTHING,
    SEQUENCE,
    UNKNOWN,
    Mismatch,
    TensorType,
)

MAX_TRACED = 64  # items that a split makes; more stay in a list

on_host = functools.partial(operator, raw=True, runs="host")


@on_host("SequenceEmpty")
@on_host("SequenceConstruct")
def sequence(*items: Tensor, tracer: Tracer) -> Tensor:
    result = tracer.host(sequences.sequence, items, SEQUENCE)
    tracer.items[result.value] = [x.value for x in items]
    return result


def _items(x: Tensor, position: Tensor | None = None) -> list[Tensor] | None:
    """The items, if they and the position are known."""
    if x.value.type not in (SEQUENCE, UNKNOWN):
        raise Mismatch(f"it needs a sequence, not a {x.value.type}")
    known = x.value in x.tracer.items and (position is None or position.known is not None)
    return [Tensor(x.tracer, item) for item in x.tracer.items[x.value]] if known else None


@on_host("SequenceLength")
def length(x: Tensor) -> Tensor:
    if (items := _items(x)) is not None:
        return x.tracer.integers(len(items))
    return x.tracer.host(sequences.length, [x], TensorType(INT64, ()))


@on_host("SequenceAt")
def item(x: Tensor, position: Tensor) -> Tensor:
    if (items := _items(x, position)) is not None:
        return items[sequences.place(items, position.known)]
    return x.tracer.host(sequences.item, [x, position], UNKNOWN)


@on_host("SequenceInsert")
def insert(x: Tensor, new: Tensor, position: Tensor | None = None) -> Tensor:
    if (items := _items(x, position)) is not None:
        at = sequences.place(items, position.known if position else None, spare=1)
        return sequence(*items[:at], new, *items[at:], tracer=x.tracer)
    return x.tracer.host(sequences.insert, [x, new, *filter(None, [position])], SEQUENCE)


@on_host("SequenceErase")
def erase(x: Tensor, position: Tensor | None = None) -> Tensor:
    if (items := _items(x, position)) is not None:
        left = sequences.erase(items, position.known if position else None)
        return sequence(*left, tracer=x.tracer)
    return x.tracer.host(sequences.erase, [x, *filter(None, [position])], SEQUENCE)


@on_host("SplitToSequence")
def split(x: Tensor, lengths: Tensor | None = None, *, axis: int, keepdims: int) -> Tensor:
    axis = x.axis(axis)
    size, drop = x.shape[axis], lengths is None and not keepdims
    lengths = lengths or x.tracer.integers(1)
    if lengths.known is not None and lengths.rank == 1:
        pieces = shapes.split(x, lengths, axis=axis, outputs=0)
    elif lengths.known is not None and isinstance(size, int) and size <= MAX_TRACED * lengths.known:
        shares = np.diff(sequences.ends(size, lengths.known), prepend=0).tolist()
        pieces = shapes.split(x, shares, axis=axis, outputs=0)
    else:
        return x.tracer.host(sequences.split, [x, lengths], SEQUENCE, axis=axis, drops_axis=drop)
    return sequence(*(shapes.squeeze(y, [axis]) if drop else y for y in pieces), tracer=x.tracer)


@on_host("ConcatFromSequence")
def join(x: Tensor, *, axis: int, new_axis: int) -> Tensor:
    if items := _items(x):
        parts = [shapes.unsqueeze(part, [axis]) if new_axis else part for part in items]
        return shapes.concat(*parts, axis=axis)
    return x.tracer.host(sequences.join, [x], UNKNOWN, axis=axis, is_new_axis=bool(new_axis))


@on_host("SequenceMap")
def sequence_map(*inputs: Tensor, body: Subgraph, outputs: int, tracer: Tracer) -> list[Tensor]:
    def step(trip: Tensor, *lists: Tensor) -> list[Tensor]:
        results = body(*(item(x, trip) if x.value.type == SEQUENCE else x for x in inputs))
        if len(results) != outputs:
            raise Mismatch(f"its body gives {len(results)} outputs, not {outputs}")
        return list(map(insert, lists, results))

    count = length(inputs[0]).measured("items")
    return repeat(tracer, count, [sequence(tracer=tracer)] * outputs, step)


@on_host("Optional")
def optional(x: Tensor | None = None, *, tracer: Tracer) -> Tensor:
    return x or nothing(tracer)


@on_host("OptionalHasElement")
def has_element(x: Tensor | None = None) -> bool:
    return x is not None and x.value.type != NOTHING


@on_host("OptionalGetElement")
def get_element(x: Tensor) -> Tensor:
    if not has_element(x):
        raise Mismatch("its input is empty")
    return x
