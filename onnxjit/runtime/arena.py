"""Places buffers in one block of memory, so that those alive together never overlap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from onnxjit.codegen.kernel import ALIGNMENT


class Lifetime(NamedTuple):
    first: int  # the step that writes the buffer
    last: int  # the last step that reads it

    def around(self, top: int, end: int) -> Lifetime:
        """What enters or leaves a loop from step `top` to step `end` must last through it all."""
        if self.first < top <= self.last or self.first <= end < self.last:
            return Lifetime(min(self.first, top), max(self.last, end))
        return self


def round_up(size: int) -> int:
    return size + -size % ALIGNMENT


def lay_out(lifetimes: Sequence[Lifetime], sizes: Sequence[int]) -> tuple[list[int], int]:
    """Each buffer's offset, and the total. Buffers come in the order that they are written.

    Each takes the lowest gap that fits, which is also the one likeliest to be in cache.
    """
    offsets, total = [], 0
    alive: list[tuple[int, int, int]] = []  # (start, end, last step), by start
    for lifetime, size in zip(lifetimes, map(round_up, sizes), strict=True):
        alive = [buffer for buffer in alive if buffer[2] >= lifetime.first]
        offset = place = 0
        while place < len(alive) and alive[place][0] - offset < size:
            offset = alive[place][1]
            place += 1
        alive.insert(place, (offset, offset + size, lifetime.last))
        offsets.append(offset)
        total = max(total, offset + size)
    return offsets, total
