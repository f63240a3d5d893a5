"""The internals of numba that the CPU target uses: its dispatcher, for `as_njit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba.core import registry

from onnxjit.codegen.numba_core import in_session


def dispatcher(function: Callable[..., Any]) -> Callable[..., Any]:
    """What `numba.njit` gives, but it compiles in a session, when a call needs it."""
    options = {"nopython": True, "nogil": True, "error_model": "numpy"}
    return in_session(_Dispatcher, function, {}, options)


class _Dispatcher(registry.CPUDispatcher):
    """A numba function that compiles in a session."""

    def compile(self, sig: Any) -> Any:
        return in_session(super().compile, sig)
