"""Runs the benchmark's networks in PyTorch, with a call for each layer as a module would make."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

# Inputs come by position and attributes by keyword. They cover what `layers` writes, and no more.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": lambda x, weights, bias, strides, pads, group: functional.conv2d(
        x, weights, bias, strides, pads[:2], groups=group
    ),
    "Div": torch.div,
    "Flatten": lambda x: x.flatten(1),
    "GlobalAveragePool": lambda x: functional.adaptive_avg_pool2d(x, 1),
    "HardSigmoid": lambda x, alpha: functional.hardsigmoid(x),
    "MatMul": torch.matmul,
    "MaxPool": lambda x, kernel_shape, strides, pads: functional.max_pool2d(
        x, kernel_shape, strides, pads[:2]
    ),
    "Mul": torch.mul,
    "ReduceL2": lambda x, axes: torch.linalg.vector_norm(x, dim=axes, keepdim=True),
    "Relu": torch.relu,
    "Reshape": lambda x, shape: x.reshape(len(x), *shape[1:]),
    "Resize": lambda x, _, scales: functional.interpolate(x, scale_factor=scales[2:]),
    "Sigmoid": torch.sigmoid,
    "SiLU": functional.silu,
    "SpaceToDepth": lambda x, blocksize: torch.cat(
        [x[..., i::blocksize, j::blocksize] for i in range(blocksize) for j in range(blocksize)], 1
    ),
    "Transpose": lambda x, perm: x.permute(perm),
}


def allow_tf32(allowed: bool) -> None:
    """It rounds the operands of products to 11 bits."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def module(model: onnx.ModelProto, device: str) -> Callable[[Any], tuple[Any, ...]]:
    torch.backends.cudnn.benchmark = True
    nodes = _with_silu(list(model.graph.node))
    settings = {name for node in nodes if node.op_type == "Resize" for name in node.input}
    constants: dict[str, Any] = {"": None}
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        is_weight = array.ndim and array.dtype.kind == "f" and tensor.name not in settings
        constants[tensor.name] = torch.tensor(array, device=device) if is_weight else array.tolist()
    layers = [(_layer(node), list(node.input), node.output[0]) for node in nodes]
    (port,), outputs = model.graph.input, [y.name for y in model.graph.output]

    @torch.inference_mode()
    def forward(x: Any) -> tuple[Any, ...]:
        values = {**constants, port.name: x}
        for layer, inputs, output in layers:
            values[output] = layer(*[values[name] for name in inputs])
        return tuple(values[name] for name in outputs)

    return forward


def _layer(node: onnx.NodeProto) -> Callable[..., Any]:
    attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    return partial(OPERATORS[node.op_type], **attributes)


def _with_silu(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """An exporter spells it as two nodes, where PyTorch has one kernel."""
    joined: list[onnx.NodeProto] = []
    for node in nodes:
        last = joined[-1] if joined else node
        if (last.op_type, node.op_type) == ("Sigmoid", "Mul") and node.input == [
            *last.input,
            *last.output,
        ]:
            node = helper.make_node("SiLU", joined.pop().input, node.output)
        joined.append(node)
    return joined
