"""onnxruntime's wrapper of a tensor or a container. Here it always lies in the host's memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxjit.ir.sizes import show
from onnxjit.ir.types import STRING, Array, DType
from onnxjit.session import errors

# NumPy's own types by ONNX's codes, and ONNX's names where they differ.
_NAMES = "float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64"
_DTYPES = {code: np.dtype(name) for code, name in enumerate(_NAMES.split(), 1)}
_ONNX_NAMES = {"float32": "float", "float64": "double", "object": "string"}


def dtype_of(element_type: Any) -> DType:
    """From a NumPy type or ONNX's code for one."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type in _DTYPES:
        return _DTYPES[element_type]
    from onnxjit.frontend.protos import element_type as narrow_type  # which imports onnx

    return narrow_type(element_type)


def type_name(dtype: DType) -> str:
    name = dtype.name.replace("_", "")
    return f"tensor({_ONNX_NAMES.get(name, name)})"


class OrtValue:
    """An array, whose memory it shares, or a list or dict that a model gave."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents

    @classmethod
    def ortvalue_from_numpy(
        cls, array: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        return cls(np.asarray(array, STRING if np.asarray(array).dtype.kind == "U" else None, "C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        return cls(np.asarray(data, order="C").view(dtype_of(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        return cls(np.from_dlpack(data))

    def numpy(self) -> Array:
        if not self.is_tensor():
            raise errors.InvalidArgument("This OrtValue holds no tensor.")
        return self.contents

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self.contents:
            return f"seq({type_name(self.contents[0].dtype)})"
        return type_name(self.numpy().dtype)

    def element_type(self) -> int:
        from onnx import helper

        return helper.np_dtype_to_tensor_dtype(self.numpy().dtype)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self.contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self.contents, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        items = self.contents
        return isinstance(items, list) and all(isinstance(x, np.ndarray) for x in items)

    def is_sparse_tensor(self) -> bool:
        return False

    def update_inplace(self, data: Array | OrtValue) -> None:
        own, new = self.numpy(), np.asarray(data)
        if (own.dtype, own.size) != (new.dtype, new.size):
            raise errors.InvalidArgument(
                f"{new.dtype}{show(new.shape)} does not fit {own.dtype}{show(own.shape)}."
            )
        own[...] = new.reshape(own.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()
