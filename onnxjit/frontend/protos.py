"""Turns ONNX's protobuf messages into the plain data of `model`."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from onnxjit.errors import ModelError, UnsupportedError
from onnxjit.executable.file import Bytes
from onnxjit.frontend.external import read_external
from onnxjit.frontend.inline import inline
from onnxjit.frontend.model import OnnxGraph, OnnxNode, in_order
from onnxjit.frontend.stored import from_bytes, location
from onnxjit.ir.graph import Constant
from onnxjit.ir.types import Array, DType
from onnxjit.ports import Declaration
from onnxjit.support import limits

ML, MICROSOFT, OURS = "ai.onnx.ml", "com.microsoft", "onnxjit"


@dataclass(frozen=True)
class Reader:
    """Reads a model's graph or a function's body. Calls of the model's functions are inlined."""

    opsets: Mapping[str, int] = field(default_factory=dict)
    path: Path | None = None  # of the model's file, beside which its external data is
    functions: Mapping[tuple[str, str, str], onnx.FunctionProto] = field(default_factory=dict)
    external: dict[str, Bytes] = field(default_factory=dict)  # given, or read so far
    given: Mapping[str, AttributeProto] = field(default_factory=dict)  # by the function's caller

    def graph(self, graph: onnx.GraphProto) -> OnnxGraph:
        arrays = {text(tensor.name): self.tensor(tensor) for tensor in graph.initializer}
        arrays |= {
            text(tensor.values.name): self.dense(tensor) for tensor in graph.sparse_initializer
        }
        return OnnxGraph(
            tuple(declaration(port) for port in graph.input if text(port.name) not in arrays),
            {name: Constant.of(array) for name, array in arrays.items()},
            in_order([node for proto in graph.node for node in self._nodes(proto)]),
            tuple(map(declaration, graph.output)),
            tuple(declaration(port) for port in graph.input if text(port.name) in arrays),
        )

    def function(self, body: onnx.FunctionProto, given: Mapping[str, AttributeProto]) -> OnnxGraph:
        inner = dataclasses.replace(
            self,
            opsets={**self.opsets, **opsets_of(body)},
            given={**{item.name: item for item in body.attribute_proto}, **given},
        )
        ports = (map(helper.make_empty_tensor_value_info, io) for io in (body.input, body.output))
        return inner.graph(helper.make_graph(body.node, body.name, *map(list, ports)))  # type: ignore[arg-type]

    def _nodes(self, proto: onnx.NodeProto) -> Iterator[OnnxNode]:
        domain = canonical(proto.domain)
        attributes = {
            item.name: self.given[item.ref_attr_name] if item.ref_attr_name else item
            for item in proto.attribute
            if not item.ref_attr_name or item.ref_attr_name in self.given
        }
        # An operator of ours has a body only for the sake of other runtimes.
        key = proto.domain, proto.op_type, proto.overload
        body = None if domain == OURS else self.functions.get(key)
        op_type, outputs = text(proto.op_type), tuple(map(text, proto.output))
        node = OnnxNode(
            text(proto.name) or next(iter(outputs), ""),
            *(domain, op_type, self.opsets.get(domain, 1), tuple(map(text, proto.input)), outputs),
            {} if body else {text(k): self.attribute(a, domain) for k, a in attributes.items()},
        )
        expected = {} if body else _attribute_types(domain, op_type, node.opset)
        for name in attributes.keys() & expected.keys():
            if attributes[name].type != expected[name]:
                kind = AttributeProto.AttributeType.Name(expected[name])
                raise ModelError(f"attribute {name!r} of {node.label} must be of type {kind}.")
        yield from inline(self.function(body, attributes), node, node.inputs) if body else [node]

    def attribute(self, attribute: AttributeProto, domain: str) -> Any:
        """Lists are arrays in the domains where they hold whole models, and lists elsewhere."""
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
                return self.tensor(attribute.t)
            case AttributeProto.SPARSE_TENSOR:
                return self.dense(attribute.sparse_tensor)
            case AttributeProto.GRAPH:
                return self.graph(attribute.g)
            case AttributeProto.TYPE_PROTO:
                return _type_name(attribute.tp)
            case AttributeProto.INT | AttributeProto.FLOAT:
                return helper.get_attribute_value(attribute)
            case _:
                kind = AttributeProto.AttributeType.Name(attribute.type)
                raise UnsupportedError(
                    f"attribute {attribute.name!r} has the unsupported type {kind}."
                )
        return items if domain in (ML, OURS) else items.tolist()

    def tensor(self, tensor: onnx.TensorProto) -> Array:
        element_type(tensor.data_type)
        if min(tensor.dims, default=0) < 0 or len(tensor.dims) > limits.RANK:
            raise ModelError(f"tensor {tensor.name!r} has the impossible shape {tensor.dims}.")
        try:
            if tensor.data_location == tensor.EXTERNAL:
                return self._external(tensor)
            return numpy_helper.to_array(tensor)
        except (OSError, ValueError, TypeError, onnx.checker.ValidationError) as error:
            raise ModelError(f"tensor {tensor.name!r} cannot be read: {error}") from error

    def _external(self, tensor: onnx.TensorProto) -> Array:
        if (key := location(tensor)) not in self.external:
            if not self.path:
                raise ModelError(
                    f"tensor {tensor.name!r} is in an external file. Pass the model's path."
                )
            self.external[key] = read_external(key, self.path)
        return from_bytes(tensor, self.external[key])

    def dense(self, sparse: onnx.SparseTensorProto) -> Array:
        values, places = self.tensor(sparse.values), self.tensor(sparse.indices)
        subject = f"tensor {sparse.values.name!r}"
        limits.check_table(math.prod(sparse.dims), subject)
        try:
            array = np.zeros(tuple(sparse.dims), values.dtype)
            (array if places.ndim == 2 else array.reshape(-1))[*np.atleast_2d(places.T)] = values
        except (IndexError, ValueError) as error:
            raise ModelError(f"{subject} cannot be read: {error}") from error
        return array


