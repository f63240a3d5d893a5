"""The kernel cache on disk. It is disposable: a missing, damaged or unwritable entry costs time."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

_DIGEST = hashlib.sha256().digest_size


def folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("ONNXJIT_CACHE_DIR") or Path(base, "onnxjit"))


def digest(*files: Path) -> str:
    """Of the files that give a target's kernels their meaning, and those that all targets share."""
    shared = Path(__file__).with_name("llvm").glob("*.py")
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted([*files, *shared])))).hexdigest()


def read(key: str) -> bytes | None:
    try:
        entry = (folder() / f"{key}.kernel").read_bytes()
    except OSError:
        return None
    code = entry[_DIGEST:]
    return code if entry[:_DIGEST] == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    """Writes under another name first, so that readers see all of an entry or none."""
    with contextlib.suppress(OSError):
        folder().mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder(), suffix=".partial", delete=False) as file:
            file.write(_checksum(key, code) + code)
        os.replace(file.name, folder() / f"{key}.kernel")


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
