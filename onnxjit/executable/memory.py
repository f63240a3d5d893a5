"""Memory as kernels expect it: aligned to a cache line."""

from __future__ import annotations

import numpy as np

from onnxjit.ir.types import Array, DType

ALIGNMENT = 64  # bytes: a cache line, and the widest vector


def round_up(size: int) -> int:
    return size + -size % ALIGNMENT


def aligned_empty(size: int, dtype: DType) -> Array:
    raw = np.empty(size * dtype.itemsize + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size * dtype.itemsize].view(dtype)
