"""The one planner, which turns a copy of a segment's template into the plan for a call's sizes.

It evaluates the formulas, shares each step among threads, keeps the quickest of rival steps, and
applies the limits. Calls from Python and from `as_njit` both come here.
"""

from typing import Any

from numba import njit

from onnxjit.codegen.cpu.simd import (
    absolute,
    float32,
    float64,
    floor_divide,
    int32,
    int64,
    maximum,
    minimum,
    same_bits,
    unsigned_divide,
)
from onnxjit.codegen.cpu.simd.system import address_of, array_data, words_at
from onnxjit.executable.layout import (
    ADD,
    ADDRESS,
    BLOCK,
    CHUNK,
    COST,
    DIVIDE,
    DURATION,
    FLOAT32,
    FLOAT64,
    FORMULA_LENGTH,
    FORMULAS,
    GRAIN,
    IS_RIVAL,
    KERNEL,
    MAXIMUM,
    MEMORY,
    MULTIPLY,
    NEXT,
    OUTPUT_BYTES,
    PAIR,
    PLAN_HEADER,
    SCRATCH,
    SCRATCH_PITCH,
    SHARERS,
    THREADS,
    TOO_LARGE,
    TOTAL_BYTES,
    WORK,
    WORKSPACE,
)

MIN_SHARE = 8_000_000  # picoseconds of work that repay handing it to another core
CHUNKS_PER_THREAD = 8  # so that a slow or late thread leaves little for the others to wait on
MIN_BLOCKS = 8  # for each thread; with fewer, even shares beat whole blocks

OVERFLOW = 2.0**63


@njit(inline="always")
def evaluate(words: Any, formulas: Any, count: int) -> bool:
    """False if a number overflowed, which the same sum or product in floats reveals."""
    largest = 0.0
    for row in range(0, count * FORMULA_LENGTH, FORMULA_LENGTH):
        operation, a, b = formulas[row], words[formulas[row + 2]], words[formulas[row + 3]]
        result = a
        if operation == ADD:
            result, largest = a + b, maximum(largest, absolute(float64(a) + float64(b)))
        elif operation == MULTIPLY:
            result, largest = a * b, maximum(largest, absolute(float64(a) * float64(b)))
        elif operation == DIVIDE:
            result = floor_divide(a, b) if b > 0 else floor_divide(-a, -b) if b < 0 else 0
        elif operation == MAXIMUM:
            result = maximum(a, b)
        elif operation == FLOAT32:
            result = int64(same_bits(float32(a), int32(0)))
        elif operation == FLOAT64:
            result = same_bits(float64(a), a)
        elif operation == PAIR:
            result = a & 0xFFFFFFFF | b << 32
        words[formulas[row + 1]] = result
    return largest <= OVERFLOW


@njit(inline="always")
def ceil_divide(top: int, bottom: int) -> int:
    return unsigned_divide(top + bottom - 1, bottom)


@njit(inline="always")
def share(step: Any, threads: int) -> None:
    """Decides how many threads share a step, and how much of its work each takes at a time."""
    work, grain, block = step[WORK], maximum(step[GRAIN], 1), step[BLOCK]
    worth = floor_divide(step[COST], MIN_SHARE)  # how many threads it would repay
    count, chunk = 1, work
    if worth > 1 and threads > 1 and work > grain:
        count = minimum(minimum(threads, worth), ceil_divide(work, grain))
        rounds, unit = 1, grain
        if work >= MIN_BLOCKS * count * block:
            rounds = minimum(CHUNKS_PER_THREAD, unsigned_divide(worth, count))
            unit = maximum(grain, block)
        chunk = ceil_divide(work, count * rounds * unit) * unit
    step[SHARERS], step[CHUNK] = count, chunk


@njit(inline="always")
def duration(step: Any) -> float:
    return float64(step[COST]) / float64(step[SHARERS])


def plan(address: int, arrays: int, formulas: Any) -> int:
    """Plans the words at `address`, or those of a tuple's one array, as Python passes them.

    Gives 0, or TOO_LARGE, or the offset of a step that would take too long.
    """
    words = words_at(array_data(arrays, 0) if arrays else address)
    words[ADDRESS] = address_of(words)
    if not evaluate(words, formulas, words[FORMULAS]):
        words[TOTAL_BYTES] = -1
        return TOO_LARGE

    first = words_at(address_of(words) + 8 * PLAN_HEADER)
    step = best = first
    while step[KERNEL]:
        share(step, words[THREADS])
        if step[IS_RIVAL] and duration(best) <= duration(step):
            step[WORK] = 0
        else:
            if step[IS_RIVAL]:
                best[WORK] = 0
            best = step
        step = words_at(address_of(step) + step[NEXT])

    step, threads, too_long = first, 1, 0
    while step[KERNEL]:
        if step[WORK] > 0 and step[CHUNK] < step[WORK]:
            threads = words[THREADS]
        if step[WORK] > 0 and duration(step) > words[DURATION] and not too_long:
            too_long = address_of(step) - address_of(words)
        step = words_at(address_of(step) + step[NEXT])

    words[THREADS] = threads
    words[WORKSPACE] = words[SCRATCH] + threads * words[SCRATCH_PITCH]
    words[TOTAL_BYTES] = words[WORKSPACE] + words[OUTPUT_BYTES]
    parts = maximum(maximum(words[SCRATCH], words[SCRATCH_PITCH]), words[OUTPUT_BYTES])
    return TOO_LARGE if maximum(parts, words[TOTAL_BYTES]) > words[MEMORY] else too_long
