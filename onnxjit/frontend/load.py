"""Reads a path, bytes, a file or a ModelProto into a Model."""

from __future__ import annotations

import os
from typing import IO, Any, TypeAlias

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, helper, numpy_helper

from onnxjit.errors import InputError, ModelError, UnsupportedError
from onnxjit.frontend.model import Declaration, Model, OnnxGraph, OnnxNode, in_order
from onnxjit.ir.graph import Constant
from onnxjit.ir.types import DTYPES, Array, DType
from onnxjit.ports import Metadata

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | onnx.ModelProto

ML = "ai.onnx.ml"
NEWEST_OPSETS = {"": onnx.defs.onnx_opset_version(), ML: onnx.defs.onnx_ml_opset_version()}


def load(source: ModelSource) -> Model:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the model"
    try:
        proto = _parse(source)
        if not proto.HasField("graph"):
            raise ModelError("it is empty, or holds no graph. Export it again.")
        opsets = {_domain(entry.domain): entry.version for entry in proto.opset_import}
        _check_opsets(opsets)
        graph = _graph(proto.graph, NEWEST_OPSETS | opsets)
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"Cannot load {name}: {error}") from error.__cause__
    metadata = Metadata(
        proto.producer_name,
        proto.producer_version,
        proto.ir_version,
        proto.model_version,
        proto.domain,
        proto.graph.name,
        opsets,
        proto.doc_string,
        {entry.key: entry.value for entry in proto.metadata_props},
    )
    return Model(name, graph, metadata)


def element_type(code: int) -> DType:
    if code not in helper.get_all_tensor_dtypes():
        raise ModelError(f"{code} is not an ONNX element type.")
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if dtype not in DTYPES:
        raise UnsupportedError(f"the type {dtype} is not supported. Export the model in float32.")
    return dtype


def attribute_value(attribute: AttributeProto, domain: str) -> Any:
    """Lists are arrays in ai.onnx.ml, where they hold whole models, and lists elsewhere."""
    match attribute.type:
        case AttributeProto.INTS:
            items = np.array(attribute.ints, np.int64)
        case AttributeProto.FLOATS:
            items = np.array(attribute.floats, np.float32)
        case AttributeProto.STRINGS:
            items = _strings(list(attribute.strings))
        case AttributeProto.STRING:
            return _strings([attribute.s]).item()
        case AttributeProto.TENSOR:
            return _tensor(attribute.t)
        case AttributeProto.INT | AttributeProto.FLOAT:
            return helper.get_attribute_value(attribute)
        case _:
            kind = AttributeProto.AttributeType.Name(attribute.type)
            raise UnsupportedError(f"attribute {attribute.name!r} has the unsupported type {kind}.")
    return items if domain == ML else items.tolist()


def _parse(source: ModelSource) -> onnx.ModelProto:
    try:
        if isinstance(source, onnx.ModelProto):
            return source
        if isinstance(source, bytes | bytearray | memoryview):
            return onnx.load_model_from_string(bytes(source))
        if isinstance(source, str | os.PathLike) or hasattr(source, "read"):
            return onnx.load(source, format="protobuf")
    except (DecodeError, UnicodeError) as error:
        raise ModelError("it is not an ONNX file, or is damaged or cut short.") from error
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise ModelError(str(error)) from error
    raise InputError(
        f"A model is a path, bytes, a binary file or a ModelProto, not {type(source).__name__}."
    )


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _check_opsets(opsets: dict[str, int]) -> None:
    for domain, newest in NEWEST_OPSETS.items():
        if opsets.get(domain, 0) > newest:
            raise UnsupportedError(
                f"it uses {domain or 'ai.onnx'} opset {opsets[domain]}, but the installed onnx "
                f"ends at {newest}. Upgrade onnx, or export with an older opset."
            )


def _graph(graph: onnx.GraphProto, opsets: dict[str, int]) -> OnnxGraph:
    if graph.sparse_initializer:
        raise UnsupportedError("sparse initializers are not supported. Export them as dense.")
    constants = {tensor.name: Constant.of(_tensor(tensor)) for tensor in graph.initializer}
    return OnnxGraph(
        tuple(_declaration(port) for port in graph.input if port.name not in constants),
        constants,
        in_order([_node(node, opsets) for node in graph.node]),
        tuple(map(_declaration, graph.output)),
    )


def _node(node: onnx.NodeProto, opsets: dict[str, int]) -> OnnxNode:
    domain = _domain(node.domain)
    attributes = {
        item.name: _graph(item.g, opsets) if item.HasField("g") else attribute_value(item, domain)
        for item in node.attribute
    }
    inputs, outputs = tuple(node.input), tuple(node.output)
    return OnnxNode(
        node.name, domain, node.op_type, opsets.get(domain, 1), inputs, outputs, attributes
    )


def _strings(items: list[bytes]) -> Array:
    """Decodes each distinct string once: a forest repeats a few of them a million times."""
    text = {item: item.decode(errors="replace") for item in set(items)}
    return np.fromiter(map(text.__getitem__, items), object, len(items))


def _tensor(tensor: onnx.TensorProto) -> Array:
    element_type(tensor.data_type)
    if onnx.external_data_helper.uses_external_data(tensor):
        raise ModelError(f"tensor {tensor.name!r} is in an external file. Pass the model's path.")
    try:
        return numpy_helper.to_array(tensor)
    except ValueError as error:
        raise ModelError(f"tensor {tensor.name!r} does not hold its shape: {error}.") from error


def _declaration(port: onnx.ValueInfoProto) -> Declaration:
    tensor = port.type.tensor_type
    dtype = element_type(tensor.elem_type) if tensor.elem_type else None
    shape = tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Declaration(port.name, _type_name(port.type), dtype, shape)


def _size(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    known = dim.HasField("dim_value") and dim.dim_value >= 0
    return dim.dim_value if known else dim.dim_param or None


def _type_name(kind: onnx.TypeProto) -> str:
    def element(code: int) -> str:
        return onnx.TensorProto.DataType.Name(code).lower()

    match kind.WhichOneof("value"):
        case "tensor_type":
            return f"tensor({element(kind.tensor_type.elem_type)})"
        case "sequence_type":
            return f"seq({_type_name(kind.sequence_type.elem_type)})"
        case "map_type":
            return f"map({element(kind.map_type.key_type)},{_type_name(kind.map_type.value_type)})"
        case "optional_type":
            return f"optional({_type_name(kind.optional_type.elem_type)})"
    return "unknown"
