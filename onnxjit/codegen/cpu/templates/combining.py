"""Kernels that combine each row with what earlier rows left behind."""

from operator import add, mul  # noqa: F401
from typing import Any

from onnxjit.codegen.cpu.simd import advance, first, load, maximum, minimum, store  # noqa: F401

COMBINE = add
REPLACE = False  # whether to leave the old value out
LANES = 16


def accumulate(start: int, stop: int, scratch: Any, x: Any, y: Any, rows: int, width: int) -> int:
    for matrix in range(start, stop):
        for column in range(0, width if rows else 0, LANES):
            at, active = matrix * rows * width + column, first(width - column, LANES)
            total = load(x, at, active)
            store(y, at, total, active)
            for row in range(1, rows):
                total = COMBINE(total, load(x, at + row * width, active))
                store(y, at + row * width, total, active)
    return 0


def scatter(start: int, stop: int, scratch: Any, rows: Any, x: Any, y: Any, width: int) -> int:
    for row in range(start, stop):
        target = advance(y, load(rows, row) * width)
        for column in range(0, width, LANES):
            active = first(width - column, LANES)
            new = load(x, row * width + column, active)
            if not REPLACE:
                new = COMBINE(load(target, column, active), new)
            store(target, column, new, active)
    return 0
