"""A model as pickles and saved files hold it: ONNX, and the bytes of its external tensors.

Large initializers are made external too, so that a function need not keep a second copy of them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxjit.executable.file import Bytes, Stored
from onnxjit.ir.graph import Constant
from onnxjit.ir.types import DTYPES, STRING, Array

_MIN_BYTES = 1 << 10  # of an initializer that is worth moving out


def location(tensor: onnx.TensorProto) -> str:
    """Tells an external tensor from every other. Stored models use it as a key."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    return "|".join(entries.get(key, "") for key in ("offset", "length", "location"))


def stored(
    proto: onnx.ModelProto,
    file: bytes | None,
    constants: Mapping[str, Constant],
    external: dict[str, Bytes],
) -> Stored:
    """`file` is `proto` as it was read, if it was."""
    initializers, moved = [], dict[str, Bytes]()
    for tensor in proto.graph.initializer:
        array = constants[tensor.name].array if tensor.name in constants else np.empty(0)
        is_large = array.nbytes >= _MIN_BYTES and array.dtype != STRING
        if is_large and tensor.data_location != tensor.EXTERNAL:
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = onnx.TensorProto(name=tensor.name, dims=array.shape, data_type=kind)
            tensor.data_location = tensor.EXTERNAL
            tensor.external_data.add(key="location", value=f"/{len(moved)}")  # no file's name
            moved[location(tensor)] = _as_bytes(array)
        initializers.append(tensor)
    if moved:
        proto = _replace(proto, graph=_replace(proto.graph, initializer=initializers))
    return Stored(file if file and not moved else proto.SerializeToString(), external | moved)


def from_bytes(tensor: onnx.TensorProto, data: Bytes) -> Array:
    """The elements of an external tensor. They are not copied, unless they need unpacking."""
    if _lies_plainly(dtype := helper.tensor_dtype_to_np_dtype(tensor.data_type)):
        return np.frombuffer(data, dtype).reshape(tensor.dims)
    whole = _replace(tensor, data_location=tensor.DEFAULT, raw_data=bytes(data))
    return numpy_helper.to_array(whole)


def _as_bytes(array: Array) -> Bytes:
    if _lies_plainly(array.dtype):
        return array.reshape(-1).view(np.uint8).data
    return numpy_helper.from_array(array).raw_data


def _lies_plainly(dtype: np.dtype[Any]) -> bool:
    """Whether NumPy stores it as ONNX does, which packs types of under a byte."""
    return dtype != STRING and (dtype in DTYPES or dtype.itemsize > 1)


def _replace(message: Any, **fields: Any) -> Any:
    return type(message)(**{field.name: value for field, value in message.ListFields()} | fields)
