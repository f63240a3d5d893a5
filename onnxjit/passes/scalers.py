"""Folds a scaler into the weights of the product that follows it.

    %1 = map { %0[i0, i1] - <offsets>[i1] }        %3 = matmul(%0, <scaled weights>)
    %2 = map { %1[i0, i1] * <scales>[i1] }         %4 = map { %3[i0, i1] + <bias>[i1] }
    %3 = matmul(%2, <weights>)

A scale always folds well. An offset does not: the product then sums terms of the offset's size and
cancels them, which loses every digit of, say, a timestamp. It folds only when the scale shows it to
be within a few spreads of zero, and otherwise the subtraction stays.
"""

from __future__ import annotations

import numpy as np

from onnxjit.ir.builder import Builder, merged_origins
from onnxjit.ir.graph import Constant, Graph, Node
from onnxjit.ir.matmul import MatMul
from onnxjit.ir.types import FLOAT64, Array
from onnxjit.passes.columnwise import ColumnStep, add_bias, column_step, scaled_weights
from onnxjit.passes.rewriting import Producers, rewrite

MOST_SPREADS = 4  # costs about two bits at worst


def fold_scalers(graph: Graph) -> Graph:
    return rewrite(graph, _fold)


def _fold(node: Node, producers: Producers) -> list[Node] | None:
    if not isinstance(node.op, MatMul):
        return None
    x, weights = node.inputs[:2]
    if not node.op.is_plain:
        return None
    if not isinstance(weights, Constant) or weights.array.ndim != 2:
        return None
    scaling = column_step(producers.get(x))
    if scaling is None or scaling.op not in ("mul", "div"):
        return None
    scale = scaling.constants.astype(FLOAT64) ** (1 if scaling.op == "mul" else -1)
    if (scaled := scaled_weights(weights.array, scale[:, None])) is None:
        return None

    folded, source = [producers[x]], scaling.source
    shift = _harmless_shift(column_step(producers.get(source)), scale)
    if shift is not None:
        folded.insert(0, producers[source])
        source = shift[0].source
    builder = Builder(merged_origins(*folded, node))
    (product,) = builder.emit(node.op, source, Constant.of(scaled))
    if shift is not None:
        add_bias(builder, product, shift[1] @ scaled)
    return builder.nodes


def _harmless_shift(step: ColumnStep | None, scale: Array) -> tuple[ColumnStep, Array] | None:
    if step is None or not (step.op == "add" or (step.op == "sub" and not step.constant_first)):
        return None
    shift = step.constants.astype(FLOAT64) * (1 if step.op == "add" else -1)
    measured = (scale != 1) | (shift == 0)  # a scale of exactly 1 says nothing of the spread
    return (step, shift) if (measured & (np.abs(shift * scale) <= MOST_SPREADS)).all() else None
