"""Constant folding: computes what does not depend on the inputs, unless it would swell.

%1: float32[8, 4] = map { <float32[4, 8]>[i1, i0] }       %2 = matmul(%0, <float32[8, 4]>)
%2 = matmul(%0, %1)

A constant that a region reads moves into it, so that folding goes on there.
"""

from __future__ import annotations

import dataclasses

from onnxjit.ir.folding import fold
from onnxjit.ir.graph import Constant, Graph, Node, Value
from onnxjit.ir.structure import Control, Loop
from onnxjit.passes.rewriting import Producers, rewrite
from onnxjit.support import limits

MAX_GROWTH = 1 << 20  # elements by which a result may exceed its operands
MAX_COPIES = 16  # of all the weights; after so much, what is left is computed by each call


def fold_constants(graph: Graph) -> Graph:
    constants = {v for node in graph.nodes for v in node.inputs if isinstance(v, Constant)}
    budget = limits.TABLE + MAX_COPIES * sum(value.array.size for value in constants)

    def rule(node: Node, _: Producers) -> Value | list[Node] | None:
        nonlocal budget
        if isinstance(node.op, Control):
            return _fold_within(node)
        folded = fold(node, MAX_GROWTH) if budget > 0 else None
        budget -= folded.array.size if isinstance(folded, Constant) else 0
        return folded

    return rewrite(graph, rule)


def _fold_within(node: Node) -> list[Node] | None:
    own = 2 + node.op.carried if isinstance(node.op, Loop) else 1
    captured = node.inputs[own:]
    if not any(isinstance(value, Constant) for value in captured):
        return None

    def folded(region: Graph) -> Graph:
        pairs = zip(region.inputs[-len(captured) :], captured, strict=True)
        known = {inner: outer for inner, outer in pairs if isinstance(outer, Constant)}
        inputs = tuple(value for value in region.inputs if value not in known)
        return fold_constants(dataclasses.replace(region.reading(known), inputs=inputs))

    regions = {name: folded(region) for name, region in node.op.regions().items()}
    rest = (value for value in captured if not isinstance(value, Constant))
    op = node.op.with_regions(regions)
    return [dataclasses.replace(node, op=op, inputs=(*node.inputs[:own], *rest))]
