"""A segment laid out for one set of sizes: a table that the native driver walks."""

from __future__ import annotations

import ctypes
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, starmap
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np

from onnxjit.codegen.kernel import Launch, Step, aligned_empty
from onnxjit.errors import InputError
from onnxjit.ir import sizes
from onnxjit.ir.graph import Literal, Node, Value, concrete
from onnxjit.ir.jumps import Jump
from onnxjit.ir.sizes import Bindings, Size
from onnxjit.ir.types import Array
from onnxjit.ir.views import BoundsCheck
from onnxjit.runtime.arena import lay_out, round_up
from onnxjit.runtime.cpu import native, sharing
from onnxjit.runtime.cpu.threads import POOL
from onnxjit.runtime.segment import Runner, Timing
from onnxjit.support import limits

if TYPE_CHECKING:
    from onnxjit.runtime.cpu.segment import CpuSegment

MAX_KEPT = 1 << 28  # bytes of workspace held between calls
FUEL = 2 * 10**11  # picoseconds of estimated work between chances to answer Ctrl-C
STEP_COST = 10_000  # picoseconds that the driver spends on any step


class Task(NamedTuple):
    step: Step
    node: Node


class Share(NamedTuple):
    """A launch at a call's sizes, divided among the threads."""

    launch: Launch
    work: int
    cost: int
    chunk: int
    duration: float


class Workspace(NamedTuple):
    """Memory for one call at a time."""

    address: int
    size: int
    memory: Array

    @staticmethod
    def of(size: int) -> Workspace:
        memory = aligned_empty(size, np.dtype(np.uint8))
        return Workspace(memory.ctypes.data, size, memory)


