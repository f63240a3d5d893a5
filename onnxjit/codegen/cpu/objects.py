"""Compiles kernels to object files, or finds them in the cache.

An object file is self-contained, so it is stored as plain bytes and loads without numba.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial

from onnxjit.codegen.cache_key import cache_key
from onnxjit.codegen.cpu.emission import Emission
from onnxjit.codegen.cpu.tracing.entry import kernel_module
from onnxjit.executable.code import Kernel, ObjectCode
from onnxjit.executable.target import Target
from onnxjit.support import cache
from onnxjit.support.compiling import in_background, uninterrupted
from onnxjit.support.resources import available_cores

_known: dict[tuple[Kernel, Target], ObjectCode] = {}


class Objects:
    """Kernels under way. LLVM works on them in the background, while the caller writes more."""

    def __init__(self, target: Target, use_cache: bool) -> None:
        self._target, self._use_cache = target, use_cache
        self._waiting: dict[Kernel, Callable[[], None]] = {}
        self._cores = threading.Semaphore(available_cores())

    def start(self, kernel: Kernel) -> None:
        if (kernel, self._target) in _known or kernel in self._waiting:
            return
        key = cache_key(kernel, self._target)
        if data := self._use_cache and cache.read(key):
            self._keep(kernel, key, data)
            return
        emission = uninterrupted(partial(_prepared, kernel, self._target, _symbol(key)))
        self._cores.acquire()
        wait = in_background(partial(self._run, emission))
        self._waiting[kernel] = partial(self._finish, kernel, key, emission, wait)

    def code(self, kernel: Kernel) -> ObjectCode:
        self.start(kernel)
        if finish := self._waiting.pop(kernel, None):
            finish()
        return _known[kernel, self._target]

    def _run(self, emission: Emission) -> None:
        try:
            emission.run()
        finally:
            self._cores.release()

    def _finish(
        self, kernel: Kernel, key: str, emission: Emission, wait: Callable[[], None]
    ) -> None:
        wait()
        data = uninterrupted(emission.finish)
        if self._use_cache:
            cache.write(key, data)
        self._keep(kernel, key, data)

    def _keep(self, kernel: Kernel, key: str, data: bytes) -> None:
        _known[kernel, self._target] = ObjectCode(_symbol(key), data, kernel.source)


def _symbol(key: str) -> str:
    return f"onnxjit_{key}"


def _prepared(kernel: Kernel, target: Target, symbol: str) -> Emission:
    return Emission(kernel_module(kernel, target, symbol), target)
