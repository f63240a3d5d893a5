"""Shape inference: carries what the guard knows about sizes through every type and index.

Each primitive's shape rule runs again with equal symbols made one, so later passes see equal
shapes as equal, and sizes that turn out fixed become literals in kernels. Given `M == N`:

    graph(%0: float32[N, 3], %1: float32[M, 3]):       graph(%0: float32[N, 3], %1: float32[N, 3]):
      %2: float32[M + N, 3] = concat(%0, %1)             %2: float32[2 * N, 3] = concat(%0, %1)
"""

from __future__ import annotations

from collections.abc import Callable

from onnxjit.ir import folding, sizes
from onnxjit.ir.builder import make_node
from onnxjit.ir.graph import Constant, Graph, Sizes, Value, map_sizes
from onnxjit.ir.sizes import Size


def infer_shapes(graph: Graph) -> Graph:
    if not graph.equalities:
        return graph
    return _infer(graph, lambda size: sizes.substitute(size, graph.equalities))


def _infer(graph: Graph, resolve: Callable[[Size], Size]) -> Graph:
    new = {value: Value(map_sizes(value.type, resolve)) for value in graph.inputs}

    def current(value: Value) -> Value:
        if isinstance(value, Sizes):
            return folding.literal(value.tensor, [resolve(size) for size in value.contents])
        return value if isinstance(value, Constant) else new[value]

    nodes = []
    for node in graph.nodes:
        op = map_sizes(node.op, resolve)
        if regions := {name: _infer(region, resolve) for name, region in op.regions().items()}:
            op = op.with_regions(regions)
        nodes.append(make_node(op, [current(value) for value in node.inputs], node.origins))
        new.update(zip(node.outputs, nodes[-1].outputs, strict=True))
    inputs, outputs = (tuple(map(current, values)) for values in (graph.inputs, graph.outputs))
    return Graph(inputs, tuple(nodes), outputs)
