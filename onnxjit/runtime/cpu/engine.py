"""The CPU as an engine: the native driver, and workspaces for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from onnxjit.codegen.cpu import jit
from onnxjit.codegen.kernel import Kernel
from onnxjit.ir.graph import Node, Value
from onnxjit.ports import Port
from onnxjit.runtime.cpu import native
from onnxjit.runtime.cpu.methods import builtin_method
from onnxjit.runtime.cpu.plan import Workspace
from onnxjit.runtime.cpu.segment import CpuSegment
from onnxjit.runtime.cpu.threads import POOL
from onnxjit.runtime.engine import Engine, Optimizer
from onnxjit.runtime.program import Specializer

_NATIVE = Path(native.__file__).read_text("utf-8")


class CpuEngine(Engine):
    def __init__(self, optimize: Optimizer, strict: bool, threads: int, use_cache: bool) -> None:
        self.optimize = optimize
        self.strict = strict
        self.threads = threads
        self._use_cache = use_cache
        self.driver = self._native("drive")
        self.drive = builtin_method(self._native("enter"), self.driver)
        self.serve = self._native("serve") if threads > 1 else 0
        self.idle: list[Workspace] = []  # a call takes one out, so concurrent calls never share

    def segment(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> CpuSegment:
        return CpuSegment(nodes, outputs, self)

    def as_njit(self, specializer: Specializer, ports: Sequence[Port]) -> Callable[..., Any]:
        from onnxjit.runtime.cpu.njit import as_njit

        function = as_njit(specializer, ports)
        POOL.grow(self.threads, self.serve)  # which compiled code cannot do when it needs them
        return function

    def load(self, kernel: Kernel) -> int:
        return jit.address(kernel, self._use_cache)

    def _native(self, name: str) -> int:
        return self.load(Kernel(_NATIVE, name, (None,) * jit.DIRECT_ARGUMENTS))
