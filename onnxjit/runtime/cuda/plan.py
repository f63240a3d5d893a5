"""A schedule that is ready to start.

Launches that touch only the arena and the weights have fixed arguments, so each run of them is
replayed as a CUDA graph. Those that touch the caller's arrays are started one by one.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from onnxjit.executable.cuda import FIRST_PORT, GpuStep, Operand, Schedule
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.types import INT64, Array
from onnxjit.runtime.cuda.context import Context
from onnxjit.runtime.cuda.device import Call, Memory
from onnxjit.runtime.cuda.stream import Stream
from onnxjit.runtime.stage import Timing
from onnxjit.support.compiling import compiling, counted


class Relative(NamedTuple):
    """A call whose words are offsets from bases that each run supplies."""

    call: Call
    bases: Array

    def at(self, addresses: Array) -> Call:
        return self.call._replace(words=addresses[self.bases] + self.call.words)


class Plan:
    """Loads its kernels and weights when it first runs, so making one only asks what would fit."""

    def __init__(self, schedule: Schedule, bindings: Bindings, context: Context) -> None:
        self.steps, self.arena, self.ports = schedule
        self._bindings, self._context = bindings, context
        self._literals: list[Memory] = []
        self._graphs: dict[Stream, tuple[int, dict[int, Callable[[int], None]]]] = {}

    def run(self, stream: Stream, ports: Sequence[int]) -> None:
        """Starts the kernels on the stream. It waits only where a check or a jump must answer."""
        device, addresses = stream.device, self._addresses(stream, ports)
        if self._graphs.get(stream, [None])[0] != stream.arena.address:
            self._graphs[stream] = stream.arena.address, {}
        graphs, at = self._graphs[stream][1], 0
        while at < len(self.steps):
            calls = self._runs[at]
            if len(calls) == 1:
                device.start(stream.handle, calls[0].at(addresses))
            else:
                if at not in graphs:
                    graphs[at] = device.record([call.at(addresses) for call in calls])
                graphs[at](stream.handle)
            at = self._after(at + len(calls) - 1, stream, addresses)

    def run_in_steps(self, stream: Stream, ports: Sequence[int]) -> list[Timing]:
        seconds = defaultdict[int, list[float]](list)
        addresses, at = self._addresses(stream, ports), 0
        while at < len(self.steps):
            seconds[at].append(stream.device.timed(stream.handle, self._calls[at].at(addresses)))
            at = self._after(at, stream, addresses)
        return [
            Timing(step.node, step.strategy, len(seconds[at]), sum(seconds[at]))
            for at, step in enumerate(self.steps)
            if at in seconds
        ]

    def _addresses(self, stream: Stream, ports: Sequence[int]) -> Array:
        return np.array([0, stream.arena.address, stream.answer.address, *ports], INT64)

    def _after(self, at: int, stream: Stream, addresses: Array) -> int:
        step = self.steps[at]
        if step.jump is not None and stream.answered():
            return step.jump
        if step.check and stream.answered():
            indices = np.empty(step.check.length, step.node.outputs[0].dtype)
            stream.download(indices, int(self._calls[at].at(addresses).words[0]))
            stream.finish()
            step.check.op.fail(self._bindings, indices)
        return at + 1

    @functools.cached_property
    @compiling("compiling kernels")
    def _calls(self) -> list[Relative]:
        return list(map(self._relative, counted(self.steps, "compiling step")))

    @functools.cached_property
    def _runs(self) -> dict[int, list[Relative]]:
        """Calls that start together, by the first of their steps."""
        cuts = {0, len(self.steps)}
        for at, step in enumerate(self.steps):
            if any(operand.base >= FIRST_PORT for operand in step.operands):
                cuts |= {at, at + 1}
            if step.check:
                cuts.add(at + 1)
            if step.jump is not None:
                cuts |= {at + 1, step.jump}
        return {start: self._calls[start:end] for start, end in itertools.pairwise(sorted(cuts))}

    def _relative(self, step: GpuStep) -> Relative:
        words = np.array([self._start(x) + x.offset for x in step.operands], INT64)
        extents, bases = [x.extent for x in step.operands], [x.base for x in step.operands]
        call = Call(self._context.load(step.kernel), step.grid, words, extents)
        return Relative(call, np.array(bases))

    def _start(self, operand: Operand) -> int:
        """The address of an operand's array on the device, if it has one."""
        if operand.array is None:
            return 0
        if operand.is_weights:
            return self._context.resident(operand.array).address
        self._literals.append(self._context.upload(operand.array))
        return self._literals[-1].address
