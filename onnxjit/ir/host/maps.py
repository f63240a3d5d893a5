"""Host functions that read and make maps."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from onnxjit.ir.types import STRING, Array, DType, Mismatch
from onnxjit.scores import Scores


def zipmap(matrix: Array, *, classes: tuple[Any, ...]) -> Scores:
    return Scores(classes, matrix.copy())  # the operand may be an input, or another output


def sorted_values(mapping: dict[Any, Any], *, dtype: DType) -> Array:
    return np.array([[mapping[key] for key in sorted(mapping)]], dtype)


class Vectorize:
    """A map's values at `keys`, as one row. An absent number is 0, and an absent string `blank`."""

    def __init__(self, keys: Sequence[Any], dtype: DType, blank: str) -> None:
        self._columns = {key: column for column, key in enumerate(keys)}
        self._empty = np.full(len(keys), blank if dtype == STRING else 0, dtype)
        self._key_type = str if any(isinstance(key, str) for key in keys) else Integral

    def __call__(self, mapping: dict[Any, Any]) -> Array:
        row, columns = self._empty.copy(), self._columns
        for key, value in mapping.items():
            if key in columns:
                row[columns[key]] = value
            elif not isinstance(key, self._key_type):
                kind = "strings" if self._key_type is str else "integers"
                raise Mismatch(f"it has the key {key!r}, but its keys are {kind}")
        return row[None]
