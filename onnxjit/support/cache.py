"""The cache on disk, of kernels and of whole models.

It is disposable: an entry that is missing, damaged or unwritable only costs time. It holds machine
code and weights, so only its user may read or write it.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from onnxjit.support.digests import digest

MAX_BYTES = 1 << 32
KERNEL, MODEL = ".kernel", ".model"
_PARTIAL = ".kernel-partial"

_room: dict[Path, int] = {}  # what this process may write before it measures the folder again


class Entry(NamedTuple):
    """A file in the cache."""

    used: float
    size: int
    path: Path


def folder() -> Path:
    """For a user with no home it is the null device, under which nothing can be kept."""
    chosen = os.path.expanduser(os.environ.get("ONNXJIT_CACHE_DIR", ""))
    if chosen and not chosen.startswith("~"):
        return Path(chosen)
    for base in os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache"):
        if os.path.isabs(base):
            return Path(base, "onnxjit")
    return Path(os.devnull)


def clear_cache() -> None:
    """Deletes the models and kernels on disk. Functions that exist already still work."""
    _shrink(folder(), 0)


def read(key: str) -> bytes | None:
    """A kernel's machine code."""
    with suppress(OSError), opened(key + KERNEL) as file:
        checksum, _, code = file.read().partition(b" ")
        return code if checksum == _checksum(key, code) else None
    return None


def write(key: str, code: bytes) -> None:
    with suppress(OSError), created(key + KERNEL, len(code)) as file:
        file.write(_checksum(key, code) + b" " + code)


@contextmanager
def opened(name: str) -> Iterator[IO[bytes]]:
    """An entry to read, or an OSError."""
    path = folder() / name
    _require_private(path.lstat())  # even to open a stranger's pipe would hang
    with path.open("rb") as file:
        _require_private(os.fstat(file.fileno()))
        with suppress(OSError):
            os.utime(path)  # so that it is the last to go
        yield file


@contextmanager
def created(name: str, size: int) -> Iterator[IO[bytes]]:
    """An entry of about `size` bytes to write, or an OSError. Readers see all of it or none."""
    import tempfile  # which is slow to import, and a warm start writes nothing

    place = folder()
    if size > MAX_BYTES // 2:
        raise OSError("the entry would push out all others")
    place.mkdir(0o700, parents=True, exist_ok=True)
    if _room.get(place, 0) < size:
        _room[place] = max(MAX_BYTES // 16, size)
        _shrink(place, MAX_BYTES - _room[place])
    _room[place] -= size
    handle, partial = tempfile.mkstemp(_PARTIAL, dir=place)
    try:
        with open(handle, "wb") as file:
            yield file
        os.replace(partial, place / name)
    finally:
        Path(partial).unlink(missing_ok=True)


def _require_private(status: os.stat_result) -> None:
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or is_shared):
        raise PermissionError("someone else may have written the entry")


def entries(place: Path) -> list[Entry]:
    """With what killed writers left."""
    found = []
    for path in (x for suffix in (KERNEL, MODEL, _PARTIAL) for x in place.glob(f"*{suffix}")):
        with suppress(OSError):  # another process may be deleting it
            status = path.lstat()
            found.append(Entry(status.st_mtime, max(status.st_size, 1), path))
    return found


def _shrink(place: Path, most: int) -> None:
    """Deletes what has gone unused for longest."""
    for _, size, path in sorted(entries(place), reverse=True):
        most -= size
        if most < 0:
            with suppress(OSError):
                path.unlink()


def _checksum(key: str, code: bytes) -> bytes:
    return digest(key.encode() + code).encode()
