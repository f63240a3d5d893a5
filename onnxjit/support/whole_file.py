"""Writes a file that appears whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from onnxjit.errors import InputError


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Of a link, it is the target that is replaced."""
    if path.exists() and not path.is_file():  # a pipe or a device must stay one
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        folder = target.parent if path.is_symlink() else path.parent
        raise InputError(f"The output's folder {folder} does not exist.")
    with tempfile.TemporaryDirectory(prefix=".onnxjit-", dir=target.parent) as private:
        with open(partial := Path(private, target.name), "wb") as file:
            if target.exists():
                _copy_access(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)


def _copy_access(old: Path, new: Path) -> None:
    """The group and the owner, as far as this user may set them, the mode and any access list."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    shutil.copystat(old, new)
