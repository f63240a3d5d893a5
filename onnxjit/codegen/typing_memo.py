"""Spares numba from typing the same call again, which is over a third of a kernel's compile."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core.types import Function

MAX_CALLS = 1 << 12

_signatures: dict[Any, Any] = {}


@contextmanager
def memoised() -> Iterator[None]:
    """The caller holds numba's lock, so no other compile meets the changed class."""
    resolve = Function.get_call_type

    def remembered(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        key = context, function, tuple(arguments), tuple(dict(keywords).items())
        if (signature := _signatures.get(key)) is None:
            if len(_signatures) > MAX_CALLS:
                _signatures.clear()
            signature = _signatures[key] = resolve(function, context, arguments, keywords)
        return signature

    Function.get_call_type = remembered  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        del Function.get_call_type
