"""Removes copies that move nothing, and reshapes that a later one overrides.

%1: float32[1, N] = map { %0[i1, i0] }             %2: float32[N] = reshape(%0)
%2: float32[N] = reshape(%1)
"""

from __future__ import annotations

from onnxjit.ir import expr, sizes
from onnxjit.ir.builder import make_node
from onnxjit.ir.graph import Graph, Node, Value
from onnxjit.ir.loops import Map, Reduce
from onnxjit.ir.sizes import Axis, Shape, Size, Variable
from onnxjit.ir.views import Reshape
from onnxjit.passes.rewriting import Producers, rewrite


def simplify_views(graph: Graph) -> Graph:
    return rewrite(graph, _simplify)


def _simplify(node: Node, producers: Producers) -> list[Node] | Value | None:
    op = node.op
    if isinstance(op, Reduce) and all(size == 1 for size in op.extents):
        zeros: dict[Variable, Size] = {Axis(n): 0 for n in range(len(op.shape), len(op.space))}
        op = Map(op.shape, expr.substitute(op.body, zeros))
        node = make_node(op, node.inputs, node.origins)
    if not (isinstance(op, Reshape) or (isinstance(op, Map) and _keeps_order(op, node))):
        return [node]
    (source,) = node.inputs
    if (earlier := producers.get(source)) and isinstance(earlier.op, Reshape):
        (source,) = earlier.inputs
    if source.shape == op.shape:
        return source
    return [make_node(Reshape(op.shape), [source], node.origins)]


def _keeps_order(op: Map, node: Node) -> bool:
    indices = expr.position(op.body) if op.body.op == "load" else None
    if indices is None or node.inputs[0].tensor.size != node.output.tensor.size:
        return False
    units: dict[Variable, Size] = {Axis(n): 0 for n, size in enumerate(op.shape) if size == 1}
    moved = _flat(indices, node.inputs[0].shape) - _flat(sizes.axes(len(op.shape)), op.shape)
    return sizes.substitute(moved, units) == 0


def _flat(indices: Shape, shape: Shape) -> Size:
    return sum(i * step for i, step in zip(indices, sizes.row_major_strides(shape), strict=True))
