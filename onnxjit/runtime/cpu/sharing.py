"""How a step's work divides among threads. Plans use this in Python and in compiled code."""

from numba.extending import register_jitable

MIN_SHARE = 8_000_000  # picoseconds of work that repay handing it to another core
CHUNKS_PER_THREAD = 8  # so that a slow or late thread leaves little for the others to wait on
MIN_BLOCKS = 8  # for each thread; with fewer, even shares beat whole blocks


@register_jitable
def sharers(work: int, grain: int, block: int, cost: int, threads: int) -> int:
    if cost < 2 * MIN_SHARE:
        return 1
    return max(min(threads, -(-work // max(grain, 1)), cost // MIN_SHARE), 1)


@register_jitable
def duration(work: int, grain: int, block: int, cost: int, threads: int) -> float:
    return cost / sharers(work, grain, block, cost, threads)


@register_jitable
def chunk(work: int, grain: int, block: int, cost: int, threads: int) -> int:
    count = sharers(work, grain, block, cost, threads)
    if count == 1:
        return work
    if work < MIN_BLOCKS * count * block:
        return -(-work // (count * grain)) * grain
    rounds, unit = min(CHUNKS_PER_THREAD, cost // MIN_SHARE // count), max(grain, block)
    return -(-work // (count * rounds * unit)) * unit
