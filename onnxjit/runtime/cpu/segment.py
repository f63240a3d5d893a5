"""A segment's CPU kernels, compiled once for all sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from onnxjit.codegen.cpu.convolutions.separable import fuse_separable
from onnxjit.codegen.cpu.steps import steps
from onnxjit.codegen.kernel import Address, Argument, Kernel
from onnxjit.ir.graph import Constant, Node, Value
from onnxjit.ir.jumps import Label
from onnxjit.ir.sizes import Bindings, Size
from onnxjit.ir.types import Array
from onnxjit.runtime.cpu.plan import Plan, Task
from onnxjit.runtime.segment import Runner, Segment, Timing
from onnxjit.support.compiling import compiling, counted

if TYPE_CHECKING:
    from onnxjit.runtime.cpu.engine import CpuEngine


class CpuSegment(Segment):
    @compiling("writing kernels")
    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Value], engine: CpuEngine) -> None:
        super().__init__(nodes, outputs)
        self.engine = engine
        self.tasks: list[Task] = []
        self.labels: dict[Label, int] = {}  # the task that follows each
        uses: list[tuple[Node, list[Argument]]] = []
        for node in fuse_separable(self.nodes, outputs, engine.threads):
            if isinstance(node.op, Label):
                self.labels[node.op] = len(self.tasks)
                uses.append((node, []))
            for step in steps(node, self.places, engine.strict):
                self.tasks.append(Task(step, node))
                uses.append((node, [item for launch in step for item in launch.arguments]))
        kernels = dict.fromkeys(k for task in self.tasks for x in task.step for k in x.kernels)
        self.entries = {k: engine.load(k) for k in counted(list(kernels), "compiling kernel")}
        self.lives = self.lifetimes(uses)
        # What plans would otherwise work out again for each new shape.
        self.bytes = {value: value.tensor.nbytes for value in (*self.lives, *self.outputs)}
        self.located = {
            launch: list(map(self._locate, launch.arguments))
            for task in self.tasks
            for launch in task.step
        }

    def _locate(self, argument: Argument) -> tuple[Value | None, Size]:
        """A buffer that each call places and the bytes from its start, or None and a word."""
        if isinstance(argument, np.ndarray):
            return None, argument.ctypes.data
        if isinstance(argument, Kernel):
            return None, self.entries[argument]
        if not isinstance(argument, Address):
            return None, argument
        buffer = self.buffer(argument.value)
        offset = argument.offset * buffer.dtype.itemsize
        if isinstance(buffer, Constant):
            return None, buffer.array.ctypes.data + offset
        return buffer, offset

    def runner(self, bindings: Bindings) -> Runner:
        return Plan(self, bindings).runner()

    def run_in_steps(
        self, bindings: Bindings, inputs: Sequence[Array]
    ) -> tuple[Sequence[Array], list[Timing]]:
        return Plan(self, bindings).run_in_steps(inputs)

    def strategies(self) -> Iterator[tuple[Node, str]]:
        return ((node, " | ".join(x.strategy for x in step)) for step, node in self.tasks)

    def sources(self) -> Iterator[str]:
        return (kernel.source for kernel in self.entries)
