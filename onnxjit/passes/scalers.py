"""Folds a scale for each column into the weights of the product that follows it.

    %1 = map { %0[i0, i1] - <offsets>[i1] }        %1 = map { %0[i0, i1] - <offsets>[i1] }
    %2 = map { %1[i0, i1] * <scales>[i1] }         %3 = matmul(%1, <scaled weights>)
    %3 = matmul(%2, <weights>)

An offset never folds. The product would sum terms of the offset's size and cancel them, which loses
small differences around a large level, and nothing in a model tells how small they may be.
"""

from __future__ import annotations

from onnxjit.ir.builder import make_node, merged_origins
from onnxjit.ir.graph import Constant, Graph, Node
from onnxjit.ir.matmul import MatMul
from onnxjit.passes.columnwise import column_step, scaled_weights
from onnxjit.passes.rewriting import Producers, rewrite


def fold_scalers(graph: Graph) -> Graph:
    return rewrite(graph, _fold)


def _fold(node: Node, producers: Producers) -> list[Node] | None:
    if not isinstance(node.op, MatMul) or not node.op.is_plain:
        return None
    x, weights = node.inputs
    if not isinstance(weights, Constant) or weights.array.ndim != 2:
        return None
    step = column_step(producers.get(x))
    if step is None or step.scale is None:
        return None
    if (scaled := scaled_weights(weights.array, step.scale[:, None])) is None:
        return None
    origins = merged_origins(producers[x], node)
    return [make_node(node.op, [step.source, Constant.of(scaled)], origins)]
