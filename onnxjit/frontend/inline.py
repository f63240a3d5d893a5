"""Puts the nodes of a graph in the place of the node that calls it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from onnxjit.errors import ModelError
from onnxjit.frontend.model import OnnxGraph, OnnxNode


def inline(graph: OnnxGraph, call: OnnxNode, inputs: Sequence[str]) -> list[OnnxNode]:
    """Nodes that compute the call's outputs from `inputs`, under names that nothing else has."""
    if len(inputs) > len(graph.inputs) or any(call.outputs[len(graph.outputs) :]):
        raise ModelError(f"{call.label} has more inputs or outputs than the graph that it calls.")
    tag = max(call.outputs, default="")  # no other node has this output
    names = {name: f"{tag}\0{name}" for name in _defined(graph) if name}
    names |= {port.name: "" for port in graph.inputs}
    names |= {port.name: name for port, name in zip(graph.inputs, inputs, strict=False)}
    body = _renamed(graph, names)

    def glue(op_type: str, inputs: tuple[str, ...], output: str, **attributes: object) -> OnnxNode:
        return OnnxNode(call.name, "", op_type, 1, inputs, (output,), attributes, call.label)

    results = zip(body.outputs, call.outputs, strict=False)
    return [
        *(glue("Constant", (), name, value=item.array) for name, item in body.constants.items()),
        *body.nodes,
        *(glue("Identity", (port.name,), name) for port, name in results if name),
    ]


def _defined(graph: OnnxGraph) -> Iterator[str]:
    yield from (port.name for port in graph.inputs)
    yield from graph.constants
    for node in graph.nodes:
        yield from node.outputs


def _renamed(graph: OnnxGraph, names: Mapping[str, str]) -> OnnxGraph:
    def new(name: str) -> str:
        return names.get(name, name)

    def inner(subgraph: OnnxGraph) -> OnnxGraph:
        """Its own names change too, or they might hide one of the caller's."""
        own = {name: f"\0{name}" for name in _defined(subgraph) if name}
        return _renamed(subgraph, {**names, **own})

    def node(old: OnnxNode) -> OnnxNode:
        graphs = {
            k: inner(item) for k, item in old.attributes.items() if isinstance(item, OnnxGraph)
        }
        inputs, outputs = tuple(map(new, old.inputs)), tuple(map(new, old.outputs))
        return replace(old, inputs=inputs, outputs=outputs, attributes={**old.attributes, **graphs})

    return OnnxGraph(
        tuple(replace(port, name=new(port.name)) for port in graph.inputs),
        {new(name): item for name, item in graph.constants.items()},
        tuple(map(node, graph.nodes)),
        tuple(replace(port, name=new(port.name)) for port in graph.outputs),
    )
