"""Reads Universal Binary JSON (draft 12), with each typed list of numbers as an array.

No library will do. py-ubjson lets a count of nulls allocate any amount of memory, and bjdata
cannot read XGBoost's files. Here nothing is larger than the bytes that it is read from.
"""

from __future__ import annotations

from collections.abc import Iterator
from struct import Struct
from typing import Any

import numpy as np

_NUMBERS = {
    bytes([marker]): Struct(f">{code}") for marker, code in zip(b"iUIlLdD", "bBhiqfd", strict=True)
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(contents: bytes) -> Any:
    return _Reader(contents).value()


class _Reader:
    """A place in a file."""

    def __init__(self, contents: bytes) -> None:
        self._contents, self._at = contents, 0

    def value(self, marker: bytes | None = None) -> Any:
        """`marker` is the type that a container gives all its values."""
        marker = marker or self._take(1)
        if number := _NUMBERS.get(marker):
            return number.unpack(self._take(number.size))[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == b"S":
            return self._text()
        if marker not in (b"[", b"{"):
            raise ValueError(f"byte {self._at - 1:,} begins no value")
        kind = self._take(1) if self._skips(b"$") else None
        count = self._count() if self._skips(b"#") else None
        if kind in _CONSTANTS:  # which would take no bytes, however many there were
            raise ValueError(f"the list before byte {self._at:,} holds no data")
        if marker == b"{":
            return {self._text(): self.value(kind) for _ in self._items(count, b"}")}
        if kind in _NUMBERS and count is not None:
            return np.frombuffer(self._take(count * _NUMBERS[kind].size), _NUMBERS[kind].format)
        return [self.value(kind) for _ in self._items(count, b"]")]

    def _items(self, count: int | None, end: bytes) -> Iterator[object]:
        return iter(lambda: self._skips(end), True) if count is None else iter(range(count))

    def _text(self) -> str:
        return self._take(self._count()).decode()

    def _count(self) -> int:
        if type(count := self.value()) is not int or count < 0:
            raise ValueError(f"there is no length before byte {self._at:,}")
        return count

    def _skips(self, marker: bytes) -> bool:
        is_next = self._contents.startswith(marker, self._at)
        self._at += is_next
        return is_next

    def _take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._contents):
            raise ValueError("it is cut short")
        return self._contents[self._at - size : self._at]
