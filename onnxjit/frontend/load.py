"""Reads a path, bytes, a file or a ModelProto into a Model."""

from __future__ import annotations

import os
from typing import IO, TypeAlias

import onnx
from google.protobuf.message import DecodeError
from onnx import version_converter

from onnxjit.errors import InputError, ModelError, UnsupportedError
from onnxjit.frontend.model import Model
from onnxjit.frontend.protos import ML, Reader, opsets_of
from onnxjit.ports import Metadata

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | onnx.ModelProto

OLDEST_OPSET = 7
NEWEST_OPSETS = {"": onnx.defs.onnx_opset_version(), ML: onnx.defs.onnx_ml_opset_version()}


def load(source: ModelSource) -> Model:
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    path = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    name = path or "the model"
    try:
        proto = _parse(source)
        if not proto.HasField("graph"):
            raise ModelError("it is empty, or holds no graph. Export it again.")
        opsets = opsets_of(proto)
        _check_opsets(opsets)
        current = _upgraded(proto, opsets.get("", OLDEST_OPSET))
        functions = {(f.domain, f.name, f.overload): f for f in proto.functions}
        folder = os.path.dirname(os.path.abspath(path)) if path else None
        graph = Reader(NEWEST_OPSETS | opsets_of(current), folder, functions).graph(current.graph)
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


def _parse(source: ModelSource) -> onnx.ModelProto:
    try:
        if isinstance(source, onnx.ModelProto):
            return source
        if isinstance(source, bytes | bytearray | memoryview):
            return onnx.load_model_from_string(bytes(source))
        if isinstance(source, str | os.PathLike) or hasattr(source, "read"):
            return onnx.load(source, format="protobuf", load_external_data=False)
    except (DecodeError, UnicodeError) as error:
        raise ModelError("it is not an ONNX file, or is damaged or cut short.") from error
    except (OSError, ValueError) as error:
        raise ModelError(str(error)) from error
    raise InputError(
        f"A model is a path, bytes, a binary file or a ModelProto, not {type(source).__name__}."
    )


def _check_opsets(opsets: dict[str, int]) -> None:
    for domain, newest in NEWEST_OPSETS.items():
        if opsets.get(domain, 0) > newest:
            raise UnsupportedError(
                f"it uses {domain or 'ai.onnx'} opset {opsets[domain]}, but the installed onnx "
                f"ends at {newest}. Upgrade onnx, or export with an older opset."
            )


def _upgraded(proto: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """A model that onnx cannot convert stays as it is, since most operators never changed."""
    if opset >= OLDEST_OPSET:
        return proto
    try:
        return version_converter.convert_version(proto, OLDEST_OPSET)
    except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError):
        return proto
