"""What a session says of its model."""

from __future__ import annotations

from dataclasses import dataclass

from onnxjit.ports import Declaration, Metadata, Port
from onnxjit.session.values import type_name


@dataclass(frozen=True)
class NodeArg:
    """An input or output."""

    name: str
    type: str
    shape: list[int | str | None]

    @staticmethod
    def of(declared: Declaration, inferred: Port | None = None) -> NodeArg:
        """As the model declares it. What it leaves out may have been inferred."""
        kind, shape = declared.type_name, declared.shape
        if inferred and inferred.dtype is not None and not declared.containers:
            kind = type_name(inferred.dtype) if declared.dtype is None else kind
            if shape is None and inferred.shape:
                shape = tuple(size if isinstance(size, int) else None for size in inferred.shape)
        return NodeArg(declared.name, kind, list(shape or ()))


@dataclass(frozen=True)
class ModelMetadata:
    """What `get_modelmeta` gives."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]
    graph_description: str = ""

    @staticmethod
    def of(facts: Metadata) -> ModelMetadata:
        return ModelMetadata(
            facts.producer_name,
            facts.graph_name,
            facts.domain,
            facts.doc_string,
            facts.model_version,
            dict(facts.metadata_props),
            facts.graph_doc_string,
        )
