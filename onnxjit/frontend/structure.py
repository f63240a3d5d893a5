"""Refuses functions and subgraphs that nest or multiply past all use, before expanding them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import onnx

from onnxjit import limits
from onnxjit.errors import ModelError, UnsupportedError


class _Extent(NamedTuple):
    nodes: int = 0
    depth: int = 0
    loops: int = 0


def check_structure(model: onnx.ModelProto) -> None:
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    known: dict[tuple[str, str, str], _Extent | None] = {}

    def of_nodes(nodes: Iterable[onnx.NodeProto], depth: int) -> _Extent:
        _check(_Extent(depth=depth))
        total = _Extent()
        for node in nodes:
            parts = [of_nodes(a.g.node, depth + 1) for a in node.attribute if a.HasField("g")]
            if (key := (node.domain, node.op_type, node.overload)) in functions:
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
            known[key] = of_nodes(functions[key].node, depth)
        if (extent := known[key]) is None:
            raise ModelError(f"function {key[1]!r} calls itself.")
        return extent

    of_nodes(model.graph.node, 0)


def _check(extent: _Extent) -> _Extent:
    for found, most, what in (
        (extent.nodes, limits.NODES, "nodes, once its functions are expanded"),
        (extent.depth, limits.NESTING, "levels of nested subgraphs and functions"),
        (extent.loops, limits.NESTED_LOOPS, "levels of nested loops"),
    ):
        if found > most:
            raise UnsupportedError(f"it has more than the limit of {most:,} {what}.")
    return extent
