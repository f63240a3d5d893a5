"""Sequences and optionals.

A sequence is a Python list. Where its items are known as the graph is traced, operators take them
from there, and the list is built only if something still needs it. An optional is its item or None.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxjit.errors import InputError
from onnxjit.frontend.lowering import Subgraph, nothing
from onnxjit.frontend.ops.tensors import shapes
from onnxjit.frontend.regions import repeat
from onnxjit.frontend.registry import operator
from onnxjit.frontend.shape_env import Mismatch
from onnxjit.frontend.tensor import Tensor
from onnxjit.frontend.tracer import Tracer
from onnxjit.ir.types import (
    INT64,
    NOTHING,
    SEQUENCE,
    UNKNOWN,
    Array,
    TensorType,
    Type,
)

MAX_TRACED = 64  # items that a split makes; more stay in a list

on_host = functools.partial(operator, raw=True, runs="host")


@on_host("SequenceEmpty")
@on_host("SequenceConstruct")
def sequence(*items: Tensor, tracer: Tracer) -> Tensor:
    (result,) = tracer.host("sequence", lambda *xs: [x.copy() for x in xs], items, SEQUENCE)
    tracer.items[result.value] = [x.value for x in items]
    return result


def _items(x: Tensor, position: Tensor | None = None) -> list[Tensor] | None:
    """The items, if they and the position are known."""
    if x.value.type not in (SEQUENCE, UNKNOWN):
        raise Mismatch(f"it needs a sequence, not a {x.value.type}")
    known = x.value in x.tracer.items and (position is None or position.known is not None)
    return [Tensor(x.tracer, item) for item in x.tracer.items[x.value]] if known else None


def _place(items: Sequence[Any], position: Any, spare: int = 0) -> int:
    """A position from 0, which may lie `spare` past the last item. None is the last that it may."""
    place = len(items) - 1 + spare if position is None else position.item()
    if not -len(items) <= place < len(items) + spare:
        raise Mismatch(f"position {place} is out of range for a sequence of {len(items)}")
    return place + len(items) * (place < 0)


def at_call(name: str, function: Callable[..., Any], kind: Type, *inputs: Tensor | None) -> Tensor:
    given = [x for x in inputs if x is not None]
    label = given[0].tracer.origins[0]

    def checked(*arrays: Any) -> Any:
        try:
            return function(*arrays)
        except (Mismatch, ValueError) as error:
            raise InputError(f"{label}: {error}.") from None

    return given[0].tracer.host(name, checked, given, kind)[0]


@on_host("SequenceLength")
def length(x: Tensor) -> Tensor:
    if (items := _items(x)) is not None:
        return x.tracer.integers(len(items))
    return at_call("length", lambda xs: np.array(len(xs), INT64), TensorType(INT64, ()), x)


@on_host("SequenceAt")
def item(x: Tensor, position: Tensor) -> Tensor:
    if (items := _items(x, position)) is not None:
        return items[_place(items, position.known)]
    return at_call("item", lambda xs, at: xs[_place(xs, at)].copy(), UNKNOWN, x, position)


@on_host("SequenceInsert")
def insert(x: Tensor, new: Tensor, position: Tensor | None = None) -> Tensor:
    def inserted(items: list[Any], new: Any, position: Array | None = None) -> list[Any]:
        place = _place(items, position, spare=1)
        return [*items[:place], new, *items[place:]]

    if (items := _items(x, position)) is not None:
        return sequence(
            *inserted(items, new, position.known if position else None), tracer=x.tracer
        )
    return at_call(
        "insert", lambda xs, y, *at: inserted(xs, y.copy(), *at), SEQUENCE, x, new, position
    )


@on_host("SequenceErase")
def erase(x: Tensor, position: Tensor | None = None) -> Tensor:
    def erased(items: list[Any], position: Array | None = None) -> list[Any]:
        place = _place(items, position)
        return items[:place] + items[place + 1 :]

    if (items := _items(x, position)) is not None:
        return sequence(*erased(items, position.known if position else None), tracer=x.tracer)
    return at_call("erase", erased, SEQUENCE, x, position)


@on_host("SplitToSequence")
def split(x: Tensor, lengths: Tensor | None = None, *, axis: int, keepdims: int) -> Tensor:
    axis = x.axis(axis)
    size, drop = x.shape[axis], lengths is None and not keepdims

    def cuts(size: int, lengths: Array) -> list[int]:
        if (lengths < 0).any() or not (lengths.sum() == size if lengths.ndim else lengths):
            raise Mismatch(f"cannot split a size of {size} by {lengths.tolist()}")
        ends = lengths.cumsum() if lengths.ndim else np.r_[lengths:size:lengths, [size][:size]]
        return ends.astype(int).tolist()

    def parts(array: Array, lengths: Array) -> list[Array]:
        pieces = np.split(array, cuts(array.shape[axis], lengths), axis)[:-1]
        return [(piece.squeeze(axis) if drop else piece).copy() for piece in pieces]

    lengths = lengths or x.tracer.integers(1)
    if lengths.known is not None and lengths.rank == 1:
        pieces = shapes.split(x, lengths, axis=axis, outputs=0)
    elif lengths.known is not None and isinstance(size, int) and size <= MAX_TRACED * lengths.known:
        shares = np.diff(cuts(size, lengths.known), prepend=0).tolist()
        pieces = shapes.split(x, shares, axis=axis, outputs=0)
    else:
        return at_call("split", parts, SEQUENCE, x, lengths)
    return sequence(*(shapes.squeeze(y, [axis]) if drop else y for y in pieces), tracer=x.tracer)


@on_host("ConcatFromSequence")
def join(x: Tensor, *, axis: int, new_axis: int) -> Tensor:
    if items := _items(x):
        parts = [shapes.unsqueeze(part, [axis]) if new_axis else part for part in items]
        return shapes.concat(*parts, axis=axis)
    combine = np.stack if new_axis else np.concatenate
    return at_call("join", lambda xs: combine(xs, axis), UNKNOWN, x)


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
