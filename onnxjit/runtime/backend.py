"""What the stages of one function share, and the way back to the compiler."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from onnxjit.executable.code import Kernel
from onnxjit.executable.cpu import CpuSegment
from onnxjit.executable.program import Executable, Segment
from onnxjit.executable.target import Card
from onnxjit.ir.host.custom import Definitions
from onnxjit.ir.sizes import Bindings
from onnxjit.runtime.cpu.plan import Workspace
from onnxjit.runtime.cpu.stage import CpuStage
from onnxjit.runtime.stage import KernelStage, Runner

if TYPE_CHECKING:
    from onnxjit.executable.cuda import GpuSegment, Schedule
    from onnxjit.ir.structure import BreakPoint


class Compiler(Protocol):
    """The one callback, for whatever a call needs that no executable holds yet."""

    def variant(
        self, point: BreakPoint | None, inputs: Sequence[Any], outer: Bindings, reason: str
    ) -> Executable:
        """For these inputs to the whole model, or to its rest after `point`."""

    def schedule(self, segment: GpuSegment, bindings: Bindings, card: Card) -> Schedule | None:
        """None if a tensor is too large to index."""

    def cubin(self, kernel: Kernel, card: Card) -> bytes: ...


class Backend:
    """Runs a function on the CPU."""

    def __init__(self, compiler: Compiler, threads: int, definitions: Definitions) -> None:
        self.compiler, self.threads, self.definitions = compiler, threads, definitions
        self.idle: list[Workspace] = []  # a call takes one out, so concurrent calls never share

    def load(self, segment: Segment) -> KernelStage:
        assert isinstance(segment, CpuSegment)
        return CpuStage(segment, self.threads, self.idle)

    def on_host(self, run: Runner) -> Runner:
        """`run`, for operands that may be in a device's memory."""
        return run
