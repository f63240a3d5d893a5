"""Scores one row at a time, with a tree in each byte lane, by sweeping all their nodes together."""

from operator import add
from typing import Any

from numba import njit

from onnxjit.codegen.cpu.simd import (  # noqa: F401  (some are for other values of the constants)
    advance,
    as_bits,
    carve,
    count_bits,
    first,
    float32,
    float64,
    int64,
    load,
    look_up,
    max_number,
    maximum,
    min_number,
    nan,
    ordinal,
    splat,
    store,
    uint8,
    unsigned_divide,
    where,
)

LANES = 128  # trees
COLUMNS = 64  # a power of two that covers the byte columns
SYMMETRIC = False  # whether a move stands for a level
SETS = False
FIELDS = 4  # of a move: column, least, jump, a shift unless SYMMETRIC, and a mask if SETS
LEAVES = 32  # of a vote for one target
WIDE = False  # whether a vote is for several targets. A voter is then two trees and a first row
SPAN = 1  # targets of a wide vote
FLOAT = float32  # what inputs are rounded to
INFINITY = 0x7F800000  # its ordinal
COMBINE = add
NOTHING = 0.0


@njit(inline="always")
def count_wide_votes(
    leaf: Any, starts: Any, voters: Any, values: Any, totals: Any, targets: int
) -> None:
    for span in range(unsigned_divide(targets + SPAN - 1, SPAN)):
        target, total = span * SPAN, splat(NOTHING, SPAN)
        for vote in range(starts[span], starts[span + 1]):
            number = int64(leaf[voters[3 * vote + 1]]) << 8 | int64(leaf[voters[3 * vote]])
            value = load(values, (voters[3 * vote + 2] + number) * SPAN, SPAN)
            total = COMBINE(total, float64(value))
        store(totals, target, total, first(targets - target, SPAN))


def sweep_trees(
    start: int,
    stop: int,
    scratch: Any,
    x: Any,
    width: int,
    columns: Any,
    column_count: int,
    edges: Any,
    groups: Any,
    group_count: int,
    moves: Any,
    vote_starts: Any,
    voters: Any,
    vote_values: Any,
    totals: Any,
    targets: int,
) -> int:
    codes = carve(scratch, 0, uint8(0))
    leaf = carve(codes, 256, uint8(0))
    for row in range(start, stop):
        for column in range(column_count):
            key = ordinal(FLOAT(x[row * width + columns[3 * column]]))
            key, at = where(key > INFINITY, columns[3 * column + 2], key), column * 272
            if SETS and columns[3 * column + 1] == 0:  # a plane: low bounds, then high
                code = as_bits((key > load(edges, at, 8)) & (key <= load(edges, at + 8, 8)))
            else:  # every sixteenth threshold, then all of them
                coarse = 16 * count_bits(as_bits(key > load(edges, at, 16)))
                code = coarse + count_bits(as_bits(key > load(edges, at + 16 + coarse, 16)))
            store(codes, column, code)

        for group in range(group_count):
            state = splat(uint8(0), LANES)
            for move in range(groups[group], groups[group + 1], FIELDS * LANES):
                byte = look_up(codes, 0, load(moves, move, LANES), COLUMNS)
                if SETS:
                    byte &= load(moves, move + (FIELDS - 1) * LANES, LANES)
                holds = byte >= load(moves, move + LANES, LANES)
                jump = load(moves, move + 2 * LANES, LANES)
                if SYMMETRIC:
                    state = where(holds, state + jump, state)
                else:
                    state = where(holds, maximum(state, jump), state)
                    state += load(moves, move + 3 * LANES, LANES)
            store(leaf, group * LANES, state)

        if WIDE:
            own = advance(totals, row * targets)
            count_wide_votes(leaf, vote_starts, voters, vote_values, own, targets)
            continue
        for target in range(targets):
            total = NOTHING
            for vote in range(vote_starts[target], vote_starts[target + 1]):
                value = vote_values[vote * LEAVES + leaf[voters[vote]]]
                total = COMBINE(total, float64(value))
            totals[row * targets + target] = total
    return 0
