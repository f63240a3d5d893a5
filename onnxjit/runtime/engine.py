"""What all the parts of one compiled function share: its options, the driver, and workspaces."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxjit.codegen.cpu import jit
from onnxjit.codegen.kernel import Kernel, aligned_empty
from onnxjit.ir.graph import Graph
from onnxjit.ir.sizes import Symbol
from onnxjit.ir.types import Array
from onnxjit.runtime import native

Optimizer = Callable[[Graph, set[Symbol]], Graph]

_NATIVE = Path(native.__file__).read_text("utf-8")
# Unlike PYFUNCTYPE, this lets go of the GIL for the length of the call.
_DRIVE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)


class Workspace(NamedTuple):
    """Memory for one call at a time."""

    address: int
    size: int
    memory: Array

    @staticmethod
    def of(size: int) -> Workspace:
        memory = aligned_empty(size, np.dtype(np.uint8))
        return Workspace(memory.ctypes.data, size, memory)


class Engine:
    def __init__(self, optimize: Optimizer, strict: bool, threads: int, use_cache: bool) -> None:
        self.optimize = optimize
        self.strict = strict
        self.threads = threads
        self._use_cache = use_cache
        self.drive = _DRIVE(self._native("drive"))
        self.serve = self._native("serve") if threads > 1 else 0
        self.idle: list[Workspace] = []  # a call takes one out, so concurrent calls never share

    def load(self, kernel: Kernel) -> int:
        return jit.address(kernel, self._use_cache)

    def _native(self, name: str) -> int:
        return self.load(Kernel(_NATIVE, name, (None,) * jit.DIRECT_ARGUMENTS))
