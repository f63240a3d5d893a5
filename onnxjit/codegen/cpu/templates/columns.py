"""Joins any number of columns into rows, with one kernel for each element type."""

from typing import Any

from onnxjit.codegen.cpu.simd import load, minimum, pointer_at, store

BLOCK = 128  # rows, whose cache lines stay at hand until all their columns are written


def interleave(
    start: int, stop: int, scratch: Any, y: Any, pitch: int, count: int, columns: Any
) -> int:
    """`columns` lists their addresses. Four at a time are written side by side."""
    fours = count & -4
    for low in range(start, stop, BLOCK):
        high = minimum(low + BLOCK, stop)
        for at in range(0, fours, 4):
            a, b = pointer_at(columns[at], y), pointer_at(columns[at + 1], y)
            c, d = pointer_at(columns[at + 2], y), pointer_at(columns[at + 3], y)
            for row in range(low, high):
                place = row * pitch + at
                store(y, place, load(a, row))
                store(y, place + 1, load(b, row))
                store(y, place + 2, load(c, row))
                store(y, place + 3, load(d, row))
        for at in range(fours, count):
            a = pointer_at(columns[at], y)
            for row in range(low, high):
                store(y, row * pitch + at, load(a, row))
    return 0
