"""What onnx's own schemas say of an operator: its defaults, its types, and its definition."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import onnx
from onnx import helper

from onnxjit.frontend.inline import inline
from onnxjit.frontend.model import OnnxNode
from onnxjit.frontend.protos import MICROSOFT, Reader
from onnxjit.ir.types import Mismatch, TensorType, Type


class Schema(NamedTuple):
    """What the standard says of an operator's attributes, inputs and outputs."""

    required: list[int]  # the positions of inputs
    defaults: dict[str, Any]
    inputs: list[str]  # each one's type variable; the last may repeat
    outputs: list[str]


# onnxruntime's normalisations, whose statistics are not of the input's type.
_SKIPPING = Schema([0, 1, 2], {}, ["T"], ["T", "U", "U", "T"])
_UNLISTED = {
    ("", "LayerNormalization"): Schema([0, 1], {}, ["T", "V", "V"], ["V", "U", "U"]),
    ("", "SimplifiedLayerNormalization"): Schema([0, 1], {}, ["T", "V"], ["V", "U"]),
    (MICROSOFT, "SkipLayerNormalization"): _SKIPPING,
    (MICROSOFT, "SkipSimplifiedLayerNormalization"): _SKIPPING,
}


@functools.cache
def schema(domain: str, name: str, opset: int) -> Schema:
    if not onnx.defs.has(name, opset, domain):
        return _UNLISTED.get((domain, name), Schema([], {}, [], []))
    found = onnx.defs.get_schema(name, opset, domain)
    optional = onnx.defs.OpSchema.FormalParameterOption.Optional
    needed = enumerate(found.inputs[: found.min_input])
    defaults = {key: item.default_value for key, item in found.attributes.items()}
    return Schema(
        [number for number, port in needed if port.option != optional],
        {key: Reader().attribute(item, domain) for key, item in defaults.items() if item.type},
        [port.type_str for port in found.inputs],
        [port.type_str for port in found.outputs],
    )


@functools.cache
def has_body(domain: str, name: str, opset: int) -> bool:
    """Whether the standard defines the operator as a function of others."""
    if not onnx.defs.has(name, opset, domain):
        return False
    found = onnx.defs.get_schema(name, opset, domain)
    return found.has_function or found.has_context_dependent_function  # type: ignore[attr-defined]


def body(node: OnnxNode, types: Sequence[Type | None]) -> list[OnnxNode]:
    """The nodes that the standard defines `node` by, for inputs of these types."""
    found: Any = onnx.defs.get_schema(node.op_type, node.opset, node.domain)
    given = {key: a.default_value for key, a in found.attributes.items() if a.default_value.type}
    try:
        for key in node.attributes.keys() & found.attributes.keys():
            kind = found.attributes[key].type.value
            given[key] = helper.make_attribute(key, node.attributes[key], attr_type=kind)
        function = _function(found, node, given, types)
    except (TypeError, ValueError, RuntimeError, onnx.shape_inference.InferenceError) as error:
        raise Mismatch(str(error)) from None
    if not function.node:
        raise Mismatch("its inputs and attributes do not fit its definition")
    nodes = inline(Reader({node.domain: node.opset}).function(function, given), node, node.inputs)
    return [dataclasses.replace(part, part_of=node.label) for part in nodes]


def _function(
    found: Any, node: OnnxNode, given: dict[str, onnx.AttributeProto], types: Sequence[Type | None]
) -> onnx.FunctionProto:
    if not found.has_context_dependent_function:
        return found.function_body
    call = helper.make_node(node.op_type, node.inputs, node.outputs, domain=node.domain)
    for key, attribute in given.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = key
    data = found.get_context_dependent_function_with_opset_version(
        min(found.context_dependent_function_opset_versions),
        call.SerializeToString(),
        [_type_proto(kind).SerializeToString() for kind in types],
    )
    return onnx.FunctionProto.FromString(data)


def _type_proto(kind: Type | None) -> onnx.TypeProto:
    if not isinstance(kind, TensorType):
        return onnx.TypeProto()
    shape = [size if isinstance(size, int) else None for size in kind.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(kind.dtype), shape)
