"""The internals of numba that both targets use. Each target's own are in its `jit` module."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import types
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import templates

from onnxjit.executable.code import Pointee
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


def declare(function: Any, result_type: Callable[..., Any]) -> None:
    """Types calls of `function`, with constants as literals, which the public API tries last."""

    def generic(self: Any, arguments: tuple[Any, ...], keywords: Any) -> Any:
        result = result_type(*arguments)
        return None if result is None else templates.signature(result, *arguments)

    members = {"key": staticmethod(function), "generic": generic, "prefer_literal": True}
    template = type("Template", (templates.AbstractTemplate,), members)
    templates.infer_global(function, types.Function(template))


def parameter_type(pointee: Pointee) -> Any:
    if isinstance(pointee, tuple):
        return types.BaseTuple.from_types(list(map(parameter_type, pointee)), type(pointee))
    return numba.int64 if pointee is None else types.CPointer(numba.from_dtype(pointee))
