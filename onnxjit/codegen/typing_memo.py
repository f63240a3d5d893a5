"""Spares numba from typing the same call again, which is a tenth or more of a kernel's compile."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

MOST_CALLS = 1 << 12

_signatures: dict[Any, Any] = {}


@contextmanager
def memoised(context: Any) -> Iterator[None]:
    """The caller holds numba's lock, so no other code meets the changed typing context."""
    resolve = context.resolve_function_type

    def remembered(function: Any, arguments: Any, keywords: Any) -> Any:
        key = context, function, tuple(arguments), tuple(dict(keywords).items())
        if (signature := _signatures.get(key)) is None:
            if len(_signatures) > MOST_CALLS:
                _signatures.clear()
            signature = _signatures[key] = resolve(function, arguments, keywords)
        return signature

    context.resolve_function_type = remembered
    try:
        yield
    finally:
        del context.resolve_function_type