@functools.lru_cache(maxsize=1024)
def _attribute_types(domain: str, op_type: str, opset: int) -> dict[str, Any]:
    if not onnx.defs.has(op_type, opset, domain):
        return {}
    schema: Any = onnx.defs.get_schema(op_type, opset, domain)
    return {name: attribute.type.value for name, attribute in schema.attributes.items()}


def text(name: str | bytes) -> str:
    """Protobuf gives bytes for a name that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def opsets_of(proto: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    opsets = {canonical(entry.domain): entry.version for entry in proto.opset_import}
    if outside := [version for version in opsets.values() if not 0 <= version < 1 << 31]:
        raise ModelError(f"{outside[0]} is not an opset.")
    return opsets


def element_type(code: int) -> DType:
    if code not in helper.get_all_tensor_dtypes():
        raise ModelError(f"{code} is not an ONNX element type.")
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if dtype.kind == "c":
        raise UnsupportedError(f"the type {dtype} is not supported. Use pairs of real numbers.")
    return dtype


def declaration(port: onnx.ValueInfoProto) -> Declaration:
    tensor = _innermost(port.type).tensor_type
    dtype = element_type(tensor.elem_type) if tensor.elem_type else None
    shape = tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Declaration(text(port.name), _type_name(port.type), dtype, shape)


def _innermost(kind: onnx.TypeProto) -> onnx.TypeProto:
    if kind.HasField("map_type"):
        return _innermost(kind.map_type.value_type)
    wrapper = kind.optional_type if kind.HasField("optional_type") else kind.sequence_type
    return _innermost(wrapper.elem_type) if wrapper.HasField("elem_type") else kind


def canonical(domain: str) -> str:
    return "" if domain == "ai.onnx" else text(domain)


def _strings(items: list[bytes]) -> Array:
    """Decodes each distinct string once: a forest repeats a few of them a million times."""
    texts = {item: item.decode(errors="replace") for item in set(items)}
    return np.fromiter(map(texts.__getitem__, items), object, len(items))


def _size(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    known = dim.HasField("dim_value") and dim.dim_value >= 0
    return dim.dim_value if known else text(dim.dim_param) or None


def _type_name(kind: onnx.TypeProto) -> str:
    def element(code: int) -> str:
        if code not in onnx.TensorProto.DataType.values():
            raise ModelError(f"{code} is not an ONNX element type.")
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
