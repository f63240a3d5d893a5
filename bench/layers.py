"""Writes ONNX networks a layer at a time, with seeded weights that keep activations moderate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Flow(NamedTuple):
    """A value, and how many channels or features it has."""

    name: str
    width: int


class Network:
    """An ONNX graph with random weights, built a layer at a time."""

    def __init__(self, shape: Sequence[int | str], width: int) -> None:
        self._port = helper.make_tensor_value_info("X", onnx.TensorProto.FLOAT, shape)
        self._graph = onnx.GraphProto(name="network")
        self._rng = np.random.default_rng(7)
        self.input = Flow("X", width)

    def apply(self, op: str, x: Flow, *others: Any, width: int = 0, **attributes: Any) -> Flow:
        """Further inputs are flows, constants, or None if omitted."""
        name = f"{op}{len(self._graph.node)}"
        inputs = [x.name, *map(self._name, others)]
        self._graph.node.append(helper.make_node(op, inputs, [name], **attributes))
        return Flow(name, width or x.width)

    def conv(
        self,
        x: Flow,
        width: int,
        taps: int = 1,
        stride: int = 1,
        depthwise: bool = False,
        gain: float = 1,
    ) -> Flow:
        groups = width if depthwise else 1
        weights = self.weights((width, x.width // groups, taps, taps), x.width // groups * taps**2)
        layout = {"strides": [stride] * 2, "pads": [taps // 2] * 4, "group": groups}
        return self.apply(
            "Conv", x, gain * weights, self.weights((width,), 100), width=width, **layout
        )

    def silu(self, x: Flow) -> Flow:
        return self.apply("Mul", x, self.apply("Sigmoid", x))

    def project(self, x: Flow, width: int) -> Flow:
        return self.apply("MatMul", x, self.weights((x.width, width), x.width), width=width)

    def dense(self, x: Flow, width: int) -> Flow:
        return self.apply("Add", self.project(x, width), self.weights((width,), 100))

    def max_pool(self, x: Flow, taps: int, stride: int) -> Flow:
        pads = [(taps - 1) // 2] * 4
        return self.apply("MaxPool", x, kernel_shape=[taps] * 2, strides=[stride] * 2, pads=pads)

    def join(self, *parts: Flow) -> Flow:
        return self.apply("Concat", *parts, axis=1, width=sum(part.width for part in parts))

    def model(self, *outputs: Flow) -> onnx.ModelProto:
        self._graph.input.append(self._port)
        self._graph.output.extend(helper.make_empty_tensor_value_info(y.name) for y in outputs)
        opsets = [helper.make_opsetid("", 20)]
        return helper.make_model(self._graph, ir_version=9, opset_imports=opsets)

    def weights(self, shape: tuple[int, ...], fan_in: int) -> Any:
        return self._rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(fan_in))

    def _name(self, item: Any) -> str:
        if item is None or isinstance(item, Flow):
            return item.name if item else ""
        array = np.asarray(item)
        name = f"constant{len(self._graph.initializer)}"
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name
