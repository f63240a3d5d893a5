"""A segment on a GPU: its plans, and the way that a call's arrays get to them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from onnxjit.codegen.cuda.source import MAX_ELEMENTS, TooLarge
from onnxjit.errors import DeviceError
from onnxjit.ir import sizes
from onnxjit.ir.batches import batch_symbol
from onnxjit.ir.graph import Graph, Node, Value, concrete, symbols
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.types import Array
from onnxjit.runtime.arena import round_up
from onnxjit.runtime.cuda.arrays import DeviceArray
from onnxjit.runtime.cuda.plan import Plan
from onnxjit.runtime.cuda.stream import Lane
from onnxjit.runtime.segment import Runner, Segment, Timing
from onnxjit.support import limits
from onnxjit.support.recent import remember

if TYPE_CHECKING:
    from onnxjit.runtime.cuda.engine import GpuEngine

CHUNK_BYTES = 1 << 24  # of host arrays at a time: enough to fill the card, and little to wait for
TYPICAL_SIZE = 64  # for explaining a segment that has not run


class GpuSegment(Segment):
    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Value], engine: GpuEngine) -> None:
        super().__init__(nodes, outputs)
        self.engine = engine
        whole = Graph(self.inputs, tuple(nodes), self.outputs)
        self._batch, self._symbols = batch_symbol(whole), sorted(symbols(whole))
        self._plans: dict[tuple[int, ...], Plan] = {}
        self._latest: Plan | None = None

    def runner(self, bindings: Bindings) -> Runner:
        specs = [(concrete(value.shape, bindings), value.dtype) for value in self.outputs]
        chunks = functools.cache(functools.partial(self._chunks, bindings))

        def run(*inputs: Any) -> list[Any]:
            library = next((x.library for x in inputs if isinstance(x, DeviceArray)), None)
            with self.engine.working() as lanes:
                parts = chunks(not library)
                outputs = [self.engine.empty(library, *spec) for spec in specs]
                turns = itertools.cycle(lanes[:1] if library else lanes)
                for (rows, plan), lane in zip(parts, turns, strict=False):
                    arrays = [x[rows] if rows else x for x in (*inputs, *outputs)]
                    self._carry_out(plan, lane, arrays, plan.run)
            return outputs

        return run

    def run_in_steps(
        self, bindings: Bindings, inputs: Sequence[Array]
    ) -> tuple[Sequence[Array], list[Timing]]:
        outputs = [np.empty(concrete(y.shape, bindings), y.dtype) for y in self.outputs]
        with self.engine.working() as (lane, _):
            plan = self._plan(bindings) or self._too_large()
            return outputs, self._carry_out(plan, lane, [*inputs, *outputs], plan.run_in_steps)

    def strategies(self) -> Iterator[tuple[Node, str]]:
        return ((node, launch.strategy) for node, launch in self._shown() if launch)

    def sources(self) -> Iterator[str]:
        return (launch.kernel.source for _, launch in self._shown() if launch)

    def _shown(self) -> Sequence[Any]:
        typical = (self._plan(dict.fromkeys(self._symbols, size)) for size in (TYPICAL_SIZE, 1))
        return (self._latest or next(filter(None, typical), None) or self._too_large()).steps

    def _plan(self, bindings: Bindings) -> Plan | None:
        key = tuple(map(bindings.__getitem__, self._symbols))
        try:
            return self._plans.get(key) or remember(self._plans, key, Plan(self, bindings))
        except TooLarge:
            return None

    def _chunks(self, bindings: Bindings, from_host: bool) -> list[tuple[slice | None, Plan]]:
        """The whole call if it fits, and otherwise a power of two of its rows at a time."""
        batch, engine = self._batch, self.engine
        if from_host:
            needed = sum(value.tensor.nbytes for value in self.outputs)
            limits.check_memory(sizes.evaluate(needed, bindings))
        if batch is None:
            return [(None, self._plan(bindings) or self._too_large())]
        # Two lanes may need this, and the card has other users.
        room = (engine.device.free_bytes() + sum(lane.arena.size for lane in engine.lanes)) // 4

        def fits(plan: Plan | None) -> bool:
            staged = sum(plan.ports) * from_host if plan else 0
            return plan is not None and staged <= CHUNK_BYTES and plan.arena + staged <= room

        rows = step = bindings[batch]
        while step > 1 and not fits(self._plan(bindings | {batch: step})):
            step = 1 << (step - 1).bit_length() - 1
        spans = [(start, min(start + step, rows)) for start in range(0, rows, max(step, 1))]
        return [
            (slice(a, b), self._plan(bindings | {batch: b - a}) or self._too_large())
            for a, b in spans
        ]

    def _carry_out(self, plan: Plan, lane: Lane, arrays: Sequence[Any], run: Any) -> Any:
        """Host arrays get a place after the arena. So does a view that splits a 128-bit load."""
        self._latest, end, addresses, moved = plan, plan.arena, [], []
        for number, (array, size) in enumerate(zip(arrays, plan.ports, strict=True)):
            if isinstance(array, DeviceArray) and array.address % 16 == 0:
                addresses.append(array.address)
            else:
                addresses.append(end)
                moved.append(number)
                end += round_up(size)
        lane.begin(end, end - plan.arena)
        for number in moved:
            addresses[number] += lane.arena.address
            if number < len(self.inputs):
                lane.upload(addresses[number], arrays[number])
        result = run(lane, addresses)
        for number in moved:
            if number >= len(self.inputs):
                lane.download(arrays[number], addresses[number])
        return result

    def _too_large(self) -> Plan:
        raise DeviceError(
            f"These inputs make a tensor of more than {MAX_ELEMENTS:,} elements, which the GPU "
            "kernels cannot index. Pass less at a time, or use device='cpu'."
        )
