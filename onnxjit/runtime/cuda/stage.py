"""A segment on a GPU: its plans, and the way that a call's arrays get to them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from onnxjit.errors import DeviceError
from onnxjit.executable.cuda import MAX_ELEMENTS, GpuSegment, GpuStep
from onnxjit.executable.memory import round_up
from onnxjit.executable.program import Summary
from onnxjit.ir import sizes
from onnxjit.ir.graph import concrete
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.types import Array
from onnxjit.runtime.cuda.arrays import DeviceArray
from onnxjit.runtime.cuda.context import Context
from onnxjit.runtime.cuda.plan import Plan
from onnxjit.runtime.cuda.stream import Stream
from onnxjit.runtime.stage import KernelStage, Runner, Timing
from onnxjit.support import limits
from onnxjit.support.recent import remember

CHUNK_BYTES = 1 << 24  # of host arrays at a time: enough to fill the card, and little to wait for
TYPICAL_SIZE = 64  # for explaining a segment that has not run


class GpuStage(KernelStage):
    """Asks the compiler for a schedule for each new set of sizes."""

    is_remote = True

    def __init__(self, segment: GpuSegment, context: Context) -> None:
        super().__init__(segment)
        self._segment, self._context = segment, context
        self._plans: dict[tuple[int, ...], Plan] = {}
        self._latest: Plan | None = None

    def new_runner(self, bindings: Bindings) -> Runner:
        specs = [(concrete(value.shape, bindings), value.dtype) for value in self.outputs]
        chunks = functools.cache(functools.partial(self._chunks, bindings))

        def run(*inputs: Any) -> list[Any]:
            library = next((x.library for x in inputs if isinstance(x, DeviceArray)), None)
            with self._context.working() as streams:
                parts = chunks(not library)
                outputs = [self._context.empty(library, *spec) for spec in specs]
                turns = itertools.cycle(streams[:1] if library else streams)
                for (rows, plan), stream in zip(parts, turns, strict=False):
                    arrays = [x[rows] if rows else x for x in (*inputs, *outputs)]
                    self._carry_out(plan, stream, arrays, plan.run)
            return outputs

        return run

    def run_in_steps(
        self, bindings: Bindings, inputs: Sequence[Array]
    ) -> tuple[Sequence[Array], list[Timing]]:
        outputs = [np.empty(concrete(y.shape, bindings), y.dtype) for y in self.outputs]
        with self._context.working() as (stream, _):
            plan = self.plan(bindings) or self._too_large()
            return outputs, self._carry_out(plan, stream, [*inputs, *outputs], plan.run_in_steps)

    def strategies(self) -> Iterator[tuple[Summary, str]]:
        return ((step.node, step.strategy) for step in self._shown())

    def sources(self) -> Iterator[str]:
        return (step.kernel.source for step in self._shown())

    def plan(self, bindings: Bindings) -> Plan | None:
        """None if a tensor is too large to index."""
        key, context = tuple(map(bindings.__getitem__, self.needs)), self._context
        if plan := self._plans.get(key):
            return plan
        schedule = context.compiler.schedule(self._segment, bindings, context.device.card)
        return schedule and remember(self._plans, key, Plan(schedule, bindings, context))

    def _shown(self) -> Sequence[GpuStep]:
        typical = (self.plan(dict.fromkeys(self.needs, size)) for size in (TYPICAL_SIZE, 1))
        return (self._latest or next(filter(None, typical), None) or self._too_large()).steps

    def _chunks(self, bindings: Bindings, from_host: bool) -> list[tuple[slice | None, Plan]]:
        """The whole call if it fits, and otherwise a power of two of its rows at a time."""
        batch, context = self._segment.batch, self._context
        if from_host:
            needed = sum(value.tensor.nbytes for value in self.outputs)
            limits.check_memory(sizes.evaluate(needed, bindings))
        if batch is None:
            return [(None, self.plan(bindings) or self._too_large())]
        # Two streams may need this, and the card has other users.
        room = (
            context.device.free_bytes() + sum(stream.arena.size for stream in context.streams)
        ) // 4

        def fits(plan: Plan | None) -> bool:
            staged = sum(plan.ports) * from_host if plan else 0
            return plan is not None and staged <= CHUNK_BYTES and plan.arena + staged <= room

        rows = step = bindings[batch]
        while step > 1 and not fits(self.plan(bindings | {batch: step})):
            step = 1 << (step - 1).bit_length() - 1
        spans = [(start, min(start + step, rows)) for start in range(0, rows, max(step, 1))]
        return [
            (slice(a, b), self.plan(bindings | {batch: b - a}) or self._too_large())
            for a, b in spans
        ]

    def _carry_out(self, plan: Plan, stream: Stream, arrays: Sequence[Any], run: Any) -> Any:
        """Host arrays get a place after the arena. So does a view that splits a 128-bit load."""
        self._latest, end, addresses, moved = plan, plan.arena, [], []
        for number, (array, size) in enumerate(zip(arrays, plan.ports, strict=True)):
            if isinstance(array, DeviceArray) and array.address % 16 == 0:
                addresses.append(array.address)
            else:
                addresses.append(end)
                moved.append(number)
                end += round_up(size)
        stream.begin(end, end - plan.arena)
        for number in moved:
            addresses[number] += stream.arena.address
            if number < len(self.inputs):
                stream.upload(addresses[number], arrays[number])
        result = run(stream, addresses)
        for number in moved:
            if number >= len(self.inputs):
                stream.download(arrays[number], addresses[number])
        return result

    def _too_large(self) -> Plan:
        raise DeviceError(
            f"These inputs make a tensor of more than {MAX_ELEMENTS:,} elements, which the GPU "
            "kernels cannot index. Pass less at a time, or use device='cpu'."
        )
