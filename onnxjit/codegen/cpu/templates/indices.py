"""Kernels that check and find indices. Neither divides among threads."""

from typing import Any

from onnxjit.codegen.cpu.simd import load, store


def check(start: int, stop: int, scratch: Any, indices: Any, limit: int) -> int:
    for at in range(start, stop):
        if not -limit <= load(indices, at) < limit:
            return 1
    return 0


def compact(start: int, stop: int, scratch: Any, mask: Any, positions: Any, count: int) -> int:
    found = 0
    for at in range(start, stop):
        if found == count:
            break
        store(positions, found, at)  # kept only if the count moves past it
        found += load(mask, at)
    return 0
