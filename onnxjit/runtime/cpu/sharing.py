"""How a step's work divides among threads. Plans use this in Python and in compiled code."""

from numba.extending import register_jitable

LEAST_SHARE = 8_000_000  # picoseconds of work that repay handing it to another core
CHUNKS_PER_THREAD = 8  # so that a slow or late thread leaves little for the others to wait on


@register_jitable
def sharers(work: int, grain: int, cost: int, threads: int) -> int:
    if cost < 2 * LEAST_SHARE:
        return 1
    return max(min(threads, -(-work // max(grain, 1)), cost // LEAST_SHARE), 1)


@register_jitable
def duration(work: int, grain: int, cost: int, threads: int) -> float:
    return cost / sharers(work, grain, cost, threads)


@register_jitable
def chunk(work: int, grain: int, cost: int, threads: int) -> int:
    count = sharers(work, grain, cost, threads)
    if count == 1:
        return work
    rounds = min(CHUNKS_PER_THREAD, cost // LEAST_SHARE // count)
    return -(-work // (count * rounds * grain)) * grain
