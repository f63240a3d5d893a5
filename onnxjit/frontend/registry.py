"""The table of operators: one function for each domain, name and opset in which it changed."""

from __future__ import annotations

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from onnxjit.errors import UnsupportedError
from onnxjit.frontend import schemas
from onnxjit.frontend.model import OnnxGraph, OnnxNode, nested
from onnxjit.frontend.protos import MICROSOFT
from onnxjit.frontend.tensor import Tensor, Tracer
from onnxjit.ir.types import DTYPES, DType, Mismatch, TensorType, is_narrow, wide

Definition = TypeVar("Definition", bound=Callable[..., Any])


class Operator(NamedTuple):
    """How one version of an operator is lowered."""

    definition: Callable[..., Any]
    raw: bool  # it takes containers and narrow types as they are
    runs: str  # where, for the manual


Operators: TypeAlias = Mapping[tuple[str, str], Mapping[int, Operator]]

OPERATORS: defaultdict[tuple[str, str], dict[int, Operator]] = defaultdict(dict)


def operator(
    name: str, since: int = 1, domain: str = "", raw: bool = False, runs: str = "kernel"
) -> Callable[[Definition], Definition]:
    """Registers a definition, which takes inputs by position and attributes by keyword.

    An omitted input is None. Attributes that the definition does not name are dropped, unless it
    takes `**attributes`. A parameter named `outputs` gets the number of the node's outputs,
    `tracer` the tracer, and `node` the node.
    """

    def register(definition: Definition) -> Definition:
        assert since not in OPERATORS[domain, name], f"{name} is defined twice"
        OPERATORS[domain, name][since] = Operator(definition, raw, runs)
        return definition

    return register


contrib = functools.partial(operator, domain=MICROSOFT)  # one of onnxruntime's own


def find(node: OnnxNode, operators: Operators) -> Operator | None:
    versions = operators.get((node.domain, node.op_type), {})
    return versions.get(max((since for since in versions if since <= node.opset), default=0))


def unsupported(nodes: Iterable[OnnxNode], operators: Operators) -> dict[str, OnnxNode]:
    """The first node of each operator that is missing."""
    missing: dict[str, OnnxNode] = {}
    for node in nested(nodes):
        if not find(node, operators) and not schemas.has_body(*_key(node)):
            name = f"{node.op_type} ({node.domain or 'ai.onnx'} opset {node.opset})"
            missing.setdefault(name, node)
    return missing


def check_supported(nodes: Iterable[OnnxNode], operators: Operators, model: str) -> None:
    if missing := unsupported(nodes, operators):
        lines = "".join(f"\n  {name}, first in {node.label}" for name, node in missing.items())
        raise UnsupportedError(
            f"onnxjit lacks these operators of {model}:{lines}\n"
            "Export the model without them, define them with onnxjit.custom_op, or pass outputs= "
            "to compile the part before them."
        )


def call(
    found: Operator,
    node: OnnxNode,
    tracer: Tracer,
    inputs: Sequence[Tensor | None],
    attributes: Mapping[str, Any],
) -> list[Tensor] | OnnxGraph:
    """The node's results, or a graph to put in its place."""
    schema, signature = schemas.schema(*_key(node)), _signature(found.definition)
    for number in schema.required:
        if number >= len(inputs) or inputs[number] is None:
            raise Mismatch(f"input {number} is missing")
    keywords = {**schema.defaults, **attributes, "outputs": len(node.outputs)}
    if not any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
        keywords = {name: item for name, item in keywords.items() if name in signature.parameters}
    keywords |= {k: v for k, v in (("tracer", tracer), ("node", node)) if k in signature.parameters}
    try:
        bound = signature.bind(*(inputs if found.raw else map(_widened, inputs)), **keywords)
    except TypeError as error:
        raise Mismatch(f"its inputs and attributes do not fit: {error}") from None
    results = found.definition(*bound.args, **bound.kwargs)
    if isinstance(results, OnnxGraph):
        return results
    results = results if isinstance(results, list | tuple) else [results]
    results = [y if isinstance(y, Tensor) else tracer.constant(y) for y in results]
    return results if found.raw else _narrowed(results, inputs, schema)


def _widened(x: Tensor | None) -> Tensor | None:
    if x is None:
        return None
    if not isinstance(x.value.type, TensorType):
        raise Mismatch(f"it needs a tensor, not a {x.value.type}")
    if wide(x.dtype) not in DTYPES:
        raise UnsupportedError(f"it cannot compute with {x.dtype}.")
    return x.widened()


def _narrowed(
    results: list[Tensor], inputs: Sequence[Tensor | None], schema: schemas.Schema
) -> list[Tensor]:
    """Each result in the type of the input that has its type variable. With no schema, all do."""

    def variable(names: list[str], place: int) -> str:
        return names[min(place, len(names) - 1)] if names else ""

    narrow: dict[str, DType] = {}
    for place, x in enumerate(inputs):
        if x is not None and is_narrow(x.dtype):
            narrow.setdefault(variable(schema.inputs, place), x.dtype)
    wanted = (narrow.get(variable(schema.outputs, place)) for place in range(len(results)))
    return [
        y.narrowed(dtype) if dtype is not None and y.dtype.kind == wide(dtype).kind else y
        for y, dtype in zip(results, wanted, strict=True)
    ]


def _key(node: OnnxNode) -> tuple[str, str, int]:
    return node.domain, node.op_type, node.opset


_signature = functools.lru_cache(maxsize=1024)(inspect.signature)
