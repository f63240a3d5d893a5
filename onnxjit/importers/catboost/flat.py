"""Reads FlatBuffers tables by the numbers of their fields, with no generated code."""

from __future__ import annotations

from typing import Any

import numpy as np
from flatbuffers import number_types, table
from numpy.typing import DTypeLike

from onnxjit.ir.types import Array

# Fields may share a vector, so a small buffer could seem vast. Reading stops at this many times
# its size.
MAX_REREADS = 16


class Buffer:
    """The bytes of a FlatBuffers file."""

    def __init__(self, contents: memoryview) -> None:
        self.contents, self._allowance = contents, MAX_REREADS * len(contents)

    def root(self) -> Table:
        return Table(self, int(self.array("<u4", 0, 1)[0]))

    def array(self, dtype: DTypeLike, start: int, count: int) -> Array:
        size = count * np.dtype(dtype).itemsize
        self._allowance -= size
        if start + size > len(self.contents) or self._allowance < 0:
            raise ValueError("a list runs past its end")
        return np.frombuffer(self.contents, dtype, count, start)


class Table:
    """A field that is absent has its default, or is empty."""

    def __init__(self, buffer: Buffer, position: int) -> None:
        self._buffer, self._table = buffer, table.Table(buffer.contents, position)

    def scalar(self, field: int, dtype: DTypeLike, default: float = 0) -> Any:
        at = self._offset(field)
        return self._buffer.array(dtype, self._table.Pos + at, 1).item() if at else default

    def vector(self, field: int, dtype: DTypeLike) -> Array:
        return self._buffer.array(dtype, *self._extent(field))

    def text(self, field: int) -> str:
        return self.vector(field, np.uint8).tobytes().decode(errors="replace")

    def table(self, field: int) -> Table:
        if not (at := self._offset(field)):
            raise ValueError("a part of it is missing")
        return Table(self._buffer, self._table.Indirect(self._table.Pos + at))

    def tables(self, field: int) -> list[Table]:
        start, width = self._extent(field)[0], number_types.UOffsetTFlags.bytewidth
        offsets = enumerate(self.vector(field, "<u4").tolist())
        return [Table(self._buffer, start + width * at + offset) for at, offset in offsets]

    def _extent(self, field: int) -> tuple[int, int]:
        """Where a vector starts, and its length."""
        at = self._offset(field)
        return (self._table.Vector(at), self._table.VectorLen(at)) if at else (0, 0)

    def _offset(self, field: int) -> int:
        return self._table.Offset(4 + 2 * field)  # a vtable opens with two sizes
