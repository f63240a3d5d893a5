"""The two functions that run outside Python: the driver of a plan, and a worker's loop.

This module is compiled like a kernel, and imported for the layouts below, which count 64-bit words.

A caller that shares a step publishes it in the pool and sets the ticket to the number of chunks.
Every thread, the caller too, claims chunks by counting the ticket down. The caller waits only for
chunks that were claimed, so a worker that sleeps or is descheduled delays nobody.
"""

from typing import Any

from numba import njit

from onnxjit.codegen.cpu.simd import minimum, unsigned_divide
from onnxjit.codegen.cpu.simd.system import (
    acquire,
    address_of,
    array_data,
    atomic_add,
    atomic_load,
    atomic_swap,
    call_kernel,
    compare_and_swap,
    relax,
    release,
    words_at,
)

# A plan: this header, then for each step its own header and (base, offset) for each argument, and
# last a step with no kernel. HOME, NEXT and JUMP are bytes from the step to the plan's header, to
# the next step, and to the step that follows if the kernel does not give 0.
FUEL, PORTS, THREADS, POOL, SCRATCH, SCRATCH_PITCH, PLAN_HEADER = range(7)
KERNEL, HOME, NEXT, JUMP, COST, WORK, CHUNK, ARGUMENTS, STEP_HEADER = range(9)

# A workspace starts with the bases, then one step's arguments. Base 0 is zero.
ARENA_BASE, FIRST_PORT_BASE = 1, 2

# The pool. Words that different threads write lie in different cache lines.
TICKET, DONE, BUSY, JOB, NAP_LOCK, WORKERS = 0, 16, 32, 48, 64, 80
JOB_STEP, JOB_BLOCK, JOB_CHUNKS, JOB_SCRATCH, JOB_PITCH = range(JOB, JOB + 5)
ASLEEP, LOCK, WORKER_WORDS = range(3)

SPINS = 1 << 14  # a few hundred microseconds, which bridges the gaps between steps and calls
NAP = 50  # microseconds


@njit(inline="always")
def take_chunks(pool: Any, thread: int) -> bool:
    """Runs chunks until none is left, and says whether there were any.

    The ticket's high half limits who may join, since each thread needs scratch of its own.
    """
    worked = False
    while True:
        ticket = atomic_load(pool, TICKET)
        left = ticket & 0xFFFFFFFF
        if left == 0 or thread >= ticket >> 32:
            return worked
        if compare_and_swap(pool, TICKET, ticket, ticket - 1):  # the job now outlasts this chunk
            step = words_at(pool[JOB_STEP])
            start = (pool[JOB_CHUNKS] - left) * step[CHUNK]
            stop = minimum(start + step[CHUNK], step[WORK])
            scratch = pool[JOB_SCRATCH] + thread * pool[JOB_PITCH]
            call_kernel(step[KERNEL], start, stop, scratch, pool[JOB_BLOCK])
            atomic_add(pool, DONE, 1)
            worked = True


def drive(address: int, arrays: int, workspace: int) -> int:
    """Runs a plan on a tuple of input and output arrays, from the step at `address`.

    It gives 0 at the end, or minus the address of a step that failed. Once the steps' costs have
    used up the fuel it gives the address to go on from, so that Python can answer a signal.
    """
    step, bases = words_at(address), words_at(workspace)
    plan = words_at(address + step[HOME])
    bases[0], bases[ARENA_BASE] = 0, workspace
    for port in range(plan[PORTS]):
        bases[FIRST_PORT_BASE + port] = array_data(arrays, port)
    block = words_at(workspace + 8 * (FIRST_PORT_BASE + plan[PORTS]))
    pool, scratch = words_at(plan[POOL]), workspace + plan[SCRATCH]

    fuel = plan[FUEL]
    while step[KERNEL]:
        if fuel < 0:
            return address_of(step)
        fuel, onward = fuel - step[COST], step[NEXT]
        for argument in range(step[ARGUMENTS]):
            at = STEP_HEADER + 2 * argument
            block[argument] = bases[step[at]] + step[at + 1]
        if step[CHUNK] < step[WORK] and compare_and_swap(pool, BUSY, 0, 1):
            chunks = unsigned_divide(step[WORK] + step[CHUNK] - 1, step[CHUNK])
            pool[JOB_STEP], pool[JOB_BLOCK] = address_of(step), address_of(block)
            pool[JOB_SCRATCH], pool[JOB_PITCH] = scratch, plan[SCRATCH_PITCH]
            pool[JOB_CHUNKS], pool[DONE] = chunks, 0
            atomic_swap(pool, TICKET, plan[THREADS] << 32 | chunks)
            for thread in range(1, minimum(plan[THREADS], chunks)):
                at = WORKERS + thread * WORKER_WORDS
                if atomic_load(pool, at + ASLEEP) and atomic_swap(pool, at + ASLEEP, 0):
                    release(pool[at + LOCK])
            take_chunks(pool, 0)
            spins = 0
            while atomic_load(pool, DONE) != chunks:
                spins += 1
                relax(pool)
                if spins > SPINS:  # the thread that we wait for may need this core
                    acquire(pool[NAP_LOCK], NAP)
            atomic_swap(pool, BUSY, 0)
        elif step[WORK] and call_kernel(step[KERNEL], 0, step[WORK], scratch, address_of(block)):
            onward = step[JUMP]
            if not onward:
                return -address_of(step)
        step = words_at(address_of(step) + onward)
    return 0


def serve(pool_address: int, thread: int, forever: int) -> int:
    """A wake-up that comes just before the sleep is lost, which costs only that step's help."""
    pool, own = words_at(pool_address), WORKERS + thread * WORKER_WORDS
    idle = 0
    while forever:
        idle = 0 if take_chunks(pool, thread) else idle + 1
        relax(pool)
        if idle > SPINS:
            atomic_swap(pool, own + ASLEEP, 1)
            acquire(pool[own + LOCK], -1)
            idle = 0
    return 0
