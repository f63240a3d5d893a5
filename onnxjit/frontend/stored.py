"""A model as a pickle holds it: an ONNX file, and the bytes of its external tensors.

Large initializers are made external too, so that a function need not keep a second copy of them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxjit.ir.graph import Constant
from onnxjit.ir.types import STRING, Array

_MIN_BYTES = 1 << 10  # of an initializer that is worth moving out


class Stored(NamedTuple):
    """An ONNX file, and the tensors that are external to it."""

    file: bytes
    external: Mapping[str, Array]  # by `location`

    def external_bytes(self) -> dict[str, bytes]:
        return {at: numpy_helper.from_array(x).raw_data for at, x in self.external.items()}


def location(tensor: onnx.TensorProto) -> str:
    """Tells an external tensor from every other. Stored pickles use it as a key."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    return "|".join(entries.get(key, "") for key in ("offset", "length", "location"))


def stored(
    proto: onnx.ModelProto,
    file: bytes | None,
    constants: Mapping[str, Constant],
    external: dict[str, Array],
) -> Stored:
    """`file` is `proto` as it was read, if it was."""
    initializers, moved = [], dict[str, Array]()
    for tensor in proto.graph.initializer:
        array = constants[tensor.name].array if tensor.name in constants else np.empty(0)
        is_large = array.nbytes >= _MIN_BYTES and array.dtype != STRING
        if is_large and tensor.data_location != tensor.EXTERNAL:
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = onnx.TensorProto(name=tensor.name, dims=array.shape, data_type=kind)
            tensor.data_location = tensor.EXTERNAL
            tensor.external_data.add(key="location", value=f"/{len(moved)}")  # no file's name
            moved[location(tensor)] = array
        initializers.append(tensor)
    if moved:
        proto = _replace(proto, graph=_replace(proto.graph, initializer=initializers))
    return Stored(file if file and not moved else proto.SerializeToString(), external | moved)


def _replace(message: Any, **fields: Any) -> Any:
    return type(message)(**{field.name: value for field, value in message.ListFields()} | fields)
