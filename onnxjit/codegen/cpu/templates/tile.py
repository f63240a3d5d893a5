"""The inner loop of a matrix product.

It is a function of its own so that nothing else competes for its registers, and so that it compiles
once for all the layers and models that use its shape.
"""

from typing import Any

from onnxjit.codegen.cpu.simd import add_outer, first, load, store_tile, zero_tile

ROWS = 6
LANES = 64
RAGGED = False  # whether a row of b may end before the tile does


def multiply(
    rows: int, depth: int, columns: int, a: Any, b: Any, b_stride: int, product: Any
) -> int:
    """Multiplies the first few of `rows` rows of `a` by `b`, and gives how many it took."""
    active = first(columns if RAGGED else LANES, LANES)
    if rows >= ROWS:
        tall = zero_tile(a, ROWS, LANES)
        for k in range(depth):
            tall = add_outer(tall, a, k, depth, load(b, k * b_stride, active))
        store_tile(product, 0, LANES, tall)
        return ROWS
    if rows >= 4:
        short = zero_tile(a, 4, LANES)
        for k in range(depth):
            short = add_outer(short, a, k, depth, load(b, k * b_stride, active))
        store_tile(product, 0, LANES, short)
        return 4
    single = zero_tile(a, 1, LANES)
    for k in range(depth):
        single = add_outer(single, a, k, depth, load(b, k * b_stride, active))
    store_tile(product, 0, LANES, single)
    return 1
