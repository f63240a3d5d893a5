"""Moves the monotone steps before a test of size, as for infinities, into its bounds.

    %1 = map { %0[i0, i1] / <scales>[i1] }         %3 = map {
    %2 = map { abs(%1[i0, i1]) }                       (<lows>[i1] <= %0[i0, i1])
    %3 = map { %2[i0, i1] <= <limit> }                 & (%0[i0, i1] <= <highs>[i1]) }

The test then needs no division, and the steps lose a reader that kept them from fusing.
"""

from __future__ import annotations

import numpy as np

from onnxjit.ir import ordinals, sizes
from onnxjit.ir.builder import Builder, read
from onnxjit.ir.graph import Constant, Graph, Node, Value
from onnxjit.ir.loops import Map
from onnxjit.passes.columnwise import column_step, per_column, whole_source
from onnxjit.passes.rewriting import Producers, body_of, rewrite
from onnxjit.passes.thresholds.absorb import preimage


def absorb_into_bounds(graph: Graph) -> Graph:
    return rewrite(graph, _absorb)


def _absorb(node: Node, producers: Producers) -> list[Node] | None:
    size = _operand(node, "le")
    x = size and _operand(producers.get(size), "abs")
    if not x or not column_step(producers.get(x)):
        return None
    limit = per_column(body_of(node).args[1], node)
    if limit is None or not (limit >= 0).all():
        return None
    thresholds, columns = (
        [ordinals.ordinal(-limit) - 1, ordinals.ordinal(limit)],
        np.arange(len(limit)),
    )
    while step := column_step(producers.get(x)):
        x, thresholds = (
            step.source,
            [preimage(step.apply, x.dtype, threshold, columns)[0] for threshold in thresholds],
        )

    at, builder = sizes.axes(len(x.shape)), Builder(node.origins)
    low, high = (
        read(Constant.of(ordinals.from_ordinal(bound, x.dtype)), at[-1:])
        for bound in (np.minimum(*thresholds) + 1, np.maximum(*thresholds))
    )
    builder.map(x.shape, (low <= read(x, at)) & (read(x, at) <= high))
    return builder.nodes


def _operand(node: Node | None, op: str) -> Value | None:
    """The first operand of a Map that applies `op` to it, element for element."""
    if node is None or not isinstance(node.op, Map) or node.op.body.op != op:
        return None
    return whole_source(body_of(node).args[0], node)
