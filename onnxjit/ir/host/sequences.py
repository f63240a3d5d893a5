"""Host functions on sequences, which are lists, and on optionals. No result shares an operand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxjit.ir.types import INT64, Array, Mismatch


def nothing() -> None:
    """An empty optional."""


def sequence(*items: Array) -> list[Array]:
    return [x.copy() for x in items]


def length(items: list[Array]) -> Array:
    return np.array(len(items), INT64)


def item(items: list[Array], position: Array) -> Array:
    return items[place(items, position)].copy()


def insert(items: list[Array], new: Array, position: Array | None = None) -> list[Array]:
    at = place(items, position, spare=1)
    return [*items[:at], new.copy(), *items[at:]]


def erase(items: list[Any], position: Array | None = None) -> list[Any]:
    at = place(items, position)
    return items[:at] + items[at + 1 :]


def split(array: Array, lengths: Array, *, axis: int, drops_axis: bool) -> list[Array]:
    pieces = np.split(array, ends(array.shape[axis], lengths), axis)[:-1]
    return [(piece.squeeze(axis) if drops_axis else piece).copy() for piece in pieces]


def join(items: list[Array], *, axis: int, is_new_axis: bool) -> Array:
    return np.stack(items, axis) if is_new_axis else np.concatenate(items, axis)


def place(items: Sequence[Any], position: Array | None, spare: int = 0) -> int:
    """A position from 0, which may lie `spare` past the last item. None is the last that it may."""
    at = len(items) - 1 + spare if position is None else position.item()
    if not -len(items) <= at < len(items) + spare:
        raise Mismatch(f"position {at} is out of range for a sequence of {len(items)}")
    return at + len(items) * (at < 0)


def ends(size: int, lengths: Array) -> list[int]:
    """Where each piece of an axis ends. `lengths` is those of the pieces, or one for them all."""
    if (lengths < 0).any() or not (lengths.sum() == size if lengths.ndim else lengths):
        raise Mismatch(f"cannot split a size of {size} by {lengths.tolist()}")
    found = lengths.cumsum() if lengths.ndim else np.r_[lengths:size:lengths, [size][:size]]
    return found.astype(int).tolist()
