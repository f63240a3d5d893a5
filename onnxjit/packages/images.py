"""Reads image files into a package's input."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxjit.errors import InputError, UnsupportedError
from onnxjit.ir.types import Array
from onnxjit.support.extras import needs

AXES = "batch", "height", "width", "channel"
BATCH = 16


def is_image_files(rows: Any) -> bool:
    """A path, or a list of them."""
    files = rows if isinstance(rows, list | tuple) else [rows]
    return bool(files) and all(isinstance(file, str | os.PathLike) for file in files)


@dataclass(frozen=True)
class Images:
    """How a package turns image files into its model's input."""

    axes: tuple[str, ...]  # in the tensor's order
    height: int
    width: int
    batch: int | None  # if the model fixes it
    unapplied: Sequence[str]  # fields that ask for more than resizing

    def batches(self, files: Any) -> Iterator[Array]:
        if self.batch not in (None, 1):
            raise InputError(
                f"Scoring image files needs a batch size of 1 or a dynamic one, not {self.batch}. "
                "Pass an array instead."
            )
        if self.unapplied:
            raise UnsupportedError(
                f"onnxjit does not apply {self.unapplied[0]!r} of metadata.json to image files. "
                "Pass an array of prepared pixels instead."
            )
        files, step = files if isinstance(files, list | tuple) else [files], self.batch or BATCH
        for start in range(0, len(files), step):
            pixels = np.stack([self._pixels(file) for file in files[start : start + step]])
            yield pixels.transpose([AXES.index(axis) for axis in self.axes])

    def _pixels(self, file: str | os.PathLike[str]) -> Array:
        with needs("images"):
            from PIL import Image, ImageOps
        try:
            with Image.open(file) as image:
                upright = ImageOps.exif_transpose(image).convert("RGB")
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"{os.fspath(file)} cannot be read as an image: {error}") from None
        return np.asarray(upright.resize((self.width, self.height), Image.Resampling.BILINEAR))
