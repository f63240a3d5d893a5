"""Refuses missing imports, and functions and subgraphs that nest or multiply past all use."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import onnx

from onnxjit.errors import ModelError, UnsupportedError
from onnxjit.frontend.protos import canonical, opsets_of
from onnxjit.support import limits

_Owner: TypeAlias = onnx.ModelProto | onnx.FunctionProto


class _Extent(NamedTuple):
    """How large a graph is once its functions are inlined."""

    nodes: int = 0
    depth: int = 0
    loops: int = 0


def check_structure(model: onnx.ModelProto) -> None:
    if not model.opset_import:
        raise ModelError(
            "it imports no opset, so its operators have no defined meaning. Export it again, or "
            "add the opset_import that it was written for."
        )
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    known: dict[tuple[str, str, str], _Extent | None] = {}

    def of_nodes(nodes: Iterable[onnx.NodeProto], owner: _Owner, depth: int) -> _Extent:
        _check(_Extent(depth=depth))
        total = _Extent()
        for node in nodes:
            graphs = (item.g for item in node.attribute if item.HasField("g"))
            parts = [of_nodes(graph.node, owner, depth + 1) for graph in graphs]
            key = node.domain, node.op_type, node.overload
            # As in onnxruntime, only a model's operators may come from a domain that it omits.
            if key in functions or owner is not model:
                _check_imported(node, owner)
            if key in functions:
                parts.append(of_function(key, depth + 1))
            is_loop = node.op_type in ("Loop", "Scan", "SequenceMap")
            total = _Extent(
                total.nodes + 1 + sum(part.nodes for part in parts),
                max([total.depth, *(part.depth + 1 for part in parts)]),
                max([total.loops, *(part.loops + is_loop for part in parts)]),
            )
        return _check(total)

    def of_function(key: tuple[str, str, str], depth: int) -> _Extent:
        if key not in known:
            known[key] = None
            known[key] = of_nodes(functions[key].node, functions[key], depth)
        if (extent := known[key]) is None:
            raise ModelError(f"function {key[1]!r} calls itself.")
        return extent

    of_nodes(model.graph.node, model, 0)


def _check_imported(node: onnx.NodeProto, owner: _Owner) -> None:
    if (domain := canonical(node.domain)) not in opsets_of(owner):
        subject = f"function {owner.name!r}" if isinstance(owner, onnx.FunctionProto) else "it"
        raise ModelError(
            f"{subject} uses {node.op_type!r} of domain {domain or 'ai.onnx'!r}, but imports no "
            "opset for that domain. Add one to its opset_import."
        )


def _check(extent: _Extent) -> _Extent:
    for found, most, what in (
        (extent.nodes, limits.NODES, "nodes, once its functions are expanded"),
        (extent.depth, limits.NESTING, "levels of nested subgraphs and functions"),
        (extent.loops, limits.NESTED_LOOPS, "levels of nested loops"),
    ):
        if found > most:
            raise UnsupportedError(f"it has more than the limit of {most:,} {what}.")
    return extent
