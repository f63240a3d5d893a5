"""Libraries that only some features need."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from onnxjit.errors import UnsupportedError


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Around imports, so that a missing library is an error that says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"This needs {error.name}, which comes with `pip install 'onnxjit[{extra}]'`."
        ) from None
