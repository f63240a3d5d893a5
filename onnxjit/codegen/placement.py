"""Finds the values that their producers can write straight into the result of a Concat."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

from onnxjit.codegen.kernel import Address
from onnxjit.ir import sizes
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.loops import Map, Reduce
from onnxjit.ir.matmul import Product
from onnxjit.ir.views import Concat


def part_places(node: Node) -> list[Address]:
    assert isinstance(node.op, Concat)
    axis, whole = node.op.axis, node.output
    starts = itertools.accumulate([0, *(part.shape[axis] for part in node.inputs[:-1])])
    return [Address(whole, start * sizes.row_major_strides(whole.shape)[axis]) for start in starts]


def direct_places(nodes: Sequence[Node], outputs: Sequence[Value]) -> dict[Value, Address]:
    """Readers expect rows to lie end to end, so these are the parts that nothing else reads."""
    uses = Counter([*outputs, *(value for node in nodes for value in node.inputs)])
    movable = {node.output for node in nodes if isinstance(node.op, Map | Reduce | Product)}
    return {
        part: place
        for node in nodes
        if isinstance(node.op, Concat)
        for part, place in zip(node.inputs, part_places(node), strict=True)
        if part in movable and uses[part] == 1
    }
