"""Chooses the tiles of a product, and into how many shares its sums are split."""

from __future__ import annotations

from typing import NamedTuple

from onnxjit.codegen.cuda.source import QUAD, WARP
from onnxjit.executable.target import Card
from onnxjit.ir.types import FLOAT32, DType


class Tiling(NamedTuple):
    """The part of a product that a block takes, and the part of that for a thread."""

    rows: int  # of a block
    columns: int
    depth: int  # terms in shared memory at a time
    own_rows: int  # of a thread
    own_columns: int

    @property
    def threads(self) -> int:
        return self.rows * self.columns // (self.own_rows * self.own_columns)


SMALL = [Tiling(64, 64, 16, 4, 4), Tiling(32, 32, 16, 4, 4)]
# Large tilings have 128 threads, so two blocks fit a processor and no register need spill.
LARGE = [Tiling(128, 128, 8, 16, 8), Tiling(128, 64, 8, 8, 8), Tiling(128, 32, 16, 8, 4)]

# The cost model counts a processor's cycles. Its constants come from the H100's data sheet.
MULTIPLIERS, WAIT, LAUNCH, BYTES_A_CYCLE = 128, 500, 4000, 16


def choose(
    batches: int, rows: int, depth: int, columns: int, dtype: DType, card: Card
) -> tuple[Tiling, int]:
    def cycles(option: tuple[Tiling, int]) -> float:
        tiling, shares = option
        blocks = batches * -(-rows // tiling.rows) * -(-columns // tiling.columns) * shares
        each = -(-blocks // card.processors)
        steps = -(-depth // (shares * tiling.depth)) + 2  # with the first fetch and the epilogue
        # Reads of shared memory, a quad a cycle for a quarter of a warp, compete with arithmetic.
        own = tiling.own_rows * tiling.own_columns
        slowdown = 1 + WARP / QUAD / 4 * (tiling.own_rows + tiling.own_columns) / own
        step = tiling.rows * tiling.columns * tiling.depth / MULTIPLIERS * slowdown
        partial_sums = 2 * shares * batches * rows * columns * dtype.itemsize
        second_round = LAUNCH + partial_sums / BYTES_A_CYCLE / card.processors
        return steps * max(each * step, WAIT) + second_round * (shares > 1)

    tilings = LARGE + SMALL if dtype == FLOAT32 else SMALL  # 64 doubles leave too few registers
    splits = [1 << n for n in range(7) if not n or 64 << n <= depth]
    return min(((tiling, shares) for shares in splits for tiling in tilings), key=cycles)
