"""The `onnx.backend` interface."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import BackendRep

from onnxjit.compiler import compile
from onnxjit.errors import DeviceError
from onnxjit.function.callable import Function
from onnxjit.runtime.outputs import listed, outputs_type
from onnxjit.scores import Scores

__all__ = ["prepare", "run_model", "run_node", "supports_device"]

_TRIAL = '<opset_import: ["" : 13]> trial (float x) => (float x) {}'


class _Prepared(BackendRep):
    """A compiled model, as onnx's test runner calls it."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        names = tuple(port.name for port in self._function.outputs)
        result = self._function(*([inputs] if isinstance(inputs, Mapping | np.ndarray) else inputs))
        return outputs_type(names)(
            x.tolist() if isinstance(x, Scores) else x for x in listed(result)
        )


@functools.cache
def supports_device(device: str) -> bool:
    try:
        prepare(onnx.parser.parse_model(_TRIAL), device)
    except DeviceError:
        return False
    return True


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
    return _Prepared(compile(model, device=device.lower()))


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any
) -> tuple[Any, ...] | None:
    return prepare(model, device).run(inputs)


def run_node(
    node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any
) -> tuple[Any, ...] | None:
    feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    model = helper.make_model(helper.make_graph([node], "node", ports, results))
    model.opset_import[0].version = options.get("opset_version", model.opset_import[0].version)
    return run_model(model, feed, device)
