"""A CPU segment, linked into this process."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnxjit.executable import layout
from onnxjit.executable.code import ObjectCode
from onnxjit.executable.cpu import CpuSegment
from onnxjit.executable.program import Summary
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.types import Array
from onnxjit.runtime.cpu.plan import Linked, Plan, Workspace
from onnxjit.runtime.stage import KernelStage, Runner, Timing


class CpuStage(KernelStage):
    """Makes a plan for each new set of sizes."""

    is_quick_to_plan = True

    def __init__(self, segment: CpuSegment, threads: int, idle: list[Workspace]) -> None:
        """`idle` holds the workspaces that no call is using."""
        super().__init__(segment)
        self.segment, self.linked, self._idle = segment, Linked(segment, threads), idle

    def new_runner(self, bindings: Bindings) -> Runner:
        return Plan(self.linked, bindings).runner(self.linked.drive, self._idle)

    def run_in_steps(
        self, bindings: Bindings, inputs: Sequence[Array]
    ) -> tuple[Sequence[Array], list[Timing]]:
        return Plan(self.linked, bindings).run_in_steps(self._idle, inputs)

    def strategies(self) -> Iterator[tuple[Summary, str]]:
        """Rival ways to one result are named together."""
        found: list[tuple[Summary, list[str]]] = []
        for step in self.segment.steps:
            if not self.segment.template[step.position + layout.IS_RIVAL]:
                found.append((step.node, []))
            found[-1][1].append(step.strategy)
        return ((node, " | ".join(ways)) for node, ways in found)

    def sources(self) -> Iterator[str]:
        return (item.source for _, item in self.segment.links if isinstance(item, ObjectCode))

    def workspace_bytes(self, bindings: Bindings) -> int:
        words, _ = self.linked.fill(bindings)
        return int(words[layout.WORKSPACE if words[layout.TOTAL_BYTES] >= 0 else layout.MEMORY])
