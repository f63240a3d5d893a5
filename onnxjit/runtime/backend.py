"""What the stages of one function share, and the way back to the compiler."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from onnxjit.executable.code import Kernel
from onnxjit.executable.cpu import CpuSegment
from onnxjit.executable.cuda import GpuSegment, Schedule
from onnxjit.executable.program import Executable, Segment
from onnxjit.executable.target import Card
from onnxjit.ir.host.custom import DEFINITIONS
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.structure import BreakPoint
from onnxjit.runtime.cpu.plan import Workspace
from onnxjit.runtime.cpu.stage import CpuStage
from onnxjit.runtime.stage import KernelStage, Runner


class Compiler(Protocol):
    """The one callback, for whatever a call needs that no executable holds yet."""

    def variant(
        self, point: BreakPoint | None, inputs: Sequence[Any], outer: Bindings
    ) -> Executable:
        """For these inputs to the whole model, or to its rest after `point`."""

    def schedule(self, segment: GpuSegment, bindings: Bindings, card: Card) -> Schedule | None:
        """None if a tensor is too large to index."""

    def cubin(self, kernel: Kernel, card: Card) -> bytes: ...


class Backend:
    """Runs a function on the CPU."""

    def __init__(self, compiler: Compiler, threads: int) -> None:
        self.compiler, self.threads = compiler, threads
        self.definitions = dict(DEFINITIONS)  # a later custom_op must not change this function
        self.idle: list[Workspace] = []  # a call takes one out, so concurrent calls never share

    def load(self, segment: Segment) -> KernelStage:
        assert isinstance(segment, CpuSegment)
        return CpuStage(segment, self.threads, self.idle)

    def on_host(self, run: Runner) -> Runner:
        """`run`, for operands that may be in a device's memory."""
        return run
