"""The changes that a session's options make to a model, before anything else reads it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

import onnx
from onnx import numpy_helper

from onnxjit.errors import InputError
from onnxjit.executable.file import Bytes, Stored
from onnxjit.frontend.load import read_proto
from onnxjit.frontend.stored import location
from onnxjit.ir.sizes import show
from onnxjit.ir.types import Array


def edited(
    source: bytes,
    weights: Mapping[str, Array] = {},
    files: Mapping[str, Bytes] = {},
    sizes: Mapping[tuple[str, str], int] = {},
    fed: Collection[str] = (),
) -> bytes:
    """A name that the model lacks is passed over, since several models may share options.

    Args:
        weights: Replace initializers.
        files: Stand in for those of external data.
        sizes: Fix the open sizes that have a "dim_param" or a "denotation".
        fed: Lose their initializers, and so become plain inputs.
    """
    proto = read_proto(source)
    graph = proto.graph
    for place in reversed([n for n, tensor in enumerate(graph.initializer) if tensor.name in fed]):
        del graph.initializer[place]
    for name, tensor in _tensors(graph):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if name in weights:
            _replace(name, tensor, weights[name])
        elif (file := files.get(entries.get("location", ""))) is not None:
            rest = file[int(entries.get("offset", 0)) :]
            _inline(tensor, rest[: int(entries.get("length", len(rest)))])
    for port in *graph.input, *graph.output:
        for dim in port.type.tensor_type.shape.dim:
            for (field, name), size in sizes.items():
                if not dim.HasField("dim_value") and getattr(dim, field) == name:
                    dim.dim_value = size
    return proto.SerializeToString()


def in_one_file(model: Stored) -> bytes:
    proto = read_proto(bytes(model.file))
    for _, tensor in _tensors(proto.graph):
        if tensor.data_location == tensor.EXTERNAL:
            _inline(tensor, model.external[location(tensor)])
    return proto.SerializeToString()


def _tensors(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    """At any depth. onnxruntime takes a Constant node for an initializer too."""
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        for item in node.attribute:
            if item.HasField("g"):
                yield from _tensors(item.g)
            elif node.op_type == "Constant" and item.HasField("t"):
                yield from ((name, item.t) for name in node.output)


def _replace(name: str, tensor: onnx.TensorProto, array: Array) -> None:
    new = numpy_helper.from_array(array, tensor.name)
    if (new.data_type, new.dims) != (tensor.data_type, tensor.dims):
        kind = onnx.TensorProto.DataType.Name(tensor.data_type).lower()
        raise InputError(
            f"The initializer {name!r} is {kind}{show(tensor.dims)}, so "
            f"{array.dtype}{show(array.shape)} cannot replace it."
        )
    tensor.CopyFrom(new)


def _inline(tensor: onnx.TensorProto, data: Bytes) -> None:
    tensor.data_location, tensor.raw_data = tensor.DEFAULT, bytes(data)
    del tensor.external_data[:]
