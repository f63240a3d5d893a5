"""What runs outside Python: the driver of a plan, the way into it, and a worker's loop.

This module is compiled like a kernel, and imported for the layouts below, which count 64-bit words.

A caller that shares a step publishes it in the pool and deals each thread, itself too, a run of
chunks. A thread gets the same part of every step, so it mostly reads what its own core wrote. When
its run is done it takes from the far ends of the others, so a worker that sleeps delays nobody.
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
    enter_python,
    from_python,
    leave_python,
    relax,
    release,
    to_python,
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
DONE, BUSY, JOB, NAP_LOCK, WORKERS = 0, 16, 32, 48, 64
JOB_STEP, JOB_BLOCK, JOB_SCRATCH, JOB_PITCH = range(JOB, JOB + 4)
RUN, ASLEEP, LOCK, WORKER_WORDS = 0, 1, 2, 16

# A run is one word, so that it is claimed from atomically. These are the shifts of its fields: its
# first chunk, the chunk after its last, and how many threads share the step and so have scratch.
FIRST, END, SHARERS, FIELD = 0, 20, 40, (1 << 20) - 1

SPINS = 1 << 14  # a few hundred microseconds, which bridges the gaps between steps and calls
NAP = 50  # microseconds


@njit(inline="always")
def deal(pool: Any, chunks: int, sharers: int) -> None:
    for thread in range(sharers):
        first = unsigned_divide(chunks * thread, sharers)
        end = unsigned_divide(chunks * (thread + 1), sharers)
        own = WORKERS + thread * WORKER_WORDS
        atomic_swap(pool, own + RUN, first << FIRST | end << END | sharers << SHARERS)
        if atomic_load(pool, own + ASLEEP) and atomic_swap(pool, own + ASLEEP, 0):
            release(pool[own + LOCK])


@njit(inline="always")
def take_run(pool: Any, owner: int, thread: int) -> None:
    """Runs chunks of `owner`'s until none is left."""
    at = WORKERS + owner * WORKER_WORDS + RUN
    while True:
        run = atomic_load(pool, at)
        first, end = run >> FIRST & FIELD, run >> END & FIELD
        if first == end or thread >= run >> SHARERS:
            return
        chunk, rest = (
            (first, run + (1 << FIRST)) if owner == thread else (end - 1, run - (1 << END))
        )
        if compare_and_swap(pool, at, run, rest):  # the job now outlasts this chunk
            step = words_at(pool[JOB_STEP])
            start = chunk * step[CHUNK]
            stop = minimum(start + step[CHUNK], step[WORK])
            scratch = pool[JOB_SCRATCH] + thread * pool[JOB_PITCH]
            call_kernel(step[KERNEL], start, stop, scratch, pool[JOB_BLOCK])
            atomic_add(pool, DONE, 1)


@njit(inline="always")
def take_runs(pool: Any, thread: int, sharers: int) -> None:
    """Its own and then each next thread's, so that helpers spread out."""
    for place in range(thread, thread + sharers):
        take_run(pool, place if place < sharers else place - sharers, thread)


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
            pool[DONE], sharers = 0, minimum(plan[THREADS], chunks)
            deal(pool, chunks, sharers)
            take_runs(pool, 0, sharers)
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


def enter(driver: int, arguments: int, count: int) -> int:
    """`drive` as a built-in method of its address. It takes and gives Python objects."""
    given, entry = words_at(arguments), from_python(driver)
    address, workspace = from_python(given[0]), from_python(given[2])
    state = leave_python()
    onward = call_kernel(entry, address, given[1], workspace, 0)
    enter_python(state)
    return to_python(onward)


def serve(pool_address: int, thread: int, forever: int) -> int:
    """A wake-up that comes just before the sleep is lost, which costs only that step's help."""
    pool, own = words_at(pool_address), WORKERS + thread * WORKER_WORDS
    idle = 0
    while forever:
        run, idle = atomic_load(pool, own + RUN), idle + 1
        if run >> FIRST & FIELD != run >> END & FIELD:
            take_runs(pool, thread, run >> SHARERS)
            idle = 0
        relax(pool)
        if idle > SPINS:
            atomic_swap(pool, own + ASLEEP, 1)
            acquire(pool[own + LOCK], -1)
            idle = 0
    return 0
