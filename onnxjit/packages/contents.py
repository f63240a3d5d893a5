"""Reads a package's files, from a folder or a zip. Nothing is unpacked to disk."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from onnxjit.errors import ModelError
from onnxjit.frontend.source import MAX_FILE_BYTES

MAX_TEXT_BYTES = 1 << 26


class Contents(NamedTuple):
    """What a package holds."""

    path: str | os.PathLike[str]
    model: Path | bytes  # a path lets the model have external data
    metadata: dict[str, Any]

    @property
    def labels(self) -> list[str] | None:
        """Reads label.txt only now, since a package that overrules it may hold anything there."""
        with _opened(self.path) as files:
            name = files.optional("label.txt", MAX_TEXT_BYTES)
            return _labels(files.read(name)) if name else None


def is_package(path: str | os.PathLike[str]) -> bool:
    return os.path.isdir(path) or Path(path).suffix.lower() == ".zip"


def read_contents(path: str | os.PathLike[str]) -> Contents:
    with _opened(path) as files:
        model = files.required("*.onnx", MAX_FILE_BYTES)
        metadata = _metadata(files.read(files.required("metadata.json", MAX_TEXT_BYTES)))
        source = Path(path, model) if os.path.isdir(path) else files.read(model)
    return Contents(path, source, metadata)


class _Files(NamedTuple):
    """The files of a folder or a zip, by name."""

    names: Collection[str]
    size: Callable[[str], int]
    read: Callable[[str], bytes]

    def optional(self, pattern: str, most: int) -> str | None:
        paths = {name: PurePosixPath(name.lower().replace("\\", "/")) for name in self.names}
        # macOS adds a hidden twin of each file.
        found = [n for n, path in paths.items() if path.match(pattern) and path.name[0] != "."]
        if len(found) > 1:
            raise ModelError(f"it must hold one {pattern} file, but holds {found}.")
        if found and self.size(found[0]) > most:
            raise ModelError(f"{found[0]} is over the limit of {most >> 20:,} MiB.")
        return found[0] if found else None

    def required(self, pattern: str, most: int) -> str:
        if not (name := self.optional(pattern, most)):
            raise ModelError(f"it must hold one {pattern} file, but holds none.")
        return name


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[_Files]:
    try:
        if os.path.isdir(path):
            file = partial(Path, path)
            yield _Files(
                os.listdir(path), lambda n: file(n).stat().st_size, lambda n: file(n).read_bytes()
            )
            return
        with zipfile.ZipFile(path) as archive:
            sizes = {x.filename: x.file_size for x in archive.infolist() if not x.is_dir()}
            yield _Files(sizes, sizes.__getitem__, archive.read)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise ModelError(f"it cannot be read as a folder or a zip: {error}") from error


def _metadata(data: bytes) -> dict[str, Any]:
    try:
        metadata = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"metadata.json is not valid JSON: {error}") from None
    if not isinstance(metadata, dict):
        raise ModelError('metadata.json must hold an object, such as {"function": "regression"}.')
    return metadata


def _labels(data: bytes) -> list[str]:
    try:
        return list(filter(None, map(str.strip, data.decode("utf-8-sig").splitlines())))
    except UnicodeError as error:
        raise ModelError(f"label.txt must be saved as UTF-8: {error}") from None


@contextmanager
def loading(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"Cannot load the package {os.fspath(path)}: {error}") from error.__cause__
