"""The compiler as the runtime calls it: frontend, passes and code generation, for one model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from onnxjit.codegen.cpu.segment import CpuOptions
from onnxjit.codegen.program import Accelerator, Generator
from onnxjit.executable.code import Kernel
from onnxjit.executable.cuda import GpuSegment, Schedule
from onnxjit.executable.program import Executable
from onnxjit.executable.target import Card
from onnxjit.frontend.lowering import Fragment
from onnxjit.ir.graph import Graph, Primitive, symbols
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.structure import BreakPoint
from onnxjit.passes.pipeline import optimize


class Jit:
    """Compiles variants of a model. What a GPU needs is imported late, since it may be missing."""

    def __init__(self, entry: Fragment, options: CpuOptions, on_gpu: bool) -> None:
        self._entry, self._options = entry, options
        self._generator = Generator(options, _gpu() if on_gpu else None)
        self._tables = WeakKeyDictionary[Primitive, Any]()

    def likeliest(self) -> tuple[Graph, Executable]:
        """The variant to have ready before any call, and its graph."""
        graph, guard = self._entry.lower()
        graph = optimize(graph, symbols(*graph.inputs), self._options.strict)
        return graph, self._generator.executable(graph, guard)

    def variant(
        self, point: BreakPoint | None, inputs: Sequence[Any], outer: Bindings
    ) -> Executable:
        fragment = self._entry.context.rests[point] if point else self._entry
        graph, guard = fragment.lower(inputs, outer)
        graph = optimize(graph, set(guard.bind(inputs, outer) or ()), self._options.strict)
        return self._generator.executable(graph, guard)

    def schedule(self, segment: GpuSegment, bindings: Bindings, card: Card) -> Schedule | None:
        from onnxjit.codegen.cuda.segment import schedule

        return schedule(segment, bindings, card, self._tables)

    def cubin(self, kernel: Kernel, card: Card) -> bytes:
        from onnxjit.codegen.cuda.jit import cubin

        return cubin(kernel, card.capability, self._options.use_cache)


def _gpu() -> Accelerator:
    from onnxjit.codegen.cuda.segment import gpu_segment, lacks

    return Accelerator(gpu_segment, lacks)
