"""Reads a tensor's external data, from nowhere but the model's own folder or its store.

A model hub's cache holds a model as a folder of links into a store of blobs. The store is wherever
the link to the model's own file leads, so a stranger's model cannot choose it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path


def read_external(key: str, model: Path) -> bytes:
    """`key` is "offset|length|file", and `model` the path of the ONNX file.

    The caller words an OSError or a ValueError.
    """
    offset, length, location = key.split("|", 2)
    with _data_file(location, model).open("rb") as file:
        size, start = os.fstat(file.fileno()).st_size, int(offset or 0)
        stop = start + int(length) if length else size
        if not 0 <= start <= stop <= size:
            raise ValueError(f"{location!r} is cut short, at {size:,} bytes.")
        file.seek(start)
        return file.read(stop - start)


def _data_file(location: str, model: Path) -> Path:
    relative = Path(os.path.normpath(location))
    if relative.anchor or os.pardir in relative.parts:
        raise ValueError(f"{location!r} is outside the model's folder.")
    file = Path(os.path.realpath(model.parent / relative, strict=True))
    in_folder = file.is_relative_to(model.parent.resolve())
    if not (in_folder or any(_holds(store, file) for store in _stores(model))):
        raise ValueError(
            f"{location!r} is a link that leads out of the model's folder. "
            "Put the file itself there."
        )
    if not file.is_file():  # even to open a pipe would hang
        raise ValueError(f"{location!r} is not a file.")
    return file


def _stores(path: Path) -> Iterator[Path]:
    """The folder that each link leads to, on the way from `path` to its file."""
    while path.is_symlink():
        path = path.parent / path.readlink()
        yield path.parent.resolve()


def _holds(store: Path, file: Path) -> bool:
    """Hugging Face moves large files on from CACHE/REPOSITORY/blobs to CACHE/blobs/PREFIX."""
    is_shared = store.name == "blobs" and file.parent.parent == store.parent.parent / "blobs"
    return file.parent == store or is_shared