class Plan:
    def __init__(self, segment: CpuSegment, bindings: Bindings) -> None:
        self._segment, self._bindings = segment, bindings
        self._arrays: list[Array] = []  # whatever the table points to lives as long as it does
        self._outputs = [(concrete(v.shape, bindings), v.dtype) for v in segment.outputs]

        shares = [
            min(map(self._share, task.step), key=attrgetter("duration")) for task in segment.tasks
        ]
        launches = [share.launch for share in shares]
        shared = any(share.chunk < share.work for share in shares)
        self._threads = segment.engine.threads if shared else 1

        # A workspace holds the driver's words, each thread's scratch, and the arena.
        self._block = native.FIRST_PORT_BASE + len(segment.ports)
        scratch = round_up(8 * (self._block + max((len(x.arguments) for x in launches), default=0)))
        pitch = round_up(max((self._number(x.scratch) for x in launches), default=0))
        arena = scratch + pitch * self._threads
        needs = [self._bytes(value) for value in segment.lives]
        offsets, total = lay_out(list(segment.lives.values()), needs)
        self._places = {v: arena + at for v, at in zip(segment.lives, offsets, strict=True)}
        self._size = arena + total
        limits.check_memory(self._total_bytes())
        for task, share in zip(segment.tasks, shares, strict=True):
            if share.duration > limits.STEP_SECONDS * 10**12:
                raise InputError(
                    f"{', '.join(task.node.origins)}: the work is too large, and would take over "
                    f"{limits.STEP_SECONDS:,} seconds. Check the sizes of the inputs."
                )

        header = [FUEL, len(segment.ports), self._threads, POOL.address, scratch, pitch]
        self._steps: dict[int, tuple[Task, Launch]] = {}  # by their offsets in the table
        words = [*header, *self._step_words(shares)]
        self._table = np.array([word & (1 << 64) - 1 for word in words], np.uint64)

    def runner(self) -> Runner:
        return self._runner(self._segment.engine.drive, self._table)

    def run_in_steps(self, inputs: Sequence[Array]) -> tuple[Sequence[Array], list[Timing]]:
        table, seconds = self._table.copy(), defaultdict[int, list[float]](list)
        table[native.FUEL] = 0

        def drive(address: int, arrays: tuple[Array, ...], workspace: int) -> int:
            start = time.perf_counter()
            onward = self._segment.engine.drive(address, arrays, workspace)
            elapsed = time.perf_counter() - start
            seconds[address - table.ctypes.data].append(elapsed)
            return onward

        outputs = self._runner(drive, table)(*inputs)
        return outputs, [
            Timing(task.node, launch.strategy, len(seconds[at]), sum(seconds[at]))
            for at, (task, launch) in self._steps.items()
            if at in seconds
        ]

    def _step_words(self, shares: Sequence[Share]) -> list[int]:
        """Steps with no work are left out."""
        segment, words = self._segment, list[int]()
        lengths = [
            8 * (native.STEP_HEADER + 2 * len(share.launch.arguments)) * bool(share.work)
            for share in shares
        ]
        offsets = list(accumulate(lengths, initial=8 * native.PLAN_HEADER))
        for task, share, at, size in zip(segment.tasks, shares, offsets, lengths, strict=False):
            if size:
                launch, op = share.launch, task.node.op
                self._steps[at] = task, launch
                jump = offsets[segment.labels[op.target]] - at if isinstance(op, Jump) else 0
                cost = min(share.cost, FUEL) + STEP_COST
                words += segment.entries[launch.kernel], -at, size, jump, cost
                words += share.work, share.chunk, len(launch.arguments)
                for buffer, offset in segment.located[launch]:
                    words += self._place(buffer, self._number(offset))
        return [*words, 0, -offsets[-1]]

    def _runner(self, drive: Callable[[int, tuple[Array, ...], int], int], table: Array) -> Runner:
        """The function from inputs to outputs. It is on the path of every call, so it is lean."""
        engine, threads = self._segment.engine, self._threads
        size, specs = self._size, self._outputs
        idle, empty, home = engine.idle, np.empty, table.ctypes.data
        first = home + 8 * native.PLAN_HEADER

        def run(*inputs: Array) -> tuple[Array, ...]:
            if threads > POOL.threads:
                POOL.grow(threads, engine.serve)
            try:
                workspace = idle.pop()
            except IndexError:
                workspace = _NO_WORKSPACE
            try:
                outputs = tuple(starmap(empty, specs))
                if workspace.size < size:
                    workspace = Workspace.of(size)
            except (MemoryError, ValueError):  # NumPy refuses a vast shape even if it is empty
                raise limits.out_of_memory(self._total_bytes()) from None
            step = first
            while step := drive(step, inputs + outputs, workspace.address):
                if step < 0:
                    self._explain_failure(self._steps[-step - home][0], workspace)
            if size <= MAX_KEPT:
                idle.append(workspace)
            return outputs

        return run

    def _bytes(self, value: Value) -> int:
        return self._number(self._segment.bytes[value])

    def _total_bytes(self) -> int:
        return self._size + sum(map(self._bytes, self._segment.outputs))

    def _number(self, size: Size) -> int:
        return sizes.evaluate(size, self._bindings)

    def _share(self, launch: Launch) -> Share:
        work, *_, cost = division = list(map(self._number, launch.division))
        terms = *division, self._segment.engine.threads
        return Share(launch, work, cost, sharing.chunk(*terms), sharing.duration(*terms))

    def _place(self, buffer: Value | None, offset: int) -> tuple[int, int]:
        """An argument as the number of a base and an offset from it."""
        if buffer is None:
            return 0, offset
        if isinstance(buffer, Literal):
            self._arrays.append(buffer.read(self._bindings))
            return 0, self._arrays[-1].ctypes.data + offset
        if buffer in self._places:
            return native.ARENA_BASE, self._places[buffer] + offset
        return native.FIRST_PORT_BASE + self._segment.ports[buffer], offset

    def _explain_failure(self, task: Task, workspace: Workspace) -> NoReturn:
        check = task.node.op
        assert isinstance(check, BoundsCheck)
        count: Size = task.step[0].work
        address = int(workspace.memory.view(np.int64)[self._block])
        indices = np.ctypeslib.as_array(
            (ctypes.c_int64 * self._number(count)).from_address(address)
        )
        check.fail(self._bindings, indices)


_NO_WORKSPACE = Workspace.of(0)
