"""The file of a saved model, which is also an entry of the cache.

    MAGIC | blob, blob, ... | index | the index's length | a digest of all before

The index is JSON. Blobs are aligned, so that kernels read weights where the file is mapped. The
ONNX model and its options are stored data, which every later version reads. The executables are a
pickle, which only the build that wrote it opens.
"""

from __future__ import annotations

import json
import mmap
import os
import stat
import struct
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from blake3 import blake3

from onnxjit.errors import ModelError, UnsupportedError
from onnxjit.executable.memory import ALIGNMENT, aligned_empty, round_up
from onnxjit.support.digests import digest

Bytes: TypeAlias = bytes | memoryview

MAGIC = b"\x89onnxjit\r\n\x1a\n"
FORMAT = 1
MIN_MAPPED = 1 << 20  # bytes. A smaller file is read, since each mapping holds a file descriptor

_LENGTH, _DIGEST_BYTES, _CHUNK = struct.Struct("<Q"), 32, 1 << 18


class Stored(NamedTuple):
    """An ONNX file, and the bytes of the tensors that are external to it."""

    file: Bytes
    external: Mapping[str, Bytes]  # by "offset|length|file"


class Contents(NamedTuple):
    """What a file holds."""

    facts: dict[str, Any]  # of JSON's types
    model: Stored
    compiled: Sequence[Bytes]  # a pickle and then its arrays, or nothing

    @property
    def blobs(self) -> list[Bytes]:
        return [self.model.file, *self.model.external.values(), *self.compiled]


def write(file: IO[bytes], contents: Contents) -> None:
    """Blobs that are equal are stored once, such as weights that kernels read as they are."""
    hasher, spans, size = blake3(), dict[str, tuple[int, int]](), 0

    def append(data: Bytes) -> None:
        nonlocal size
        hasher.update(data)
        file.write(data)
        size += len(data)

    def span(blob: Bytes) -> tuple[int, int]:
        if (name := digest(blob)) not in spans:
            append(bytes(round_up(size) - size))
            spans[name] = size, len(blob)
            append(blob)
        return spans[name]

    append(MAGIC)
    index = {
        "format": FORMAT,
        "facts": contents.facts,
        "model": span(contents.model.file),
        "external": {key: span(blob) for key, blob in contents.model.external.items()},
        "compiled": list(map(span, contents.compiled)),
    }
    text = json.dumps(index).encode()
    append(bytes(ALIGNMENT) + text + _LENGTH.pack(len(text)))  # a vector may reach past a blob
    file.write(hasher.digest())


def read(file: IO[bytes]) -> Contents:
    """Its blobs outlast `file`."""
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode) or file.read(len(MAGIC)) != MAGIC:
        raise ModelError("it was not written by onnxjit's `save`. Pass it to onnxjit.compile.")
    file.seek(0)
    if status.st_size < MIN_MAPPED:
        whole = aligned_empty(status.st_size, np.dtype(np.uint8)).data
        file.readinto(whole)  # type: ignore[attr-defined]
    else:
        whole = memoryview(mmap.mmap(file.fileno(), status.st_size, access=mmap.ACCESS_READ))
    _check(file, status.st_size - _DIGEST_BYTES)

    end = len(whole) - _DIGEST_BYTES - _LENGTH.size
    (length,) = _LENGTH.unpack_from(whole, end)
    index = json.loads(bytes(whole[end - length : end]))
    if index["format"] > FORMAT:
        raise UnsupportedError(
            f"it has format {index['format']}, and this onnxjit reads up to {FORMAT}. "
            "Upgrade onnxjit."
        )

    def blob(span: Sequence[int]) -> memoryview:
        return whole[span[0] :][: span[1]].toreadonly()

    external = {key: blob(span) for key, span in index["external"].items()}
    compiled = list(map(blob, index["compiled"]))
    return Contents(index["facts"], Stored(blob(index["model"]), external), compiled)


def _check(file: IO[bytes], length: int) -> None:
    """It reads the file and not its mapping, so that pages which no call needs stay unmapped."""
    hasher = blake3()
    file.seek(0)
    for start in range(0, length, _CHUNK):
        hasher.update(file.read(min(_CHUNK, length - start)))
    if file.read(_DIGEST_BYTES) != hasher.digest():
        raise ModelError("it is cut short or has been altered. Save or copy it again.")
