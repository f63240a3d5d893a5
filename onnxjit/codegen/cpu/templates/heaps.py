"""Kernels that take positions in the order of their keys, through a binary heap of positions.

Ties go to the earlier position, so the order is total.
"""

from typing import Any

from numba import njit

from onnxjit.codegen.cpu.simd import advance, carve, load, maximum, minimum, store

LATEST_ON_TOP = True


@njit(inline="always")
def above(keys: Any, a: int, b: int) -> bool:
    later = load(keys, a) > load(keys, b) if load(keys, a) != load(keys, b) else a > b
    return later == LATEST_ON_TOP


@njit(inline="always")
def sink(heap: Any, size: int, keys: Any, hole: int, item: int) -> None:
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and above(keys, load(heap, child + 1), load(heap, child)):
            child += 1
        if above(keys, item, load(heap, child)):
            break
        store(heap, hole, load(heap, child))
        hole = child
    store(heap, hole, item)


def sort(start: int, stop: int, scratch: Any, x: Any, y: Any, length: int, count: int) -> int:
    """The heap holds the `count` least so far, so most keys cost one comparison with its top."""
    for row in range(start, stop):
        keys, heap = advance(x, row * length), advance(y, row * count)
        for at in range(count - 1, -1, -1):
            sink(heap, count, keys, at, at)
        for at in range(count, length if count else 0):
            if load(keys, at) < load(keys, load(heap, 0)):
                sink(heap, count, keys, 0, at)
        for size in range(count - 1, 0, -1):
            top = load(heap, 0)
            sink(heap, size, keys, 0, load(heap, size))
            store(heap, size, top)
    return 0


@njit(inline="always")
def common_side(a: Any, b: Any, axis: int) -> Any:
    high = minimum(load(a, axis + 2), load(b, axis + 2))
    return maximum(high - maximum(load(a, axis), load(b, axis)), 0)


@njit(inline="always")
def area(box: Any) -> Any:
    return (load(box, 2) - load(box, 0)) * (load(box, 3) - load(box, 1))


def suppress(
    start: int,
    stop: int,
    scratch: Any,
    x: Any,
    corners: Any,
    most_overlap: Any,
    most: Any,
    y: Any,
    classes: int,
    length: int,
    room: int,
    ruled_out: int,
) -> int:
    """The earliest is on top, so only as many boxes are put in order as are looked at."""
    heap = carve(scratch, 0, start)
    for row in range(start, stop):
        keys, taken = advance(x, row * length), advance(y, row * room)
        boxes, size, count = advance(corners, row // classes * length * 4), 0, 0
        for at in range(length):
            store(heap, size, at)
            size += load(keys, at) != ruled_out
        for at in range(size // 2 - 1, -1, -1):
            sink(heap, size, keys, at, load(heap, at))
        while size and count < minimum(room, load(most, 0)):
            best, size = load(heap, 0), size - 1
            sink(heap, size, keys, 0, load(heap, size))
            box = advance(boxes, 4 * best)
            for earlier in range(count):
                other = advance(boxes, 4 * load(taken, earlier))
                common = common_side(box, other, 0) * common_side(box, other, 1)
                if common / (area(box) + area(other) - common) > load(most_overlap, 0):
                    break
            else:
                store(taken, count, best)
                count += 1
        for at in range(count, room):
            store(taken, at, -1)
    return 0
