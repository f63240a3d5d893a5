"""The table of operators: one function for each domain, name and opset in which it changed."""

from __future__ import annotations

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import onnx

from onnxjit.errors import UnsupportedError
from onnxjit.frontend.facts import Mismatch
from onnxjit.frontend.load import attribute_value
from onnxjit.frontend.model import OnnxNode, nested

Definition = TypeVar("Definition", bound=Callable[..., Any])

OPERATORS: defaultdict[tuple[str, str], dict[int, Callable[..., Any]]] = defaultdict(dict)


def operator(name: str, since: int = 1, domain: str = "") -> Callable[[Definition], Definition]:
    """Registers a definition, which takes inputs by position and attributes by keyword.

    An omitted input is None. Attributes that the definition does not name are dropped, and a
    parameter named `outputs` gets the number of the node's outputs.
    """

    def register(definition: Definition) -> Definition:
        assert since not in OPERATORS[domain, name], f"{name} is defined twice"
        OPERATORS[domain, name][since] = definition
        return definition

    return register


def find(node: OnnxNode) -> Callable[..., Any] | None:
    versions = OPERATORS.get((node.domain, node.op_type), {})
    return versions.get(max((since for since in versions if since <= node.opset), default=0))


def check_supported(nodes: Iterable[OnnxNode], model: str) -> None:
    missing: dict[str, OnnxNode] = {}
    for node in nested(nodes):
        if not find(node):
            name = f"{node.op_type} ({node.domain or 'ai.onnx'} opset {node.opset})"
            missing.setdefault(name, node)
    if missing:
        lines = "".join(f"\n  {name}, first in {node.label}" for name, node in missing.items())
        raise UnsupportedError(
            f"onnxjit lacks these operators of {model}:{lines}\n"
            "Export the model without them, or pass outputs= to compile the part before them."
        )


def call(node: OnnxNode, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
    definition = find(node)
    assert definition is not None
    signature = _signature(definition)
    required, defaults = _schema(node.domain, node.op_type, node.opset)
    for number in required:
        if number >= len(inputs) or inputs[number] is None:
            raise Mismatch(f"input {number} is missing")
    keywords = {**defaults, **attributes, "outputs": len(node.outputs)}
    if not any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
        keywords = {name: item for name, item in keywords.items() if name in signature.parameters}
    try:
        bound = signature.bind(*inputs, **keywords)
    except TypeError as error:
        raise Mismatch(f"its inputs and attributes do not fit: {error}") from None
    return definition(*bound.args, **bound.kwargs)


_signature = functools.cache(inspect.signature)


@functools.cache
def _schema(domain: str, name: str, opset: int) -> tuple[list[int], dict[str, Any]]:
    """The positions of an operator's required inputs, and its attributes' defaults."""
    schema = onnx.defs.get_schema(name, opset, domain)
    optional = onnx.defs.OpSchema.FormalParameterOption.Optional
    required = [number for number, port in enumerate(schema.inputs) if port.option != optional]
    defaults = {
        key: attribute_value(attribute.default_value, domain)
        for key, attribute in schema.attributes.items()
        if attribute.default_value.type
    }
    return required, defaults
