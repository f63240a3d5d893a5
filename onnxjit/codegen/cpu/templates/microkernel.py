"""The microkernel of products and convolutions: a block of rows times one panel of columns.

It is a function of its own so that nothing else competes for its registers, and so that it compiles
once for all the layers and models that use a tile shape.

The sum runs over taps, and within a tap over `depth` adjacent elements of each row. For a
convolution, `a` lists the address of each row at each tap, so borders and strides are free here.
A matrix has one tap. The sum goes in chunks, whose weights stay in cache from tile to tile.
While one is multiplied the next is fetched, which hides most of the wait for memory.
"""

from typing import Any

from numba import njit

from onnxjit.codegen.cpu.simd import (
    add_terms,
    advance,
    load_tile,
    maximum,
    minimum,
    prefetch,
    store_tile,
    unsigned_divide,
    zero_tile,
)
from onnxjit.codegen.cpu.templates.records import Operands

ROWS = 6
LANES = 64
VECTOR = 16  # lanes of a register
TRANSPOSED = False  # whether the rows of `a` are adjacent, and its stride is between their terms
STREAMS = True  # whether the operands may name rows to fetch meanwhile
UNROLL = 1  # steps of the sum in one turn of the inner loop, a power of two
FETCH = False  # whether to fetch weights ahead of their use
CHUNK = 96  # steps of the sum, at most


@njit(inline="always")
def fetch_next(ahead: Any, half: int, pace: int) -> Any:
    if FETCH:
        prefetch(ahead, 0)
        prefetch(ahead, half)
    return advance(ahead, pace)


@njit(inline="always")
def sum_tile(height: int, out: Any, resume: bool, a: Any, layout: Any, b: Any, fetch: Any) -> int:
    taps, tap_pitch, depth, row_stride, offset, b_stride, out_stride = layout
    ahead, pace, half, ((result, result_stride), (other, other_stride)), row, last, gap = fetch
    apart, along = (1 if TRANSPOSED else row_stride), (row_stride if TRANSPOSED else 1)
    total = zero_tile(out, height, LANES, VECTOR)
    if resume:
        total = load_tile(out, out_stride, height, LANES, VECTOR)
    for tap in range(taps):
        rows, k, end = advance(a, tap * tap_pitch), offset, offset + depth
        while k != end:
            stop = end
            if STREAMS and row < last:
                prefetch(result, row * result_stride, LANES)
                if other_stride:
                    prefetch(other, row * other_stride, LANES)
                row, stop = row + 1, minimum(k + gap, end)
            while UNROLL > 1 and height == ROWS and k + UNROLL <= stop:
                total = add_terms(total, (rows, apart, along), k, (b, b_stride), UNROLL)
                ahead = fetch_next(ahead, half, UNROLL * pace)
                b, k = advance(b, UNROLL * b_stride), k + UNROLL
            while k != stop:  # a range would keep a second counter
                total = add_terms(total, (rows, apart, along), k, (b, b_stride), 1)
                ahead = fetch_next(ahead, half, pace)
                b, k = advance(b, b_stride), k + 1
    store_tile(out, out_stride, total)
    return height


@njit(inline="always")
def even_part(whole: int, most: int) -> int:
    """The size of the fewest equal parts of `whole` that are no larger than `most`."""
    if whole <= most:  # which spares a small product the divisions
        return whole
    return unsigned_divide(whole - 1, unsigned_divide(whole - 1, most) + 1) + 1


def multiply(operands: Operands) -> int:
    rows, taps, depth = operands.extent
    a, tap_pitch, row_stride, offset = operands.a
    (b, b_stride), (product, pitch) = operands.b, operands.product
    # The block's tiles share the fetching of the next chunk. They go along both of its halves at
    # once, since memory delivers two streams faster than one.
    pace = unsigned_divide(LANES // 2 - 1, unsigned_divide(rows + ROWS - 1, ROWS)) + 1
    most = minimum(even_part(maximum(depth, 1), CHUNK) + UNROLL - 1 & -UNROLL, CHUNK)
    most_taps = even_part(taps, unsigned_divide(CHUNK, most)) if taps > 1 and depth <= CHUNK else 1
    # A tile fetches its rows of the streams singly, `each` in a chunk and `gap` steps apart. In
    # one burst they would fill the queue of misses, and the arithmetic would wait.
    streams, due, each, gap = (operands.result, operands.other), ROWS, 0, 0
    if STREAMS and operands.result.stride:
        due, each = 0, unsigned_divide(ROWS * most * most_taps - 1, maximum(depth, 1) * taps) + 1
        gap = unsigned_divide(most * most_taps - 1, each) + UNROLL & -UNROLL
    for tap in range(0, taps, most_taps):
        for k in range(0, maximum(depth, 1), most):
            count, length = minimum(most_taps, taps - tap), minimum(most, depth - k)
            layout = count, tap_pitch, length, row_stride, offset + k, b_stride, pitch
            chunk, resume = advance(b, (tap * depth + k) * b_stride), tap + k > 0
            row, ahead = 0, advance(chunk, count * length * b_stride)
            half = count * length * b_stride >> 1
            done, due = due, minimum(due + each, ROWS)
            while row < rows:
                top = advance(a, tap * tap_pitch + (row if TRANSPOSED else row * row_stride))
                out = advance(product, row * pitch)
                fetch = ahead, pace, half, streams, row + done, row + due, gap
                if rows - row >= ROWS:
                    row += sum_tile(ROWS, out, resume, top, layout, chunk, fetch)
                elif rows - row >= 4:
                    row += sum_tile(4, out, resume, top, layout, chunk, fetch)
                elif rows - row >= 2:
                    row += sum_tile(2, out, resume, top, layout, chunk, fetch)
                else:
                    row += sum_tile(1, out, resume, top, layout, chunk, fetch)
                ahead = advance(ahead, pace * count * length)
    return 0
