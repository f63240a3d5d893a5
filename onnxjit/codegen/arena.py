"""Places buffers in one block of memory, so that those alive together never overlap."""

from __future__ import annotations

import bisect
import heapq
from collections.abc import Sequence
from typing import NamedTuple

from onnxjit.executable.memory import round_up

_UNBOUNDED = 1 << 2048  # more than any product of sizes


class Lifetime(NamedTuple):
    """The steps during which a buffer holds something."""

    first: int  # the step that writes the buffer
    last: int  # the last step that reads it

    def around(self, top: int, end: int) -> Lifetime:
        """What enters or leaves a loop from step `top` to step `end` must last through it all."""
        if self.first < top <= self.last or self.first <= end < self.last:
            return Lifetime(min(self.first, top), max(self.last, end))
        return self


def lay_out(lifetimes: Sequence[Lifetime], sizes: Sequence[int]) -> tuple[list[int], int]:
    """Each buffer's offset, and the total. Buffers come in the order that they are written.

    Each takes the lowest gap that fits, which is also the one likeliest to be in cache.
    """
    offsets, total = [], 0
    alive: list[tuple[int, int, int]] = []  # a heap of (last step, start, end)
    gaps = [(0, _UNBOUNDED)]  # (start, end), in order
    for lifetime, size in zip(lifetimes, map(round_up, sizes), strict=True):
        while alive and alive[0][0] < lifetime.first:
            _free(gaps, *heapq.heappop(alive)[1:])
        place = next(n for n, (start, end) in enumerate(gaps) if end - start >= size)
        start, end = gaps[place]
        if size:
            gaps[place : place + 1] = [(start + size, end)] if start + size < end else []
            heapq.heappush(alive, (lifetime.last, start, start + size))
        offsets.append(start)
        total = max(total, start + size)
    return offsets, total


def stack(lifetimes: Sequence[Lifetime], typical: Sequence[int]) -> dict[int, list[int]]:
    """An order that holds for any sizes: each buffer, lowest first, and those that it rests on.

    It is the order of the layout for typical sizes. A new buffer is tied to its two neighbours
    among those alive, so that all which are alive together form one chain.
    """
    offsets, _ = lay_out(lifetimes, [max(size, 1) for size in typical])
    below: dict[int, list[int]] = {
        n: [] for n in sorted(range(len(offsets)), key=offsets.__getitem__)
    }
    alive: list[int] = []  # from the lowest up
    for number, lifetime in enumerate(lifetimes):
        alive = [other for other in alive if lifetimes[other].last >= lifetime.first]
        place = bisect.bisect(alive, offsets[number], key=offsets.__getitem__)
        below[number] += alive[:place][-1:]
        if place < len(alive):
            below[alive[place]].append(number)
        alive.insert(place, number)
    return below


def _free(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    place = bisect.bisect(gaps, (start, end))
    if gaps[place][0] == end:
        end = gaps.pop(place)[1]
    if place and gaps[place - 1][1] == start:
        place -= 1
        start = gaps.pop(place)[0]
    gaps.insert(place, (start, end))
