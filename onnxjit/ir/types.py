"""The types of values. Rank and element type are static; sizes may be symbolic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onnxjit.ir import sizes
from onnxjit.ir.sizes import Shape, Size

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
STRING: DType = np.dtype(object)

DTYPES = {np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 O".split()}  # noqa: SIM905


def dtype_name(dtype: DType) -> str:
    return "string" if dtype == STRING else dtype.name


@dataclass(frozen=True)
class TensorType:
    dtype: DType
    shape: Shape

    @property
    def size(self) -> Size:
        return sizes.product(self.shape)

    def __str__(self) -> str:
        return dtype_name(self.dtype) + sizes.show(self.shape)


@dataclass(frozen=True)
class OpaqueType:
    """A Python object that only host steps look into."""

    description: str

    def __str__(self) -> str:
        return self.description


Type: TypeAlias = TensorType | OpaqueType

UNKNOWN = OpaqueType("unknown")  # whatever reads such a value is lowered once the call has it
