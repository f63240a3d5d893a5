"""The one way into numba's compiler and LLVM."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from numba.core import config
from numba.core.compiler_lock import global_compiler_lock

from onnxjit.support.compiling import uninterrupted

Result = TypeVar("Result")


def in_session(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls `function` with numba's lock held and its JIT on, out of the reach of Ctrl-C.

    numba fills its registries lazily, and for good: an exception halfway leaves them broken.
    NUMBA_DISABLE_JIT is meant for the user's own functions. Ours cannot run as Python.
    """

    def run() -> Result:
        with global_compiler_lock:
            config.reload_config()  # now, or a compile would do it and turn the JIT off again
            disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
            try:
                return function(*arguments)
            finally:
                config.DISABLE_JIT = disabled

    # When numba itself is the caller, another thread would wait for its lock for ever.
    return run() if global_compiler_lock.is_locked() else uninterrupted(run)
