"""The host function that decodes an image file."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image

from onnxjit.ir.types import Array, Mismatch

_FORMATS = ["BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP"]  # those that ONNX lists


def decode_image(data: Array, *, pixel_format: str) -> Array:
    try:
        image = Image.open(io.BytesIO(data.tobytes()), formats=_FORMATS)
        pixels = np.asarray(image.convert("L" if pixel_format == "Grayscale" else "RGB"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise Mismatch(f"its input is not a readable image: {error}") from None
    return np.atleast_3d(pixels)[..., :: -1 if pixel_format == "BGR" else 1].copy()
