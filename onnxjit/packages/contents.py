"""Reads a package's files, from a folder or a zip. Nothing is unpacked to disk."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from onnxjit.errors import ModelError
from onnxjit.frontend.load import MOST_FILE_BYTES

File = TypeVar("File")

MOST_TEXT_BYTES = 1 << 26


class Contents(NamedTuple):
    model: Path | bytes  # a path lets the model have external data
    metadata: dict[str, Any]
    labels: list[str] | None


def is_package(path: str | os.PathLike[str]) -> bool:
    return os.path.isdir(path) or Path(path).suffix.lower() == ".zip"


def read_contents(path: str | os.PathLike[str]) -> Contents:
    try:
        if os.path.isdir(path):
            files = {file.name: file for file in Path(path).iterdir()}
            return _contents(files, lambda file: file.stat().st_size, Path.read_bytes, Path)
        with zipfile.ZipFile(path) as archive:
            entries = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
            return _contents(entries, lambda entry: entry.file_size, archive.read, archive.read)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise ModelError(f"it cannot be read as a folder or a zip: {error}") from error


def _contents(
    files: Mapping[str, File],
    size: Callable[[File], int],
    read: Callable[[File], bytes],
    open_model: Callable[[File], Path | bytes],
) -> Contents:
    def only(pattern: str, most: int, required: bool = True) -> File | None:
        paths = {name: PurePosixPath(name.lower().replace("\\", "/")) for name in files}
        # macOS adds a hidden twin of each file.
        found = [n for n, path in paths.items() if path.match(pattern) and path.name[0] != "."]
        if len(found) > 1 or (required and not found):
            raise ModelError(f"it must hold one {pattern} file, but holds {found or 'none'}.")
        if found and size(files[found[0]]) > most:
            raise ModelError(f"{found[0]} is over the limit of {most >> 20:,} MiB.")
        return files[found[0]] if found else None

    model, described = only("*.onnx", MOST_FILE_BYTES), only("metadata.json", MOST_TEXT_BYTES)
    listed = only("label.txt", MOST_TEXT_BYTES, required=False)
    assert model is not None and described is not None
    metadata = _metadata(read(described))
    return Contents(open_model(model), metadata, None if listed is None else _labels(read(listed)))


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
