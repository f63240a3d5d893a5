"""Runs a function on a GPU, and on the CPU the kernels that the GPU lacks."""

from __future__ import annotations

from onnxjit.executable.cpu import CpuSegment
from onnxjit.executable.cuda import GpuSegment
from onnxjit.executable.program import Segment
from onnxjit.ir.host.custom import Definitions
from onnxjit.ir.sizes import Bindings
from onnxjit.runtime.backend import Backend, Compiler
from onnxjit.runtime.cpu.stage import CpuStage
from onnxjit.runtime.cuda.context import Context
from onnxjit.runtime.cuda.device import Device
from onnxjit.runtime.cuda.stage import GpuStage
from onnxjit.runtime.stage import KernelStage, Runner


class GpuBackend(Backend):
    """A backend whose values may be in a device's memory."""

    def __init__(
        self, compiler: Compiler, threads: int, definitions: Definitions, device: Device
    ) -> None:
        super().__init__(compiler, threads, definitions)
        self.context = Context(device, compiler)

    def load(self, segment: Segment) -> KernelStage:
        if isinstance(segment, GpuSegment):
            return GpuStage(segment, self.context)
        assert isinstance(segment, CpuSegment)
        return _Fallback(segment, self)

    def on_host(self, run: Runner) -> Runner:
        return lambda *operands: run(*map(self.context.to_host, operands))


class _Fallback(CpuStage):
    """CPU kernels that fetch their operands from the device."""

    place = "host"

    def __init__(self, segment: CpuSegment, backend: GpuBackend) -> None:
        super().__init__(segment, backend.threads, backend.idle)
        self._on_host = backend.on_host

    def new_runner(self, bindings: Bindings) -> Runner:
        return self._on_host(super().new_runner(bindings))
