"""The kernel cache on disk. It is disposable: a missing, damaged or unwritable entry costs time."""

from __future__ import annotations

import hashlib
import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 1 << 28
_DIGEST = hashlib.sha256().digest_size
_ENTRY, _PARTIAL = ".kernel", ".kernel-partial"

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
    """Deletes the kernels that are kept on disk. Functions that are compiled already still work."""
    _shrink(folder(), 0)


def read(key: str) -> bytes | None:
    path = folder() / f"{key}{_ENTRY}"
    try:
        if not _is_private(path.lstat()):  # even to open a stranger's pipe would hang
            return None
        with path.open("rb") as file:
            entry = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # so that it is the last to go
    code = entry[_DIGEST:]
    return code if entry[:_DIGEST] == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    """Writes under another name first, so that readers see all of an entry or none."""
    place = folder()
    with suppress(OSError):
        place.mkdir(0o700, parents=True, exist_ok=True)
        if _room.get(place, 0) < len(code):
            _room[place] = MAX_BYTES // 16
            _shrink(place, MAX_BYTES - _room[place])
        _room[place] -= len(code)
        handle, partial = tempfile.mkstemp(_PARTIAL, dir=place)
        try:
            with open(handle, "wb") as file:
                file.write(_checksum(key, code) + code)
            os.replace(partial, place / f"{key}{_ENTRY}")
        finally:
            Path(partial).unlink(missing_ok=True)


def _is_private(status: os.stat_result) -> bool:
    """An entry is machine code, so nobody else may have written it."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def entries(place: Path) -> list[Entry]:
    """With what killed writers left."""
    found = []
    for path in (*place.glob(f"*{_ENTRY}"), *place.glob(f"*{_PARTIAL}")):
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
    return hashlib.sha256(key.encode() + code).digest()
