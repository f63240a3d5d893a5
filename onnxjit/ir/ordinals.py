"""Floats as integers in the same order, so that the next float is one more.

Both zeros are 0 and every NaN is one past infinity. Thresholds held so are exact, need no special
case at the infinities, and compare the same whatever the processor does with subnormals.
"""

from __future__ import annotations

import numpy as np

from onnxjit.ir.types import INT64, Array, DType


def integer_type(dtype: DType) -> DType:
    return np.dtype(f"i{dtype.itemsize}")


def infinity(dtype: DType) -> int:
    return int(np.array(np.inf, dtype).view(integer_type(dtype)))


def ordinal(x: Array) -> Array:
    magnitude = np.abs(x).view(integer_type(x.dtype)).astype(INT64)
    return np.where(np.isnan(x), infinity(x.dtype) + 1, np.where(x < 0, -magnitude, magnitude))


def from_ordinal(keys: Array, dtype: DType) -> Array:
    magnitude = np.abs(keys).astype(integer_type(dtype)).view(dtype)
    return np.where(keys < 0, -magnitude, magnitude)


def at_most(x: Array, dtype: DType) -> Array:
    """The ordinal of the largest `dtype` float that does not exceed `x`."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = x.astype(dtype)
    return ordinal(nearest) - (nearest > x)


def below(x: Array, dtype: DType) -> Array:
    """The ordinal of the largest `dtype` float that is less than `x`."""
    return -at_most(-x, dtype) - 1
