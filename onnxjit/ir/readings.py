"""Takes NaN out of a forest's thresholds, by reading it as an ordinal that goes the same way.

One reading serves a feature whose thresholds send NaN right up to some point and left from there
on, as LightGBM's usually do. Any other feature is read twice: once for each side that its NaNs go
to.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnxjit.ir import ordinals
from onnxjit.ir.types import Array, DType


class Readings(NamedTuple):
    """The ways in which features are read, and the one that each threshold takes."""

    feature: Array  # in order
    nan_key: Array  # the ordinal that stands for NaN
    of_threshold: Array  # the reading that each threshold tests


def readings(feature: Array, threshold: Array, nan_right: Array, dtype: DType) -> Readings:
    lowest = -ordinals.infinity(dtype) - 1
    used, number = np.unique(feature, return_inverse=True)
    passing = np.full(len(used), lowest)  # the least key past every threshold that sends NaN right
    np.maximum.at(passing, number[nan_right], threshold[nan_right] + 1)
    torn = np.zeros(len(used), np.int64)
    torn[number[~nan_right & (passing[number] > threshold)]] = 1

    last = np.cumsum(1 + torn) - 1
    nan_key = np.repeat(passing, 1 + torn)
    nan_key[last[torn == 1] - 1] = lowest
    return Readings(np.repeat(used, 1 + torn), nan_key, last[number] - torn[number] * ~nan_right)
