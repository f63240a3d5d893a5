"""Turns a product with very few columns into dot products, which fill a vector where a tile cannot.

%1: float32[N, 2] = matmul(%0, <float32[50, 2]>)

%1: float32[N, 2] = reduce add over [50] { %0[i0, i2] * <float32[2, 50]>[i1, i2] }
"""

from __future__ import annotations

from onnxjit.ir import sizes
from onnxjit.ir.builder import Builder, read
from onnxjit.ir.graph import Constant, Graph, Node
from onnxjit.ir.matmul import MatMul
from onnxjit.passes.rewriting import Producers, rewrite

MOST_COLUMNS = 2


def loop_narrow_products(graph: Graph) -> Graph:
    return rewrite(graph, _as_loop)


def _as_loop(node: Node, _: Producers) -> list[Node] | None:
    if not isinstance(node.op, MatMul):
        return None
    (a, b), shape = node.inputs[:2], node.output.shape
    if not node.op.is_plain or len(b.shape) != 2:
        return None
    *rows, column, k = sizes.axes(len(shape) + 1)
    if isinstance(b, Constant) and b.array.shape[1] <= MOST_COLUMNS:
        weight = read(Constant.of(b.array.T), [column, k])
    elif shape[-1] == 1:
        weight = read(b, [k, 0])
    else:
        return None
    builder = Builder(node.origins)
    builder.reduce(shape, a.shape[-1:], "add", read(a, [*rows, k]) * weight)
    return builder.nodes
