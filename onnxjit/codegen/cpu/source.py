"""Writes the text of one CPU kernel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from onnxjit.codegen.kernel import Address, Launch, signature
from onnxjit.codegen.source import Source
from onnxjit.executable.code import Kernel
from onnxjit.executable.memory import ALIGNMENT
from onnxjit.executable.target import Target
from onnxjit.ir.graph import Value
from onnxjit.ir.sizes import Size, ceil_divide
from onnxjit.ir.types import DType, stored


class Setting(NamedTuple):
    """What a node's kernels are written for."""

    target: Target
    places: Mapping[Value, Address] = {}
    strict: bool = False  # whether to keep the rounding of the plain algorithm


class CpuSource(Source):
    """The text of `kernel(start, stop, scratch, ...)`, which may call routines."""

    def __init__(self, setting: Setting) -> None:
        super().__init__("onnxjit.codegen.cpu.simd", setting.places)
        self.target = setting.target

    def reserve(self, stem: str, count: Size, dtype: DType) -> str:
        """A pointer to `count` elements of the thread's scratch."""
        name, example = self.name(stem), "True" if dtype.kind == "b" else f"{stored(dtype)}(0)"
        self._preamble.append(f"    {name} = carve(scratch, {self.size(self.scratch)}, {example})")
        self.scratch += ceil_divide(count * dtype.itemsize, ALIGNMENT) * ALIGNMENT
        return name

    def routine(self, kernel: Kernel, stem: str) -> str:
        return self._parameter(kernel, kernel, stem)

    def call(self, routine: str, *arguments: Any) -> str:
        """The text of a call. An argument is text, a size, or a record of those."""
        return f"invoke({routine}, {', '.join(map(self._argument, arguments))})"

    def launch(
        self, strategy: str, work: Size, cost: Size, grain: Size = 1, block: Size = 1
    ) -> Launch:
        text, arguments = self._module(["start", "stop", "scratch"], ["    return 0"])
        kernel = Kernel(text, "kernel", signature(arguments))
        return Launch(kernel, arguments, strategy, work, cost, grain, self.scratch, block)

    def _argument(self, item: Any) -> str:
        if isinstance(item, tuple):
            return f"({', '.join(map(self._argument, item))})"
        return item if isinstance(item, str) else self.size(item)
