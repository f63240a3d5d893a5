"""A segment scheduled and laid out for one set of sizes.

Launches that touch only the arena and the weights have fixed arguments, so each run of them is
replayed as a CUDA graph. Those that touch the caller's arrays are started one by one.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from onnxjit.codegen.cuda.sequential import ANSWER
from onnxjit.codegen.cuda.source import MAX_ELEMENTS, Launch, Setting, TooLarge
from onnxjit.codegen.cuda.steps import launches
from onnxjit.codegen.kernel import Address, Argument, Kernel
from onnxjit.ir.graph import Constant, Literal, Node, Value
from onnxjit.ir.jumps import Jump, Label
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.types import INT64, Array
from onnxjit.ir.views import BoundsCheck
from onnxjit.runtime.arena import lay_out
from onnxjit.runtime.cuda.device import Call, Memory
from onnxjit.runtime.cuda.stream import Lane
from onnxjit.runtime.segment import Timing
from onnxjit.support.compiling import compiling, counted

if TYPE_CHECKING:
    from onnxjit.runtime.cuda.segment import GpuSegment

# An argument is an offset from one of these bases.
ZERO, ARENA, ANSWER_WORD, FIRST_PORT = range(4)


class Step(NamedTuple):
    node: Node
    launch: Launch | None  # a Label has none


class Relative(NamedTuple):
    call: Call  # whose words are offsets
    bases: Array

    def at(self, addresses: Array) -> Call:
        return self.call._replace(words=addresses[self.bases] + self.call.words)


class Plan:
    """Making one compiles and allocates nothing, so it is a cheap way to ask what would fit."""

    @compiling("writing kernels")
    def __init__(self, segment: GpuSegment, bindings: Bindings) -> None:
        self._segment, engine = segment, segment.engine
        self._setting = Setting(engine.card, dict(bindings), segment.places, engine.tables)
        self.steps = [step for node in segment.nodes for step in self._steps_of(node)]
        lives = segment.lifetimes(
            [(s.node, s.launch.arguments if s.launch else ()) for s in self.steps]
        )
        lives.pop(ANSWER, None)
        offsets, self.arena = lay_out(list(lives.values()), list(map(self._bytes, lives)))
        self._offsets = dict(zip(lives, offsets, strict=True))
        self.ports = list(map(self._bytes, segment.ports))
        self._literals: list[Memory] = []
        self._graphs: dict[Lane, tuple[int, dict[int, Callable[[int], None]]]] = {}

    def run(self, lane: Lane, ports: Sequence[int]) -> None:
        """Starts the kernels on the lane. It waits only where a check or a jump must answer."""
        device, addresses = lane.device, self._addresses(lane, ports)
        if self._graphs.get(lane, [None])[0] != lane.arena.address:
            self._graphs[lane] = lane.arena.address, {}
        graphs, at = self._graphs[lane][1], 0
        while at < len(self.steps):
            calls, end = self._runs[at]
            if len(calls) > 1:
                if at not in graphs:
                    graphs[at] = device.record([call.at(addresses) for call in calls])
                graphs[at](lane.stream)
            elif calls:
                device.start(lane.stream, calls[0].at(addresses))
            at = self._after(end - 1, lane, addresses)

    def run_in_steps(self, lane: Lane, ports: Sequence[int]) -> list[Timing]:
        seconds, addresses, at = (
            defaultdict[int, list[float]](list),
            self._addresses(lane, ports),
            0,
        )
        while at < len(self.steps):
            if call := self._calls[at]:
                seconds[at].append(lane.device.timed(lane.stream, call.at(addresses)))
            at = self._after(at, lane, addresses)
        return [
            Timing(node, launch.strategy, len(seconds[at]), sum(seconds[at]))
            for at, (node, launch) in enumerate(self.steps)
            if launch and at in seconds
        ]

    def _steps_of(self, node: Node) -> list[Step]:
        if isinstance(node.op, Label):
            return [Step(node, None)]
        return [Step(node, launch) for launch in launches(node, self._setting) if launch.blocks]

    def _addresses(self, lane: Lane, ports: Sequence[int]) -> Array:
        return np.array([0, lane.arena.address, lane.answer.address, *ports], INT64)

    def _after(self, at: int, lane: Lane, addresses: Array) -> int:
        node, call = self.steps[at].node, self._calls[at]
        if isinstance(node.op, Jump) and lane.answered():
            return self._labels[node.op.target]
        if isinstance(node.op, BoundsCheck) and call and lane.answered():
            indices = np.empty(self._setting.number(node.inputs[0].tensor.size), node.output.dtype)
            base, offset, _ = self._locate(Address(node.inputs[0]))
            lane.download(indices, int(addresses[base]) + offset)
            lane.finish()
            node.op.fail(self._setting.bindings, indices)
        return at + 1

    @functools.cached_property
    def _labels(self) -> dict[object, int]:
        return {node.op: at for at, (node, launch) in enumerate(self.steps) if not launch}

    @functools.cached_property
    @compiling("compiling kernels")
    def _calls(self) -> list[Relative | None]:
        def relative(launch: Launch) -> Relative:
            bases, offsets, extents = zip(*map(self._locate, launch.arguments), strict=True)
            function = self._segment.engine.load(launch.kernel)
            return Relative(
                Call(function, launch, np.array(offsets, INT64), extents), np.array(bases)
            )

        steps = counted(self.steps, "compiling step")
        return [relative(launch) if launch else None for _, launch in steps]

    @functools.cached_property
    def _runs(self) -> dict[int, tuple[list[Relative], int]]:
        """By the step at which each starts: its calls, and where it ends."""
        cuts = {0, len(self.steps)}
        for at, (step, call) in enumerate(zip(self.steps, self._calls, strict=True)):
            if not call or call.bases.max() >= FIRST_PORT:
                cuts |= {at, at + 1}
            elif isinstance(step.node.op, BoundsCheck | Jump):
                cuts.add(at + 1)
        spans = itertools.pairwise(sorted(cuts))
        return {start: ([*filter(None, self._calls[start:end])], end) for start, end in spans}

    def _bytes(self, value: Value) -> int:
        count = self._setting.number(value.tensor.size)
        if count > MAX_ELEMENTS:
            raise TooLarge
        return count * value.dtype.itemsize

    def _locate(self, argument: Argument) -> tuple[int, int, int]:
        """An argument's base, its offset from that, and the bytes that it may reach."""
        segment, setting = self._segment, self._setting
        assert not isinstance(argument, Kernel)
        if isinstance(argument, np.ndarray):
            return ZERO, segment.engine.resident(argument).address, argument.nbytes
        if not isinstance(argument, Address):
            return ZERO, setting.number(argument), 0
        buffer = segment.buffer(argument.value)
        if buffer is ANSWER:
            base, start = ANSWER_WORD, 0
        elif isinstance(buffer, Constant):
            base, start = ZERO, segment.engine.resident(buffer.array).address
        elif isinstance(buffer, Literal):
            self._literals.append(segment.engine.upload(buffer.read(setting.bindings)))
            base, start = ZERO, self._literals[-1].address
        elif buffer in self._offsets:
            base, start = ARENA, self._offsets[buffer]
        else:
            base, start = FIRST_PORT + segment.ports[buffer], 0
        offset = setting.number(argument.offset) * buffer.dtype.itemsize
        return base, start + offset, self._bytes(buffer) - offset
