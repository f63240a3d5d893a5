"""Gets the bytes of a model from whatever a user passed. It does not need onnx."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, TypeAlias

from onnxjit.errors import InputError, ModelError, UnsupportedError
from onnxjit.executable.file import MAGIC
from onnxjit.frontend.sniff import HEAD, diagnosis

if TYPE_CHECKING:
    import onnx

ModelSource: TypeAlias = "str | os.PathLike[str] | bytes | IO[bytes] | onnx.ModelProto"

MAX_FILE_BYTES = 1 << 31  # protobuf's limit
UNNAMED = "the model"

_TOO_LONG = "it is over 2 GiB, which no ONNX file is. Save the model with external data."
_SAVED = (
    "it was saved by onnxjit, and holds machine code. If you trust it as you would a program, "
    "open it with onnxjit.load."
)


def is_proto(source: ModelSource) -> bool:
    return "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto)


def path_of(source: ModelSource) -> str | None:
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(path) if isinstance(path, str | os.PathLike) else None


@contextmanager
def loading(path: str | None) -> Iterator[None]:
    try:
        yield
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"Cannot load {path or UNNAMED}: {error}") from error.__cause__


def read(source: ModelSource) -> bytes:
    if (contents := _contents(source)).startswith(MAGIC):
        raise ModelError(_SAVED)
    return contents


def _contents(source: ModelSource) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    try:
        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:
                if os.path.getsize(source) > MAX_FILE_BYTES:
                    head = read(file.read(HEAD))
                    raise ModelError(diagnosis(head) or _TOO_LONG)
                return file.read()
        if hasattr(source, "read") and isinstance(source.read(0), bytes):
            return source.read()
    except (OSError, ValueError) as error:
        raise ModelError(str(error)) from error
    raise InputError(
        f"A model is a path, bytes, a binary file or a ModelProto, not {type(source).__name__}."
    )
