"""The microkernel for rows with many zeros. It gives the same bits as the dense one.

Rows have their zeros in different places, so they go one at a time, each by a mask of its nonzero
terms. Every multiply-add then loads its own weights, which the first-level cache can just supply.
A row spans several panels, so that enough sums are under way at once.
"""

from typing import Any

from numba import njit

from onnxjit.codegen.cpu.simd import (
    add_scaled,
    advance,
    as_bits,
    count_bits,
    first,
    invoke,
    load,
    load_tile,
    local,
    lowest_bit,
    prefetch,
    row_start,
    store_tile,
    unsigned_divide,
    zero_tile,
)
from onnxjit.codegen.cpu.templates.records import Operands

LANES = 64  # of a panel
PANELS = 2
VECTOR = 16  # lanes of a register
LINE = 16  # elements in a cache line
MAX_ROWS = 72
MAX_NONZERO = 43  # of a chunk's terms
FETCH = False  # whether to fetch weights ahead of their use
CHUNK = 64  # terms, a bit for each


@njit(inline="always")
def find_nonzeros(masks: Any, rows: int, a: Any, stride: int, at: int, terms: int, b: Any) -> int:
    count, active = 0, first(terms, CHUNK)
    for row in range(rows):
        masks[row] = as_bits(load(row_start(a, stride, row, b), at, active) != 0)
        count += count_bits(masks[row])
    return count


@njit(inline="always")
def fetch(start: Any, count: int) -> None:
    at = 0
    while at < count:
        prefetch(start, at)
        at += LINE


def multiply(operands: Operands, dense: int) -> int:
    """`dense` is the microkernel for a block whose sample has too few zeros."""
    rows, taps, depth = operands.extent
    a, tap_pitch, row_stride, offset = operands.a
    (b, b_stride), (product, pitch) = operands.b, operands.product
    (result, result_stride), (other, other_stride) = operands.result, operands.other
    masks, apart = local(MAX_ROWS, rows), taps * depth * LANES
    middle = advance(a, (taps >> 1) * tap_pitch)
    if find_nonzeros(masks, rows, middle, row_stride, offset, depth, b) > MAX_NONZERO * rows:
        for at in range(0, PANELS * LANES, LANES):
            weights, sums = (advance(b, at * taps * depth), b_stride), (advance(product, at), pitch)
            streams = (advance(result, at), result_stride), (advance(other, at), other_stride)
            invoke(dense, (rows, taps, depth), operands.a, weights, sums, streams)
        return 0

    share = (unsigned_divide(CHUNK * LANES // LINE - 1, rows) + 1) * LINE  # of the next chunk
    for tap in range(taps):
        starts = advance(a, tap * tap_pitch)
        for k in range(0, depth, CHUNK):
            find_nonzeros(masks, rows, starts, row_stride, offset + k, depth - k, b)
            chunk, resume = advance(b, (tap * depth + k) * LANES), tap + k > 0
            is_last = tap == taps - 1 and k + CHUNK >= depth
            ahead = advance(b, PANELS * apart) if is_last else advance(chunk, CHUNK * LANES)
            for row in range(rows):
                if FETCH:
                    for panel in range(PANELS):
                        fetch(advance(ahead, panel * apart + row * share), share)
                if not resume:
                    fetch(
                        advance(result, row * result_stride), PANELS * LANES * (result_stride > 0)
                    )
                    fetch(advance(other, row * other_stride), PANELS * LANES * (other_stride > 0))
                terms, mask = advance(row_start(starts, row_stride, row, b), offset + k), masks[row]
                sums = advance(product, row * pitch)
                total = zero_tile(b, PANELS, LANES, VECTOR)
                if resume:
                    total = load_tile(sums, LANES, PANELS, LANES, VECTOR)
                while mask:
                    at, mask = lowest_bit(mask), mask & mask - 1
                    total = add_scaled(total, load(terms, at), advance(chunk, at * LANES), apart)
                store_tile(sums, LANES, total)
    return 0
