"""The CPU as an engine: the native driver, and workspaces for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from onnxjit.codegen.cpu import jit
from onnxjit.codegen.kernel import Kernel
from onnxjit.ir.graph import Node, Primitive, Value
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.text import Find, FindColumns
from onnxjit.ir.types import INT64, Array
from onnxjit.ports import Port
from onnxjit.runtime.cpu import lookup, native
from onnxjit.runtime.cpu.methods import builtin_method
from onnxjit.runtime.cpu.njit import as_njit
from onnxjit.runtime.cpu.plan import Workspace
from onnxjit.runtime.cpu.segment import CpuSegment
from onnxjit.runtime.cpu.threads import POOL
from onnxjit.runtime.engine import Engine, Optimizer
from onnxjit.runtime.program import Specializer

_SOURCES = {module: inspect.getsource(module) for module in (lookup, native)}


class CpuEngine(Engine):
    def __init__(self, optimize: Optimizer, strict: bool, threads: int, use_cache: bool) -> None:
        self.optimize = optimize
        self.strict = strict
        self.threads = threads
        self._use_cache = use_cache
        self.driver = self._entry(native, "drive")
        self.drive = builtin_method(self._entry(native, "enter"), self.driver)
        self.serve = self._entry(native, "serve") if threads > 1 else 0
        self.idle: list[Workspace] = []  # a call takes one out, so concurrent calls never share

    def segment(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> CpuSegment:
        return CpuSegment(nodes, outputs, self)

    def evaluator(self, op: Primitive) -> Callable[..., Sequence[Any]]:
        if not isinstance(op, Find | FindColumns):
            return op.evaluate
        finds = op.finds if isinstance(op, FindColumns) else (op,)
        tables, count = tuple(x for own in finds for x in (own.places, own.absent)), len(finds)
        find, is_lone = builtin_method(self._entry(lookup, "find"), 0), isinstance(op, Find)

        def evaluate(bindings: Bindings, *columns: Array) -> list[Array]:
            rows = columns[0].size
            codes = np.empty(columns[0].shape if is_lone else (rows, count), INT64)
            find(tables, (codes, *map(np.ascontiguousarray, columns)), rows, count)
            return [codes]

        return evaluate

    def as_njit(self, specializer: Specializer, ports: Sequence[Port]) -> Callable[..., Any]:
        function = as_njit(specializer, ports)
        POOL.grow(self.threads, self.serve)  # which compiled code cannot do when it needs them
        return function

    def load(self, kernel: Kernel) -> int:
        return jit.address(kernel, self._use_cache)

    def _entry(self, module: ModuleType, name: str) -> int:
        return self.load(Kernel(_SOURCES[module], name, (None,) * jit.DIRECT_ARGUMENTS))
