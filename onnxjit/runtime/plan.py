"""A segment laid out for one set of sizes: a table that the native driver walks."""

from __future__ import annotations

import ctypes
import functools
import time
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any, NoReturn

import numpy as np

from onnxjit.codegen.kernel import Address, Argument, Kernel, Launch
from onnxjit.errors import InputError
from onnxjit.ir import sizes
from onnxjit.ir.graph import Literal, Value, concrete
from onnxjit.ir.sizes import Bindings, Size
from onnxjit.ir.types import Array
from onnxjit.runtime import native
from onnxjit.runtime.arena import lay_out, round_up
from onnxjit.runtime.engine import Workspace
from onnxjit.runtime.segment import Segment, Task
from onnxjit.runtime.threads import POOL

LEAST_SHARE = 8_000_000  # picoseconds of work that repay handing it to another core
CHUNKS_PER_THREAD = 8  # so that a slow or late thread leaves little for the others to wait on
MOST_KEPT = 1 << 28  # bytes of workspace held between calls

Runner = Callable[..., Sequence[Any]]


class Plan:
    def __init__(self, segment: Segment, bindings: Bindings) -> None:
        self._segment, self._bindings = segment, bindings
        self._number = functools.cache(lambda size: sizes.evaluate(size, bindings))
        self._arrays: list[Array] = []  # whatever the table points to lives as long as it does
        self._outputs = [(concrete(v.shape, bindings), v.dtype) for v in segment.outputs]

        chosen = [(task, min(task.step, key=self._duration)) for task in segment.tasks]
        chosen = [(task, launch) for task, launch in chosen if self._number(launch.work)]
        self._chosen = chosen
        launches = [launch for _, launch in chosen]
        shared = any(self._chunk(launch) < self._number(launch.work) for launch in launches)
        self._threads = segment.engine.threads if shared else 1

        # A workspace holds the driver's words, each thread's scratch, and the arena.
        self._block = native.FIRST_PORT_BASE + len(segment.ports)
        scratch = round_up(8 * (self._block + max((len(x.arguments) for x in launches), default=0)))
        pitch = round_up(max((self._number(x.scratch) for x in launches), default=0))
        arena = scratch + pitch * self._threads
        needs = [self._bytes(value) for value in segment.lifetimes]
        offsets, total = lay_out(list(segment.lifetimes.values()), needs)
        self._places = {v: arena + at for v, at in zip(segment.lifetimes, offsets, strict=True)}
        self._size = arena + total
        if self._total_bytes() >= 1 << 62:
            self._too_large()

        words = [len(launches), len(segment.ports), self._threads, POOL.address, scratch, pitch]
        for launch in launches:
            work, arguments = self._number(launch.work), launch.arguments
            words += [segment.entries[launch.kernel], work, self._chunk(launch), len(arguments)]
            words += [word for argument in arguments for word in self._locate(argument)]
        self._table = np.array([word & (1 << 64) - 1 for word in words], np.uint64)
        self._address = self._table.ctypes.data

    def runner(self) -> Runner:
        """The function from inputs to outputs. It is on the path of every call, so it is lean."""
        return self._runner(self._segment.engine.drive)

    def run_in_steps(
        self, inputs: Sequence[Array]
    ) -> tuple[Sequence[Array], list[tuple[Task, Launch, float]]]:
        """The outputs, and the seconds that each step took."""
        timed = []

        def drive(_: int, arrays: tuple[Array, ...], workspace: int) -> int:
            at = native.PLAN_HEADER
            for number, (task, launch) in enumerate(self._chosen):
                end = at + native.STEP_HEADER + 2 * len(launch.arguments)
                alone = np.concatenate([self._table[: native.PLAN_HEADER], self._table[at:end]])
                alone[native.STEPS], at = 1, end
                address, start = alone.ctypes.data, time.perf_counter()
                if self._segment.engine.drive(address, arrays, workspace):
                    return number + 1
                timed.append((task, launch, time.perf_counter() - start))
            return 0

        return self._runner(drive)(*inputs), timed

    def _runner(self, drive: Callable[[int, tuple[Array, ...], int], int]) -> Runner:
        engine, threads, size, specs = (
            self._segment.engine,
            self._threads,
            self._size,
            self._outputs,
        )
        idle, table, empty = engine.idle, self._address, np.empty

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
            except MemoryError:
                self._too_large()
            failed = drive(table, inputs + outputs, workspace.address)
            if failed:
                self._explain_failure(self._chosen[failed - 1][0], workspace)
            if size <= MOST_KEPT:
                idle.append(workspace)
            return outputs

        return run

    def _bytes(self, value: Value) -> int:
        return self._number(value.tensor.size) * value.dtype.itemsize

    def _total_bytes(self) -> int:
        return self._size + sum(map(self._bytes, self._segment.outputs))

    def _sharers(self, launch: Launch) -> int:
        pieces = -(-self._number(launch.work) // max(self._number(launch.grain), 1))
        worthwhile = self._number(launch.cost) // LEAST_SHARE
        return max(min(self._segment.engine.threads, pieces, worthwhile), 1)

    def _duration(self, launch: Launch) -> float:
        return self._number(launch.cost) / self._sharers(launch)

    def _chunk(self, launch: Launch) -> int:
        work, grain = self._number(launch.work), self._number(launch.grain)
        sharers = self._sharers(launch)
        if sharers == 1:
            return work
        rounds = min(CHUNKS_PER_THREAD, self._number(launch.cost) // LEAST_SHARE // sharers)
        return -(-work // (sharers * rounds * grain)) * grain

    def _locate(self, argument: Argument) -> tuple[int, int]:
        """An argument as the number of a base and an offset from it."""
        if isinstance(argument, np.ndarray):
            return 0, argument.ctypes.data
        if isinstance(argument, Kernel):
            return 0, self._segment.entries[argument]
        if not isinstance(argument, Address):
            return 0, self._number(argument)
        buffer = self._segment.buffer(argument.value)
        offset = self._number(argument.offset) * buffer.dtype.itemsize
        if isinstance(buffer, Literal):
            self._arrays.append(buffer.read(self._bindings))
            return 0, self._arrays[-1].ctypes.data + offset
        if buffer in self._places:
            return native.ARENA_BASE, self._places[buffer] + offset
        return native.FIRST_PORT_BASE + self._segment.ports[buffer], offset

    def _explain_failure(self, task: Task, workspace: Workspace) -> NoReturn:
        """A kernel only says that a check failed. The same check in NumPy says why."""
        assert task.op is not None
        count: Size = task.step[0].work
        address = int(workspace.memory.view(np.int64)[self._block])
        indices = np.ctypeslib.as_array(
            (ctypes.c_int64 * self._number(count)).from_address(address)
        )
        task.op.evaluate(self._bindings, indices)
        raise InputError(f"{task.op.subject}: an input changed while the model was reading it.")

    def _too_large(self) -> NoReturn:
        raise InputError(
            f"These inputs need {self._total_bytes() / 2**30:,.1f} GiB of memory, which is too "
            "large to allocate. Check their sizes, or pass fewer rows at a time."
        ) from None


_NO_WORKSPACE = Workspace.of(0)
