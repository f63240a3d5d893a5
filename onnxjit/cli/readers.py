"""Reads arrays and images a batch at a time."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from onnxjit.errors import InputError
from onnxjit.function.callable import Function
from onnxjit.tables.files.batches import Batch, Reader

IMAGES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}


class ImageReader(Reader):
    """An image file or a folder of them, one for each row."""

    def __init__(self, path: Path) -> None:
        files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
        self._files = [file for file in files if file.suffix.lower() in IMAGES]
        if not self._files:
            raise InputError(f"{path} holds no images.")

    def __len__(self) -> int:
        return len(self._files)

    def batches(self, size: int) -> Iterator[Batch]:
        for start in range(0, len(self), size):
            files = self._files[start : start + size]
            yield Batch(len(files), files, {"file": [file.name for file in files]})


def is_array(path: Path) -> bool:
    """A pipe has no suffix, but NumPy's files begin with a mark."""
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return path.suffix.lower() == ".npy" or file.read(6) == np.lib.format.MAGIC_PREFIX


class ArrayReader(Reader):
    """The rows of a .npy file."""

    def __init__(self, path: Path, model: Function) -> None:
        self._path, array = path, self._mapped(path)
        shape = model.inputs[0].shape if model.inputs else None
        is_row = array.ndim == 1 and shape is not None and len(shape) == 2 and shape[1] != 1
        self._shape = (1, array.size) if is_row or not array.ndim else array.shape
        self.row_shape = self._shape[1:]

    @staticmethod
    def _mapped(path: Path) -> Any:
        try:
            return np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            raise InputError(f"{path} cannot be read as an array: {error}") from None

    def __len__(self) -> int:
        return self._shape[0]

    def batches(self, size: int) -> Iterator[Batch]:
        for start in range(0, max(len(self), 1), size):
            # Mapped anew, so that the pages of earlier batches are let go.
            rows = np.asarray(self._mapped(self._path).reshape(self._shape)[start : start + size])
            yield Batch(len(rows), rows, {})
