"""Pickles whose arrays stay where they are."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")


def packed(item: Any) -> tuple[bytes, list[memoryview]]:
    """A pickle, and the memory of the arrays that it refers to. None of that is copied."""
    buffers: list[pickle.PickleBuffer] = []
    return pickle.dumps(item, 5, buffer_callback=buffers.append), [x.raw() for x in buffers]


def unpacked(data: bytes, buffers: Sequence[Any]) -> Any:
    return pickle.loads(data, buffers=buffers)


class Sealed(Generic[Item]):
    """An item that is unpickled only when it is opened, and so imports nothing until then."""

    def __init__(self, item: Item | None, pack: tuple[bytes, Sequence[Any]] | None = None) -> None:
        self._item, self._pack = item, pack

    def open(self) -> Item:
        if self._pack:
            self._item, self._pack = unpacked(*self._pack), None
        assert self._item is not None
        return self._item

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        data, buffers = self._pack or packed(self._item)
        return Sealed, (None, (data, list(map(pickle.PickleBuffer, buffers))))
