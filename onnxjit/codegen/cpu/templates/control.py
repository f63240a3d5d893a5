"""The kernels of straightened control flow. See onnxjit.ir.jumps."""

from typing import Any

from onnxjit.codegen.cpu.simd import first, load, store


def move(start: int, stop: int, scratch: Any, source: Any, target: Any, row: Any, size: int) -> int:
    offset = load(row, 0) * size
    for at in range(start, stop, 16):
        active = first(stop - at, 16)
        store(target, offset + at, load(source, at, active), active)
    return 0


def jump(
    start: int, stop: int, scratch: Any, trip: Any, trips: Any, going: Any, when: int, step: int
) -> int:
    if step:
        store(trip, 0, load(trip, 0) + step)
    return (load(going, 0) and load(trip, 0) < load(trips, 0)) == when
