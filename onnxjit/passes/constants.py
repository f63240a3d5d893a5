"""Constant folding: computes what does not depend on the inputs, unless it would swell.

%1: float32[8, 4] = map { <float32[4, 8]>[i1, i0] }       %2 = matmul(%0, <float32[8, 4]>)
%2 = matmul(%0, %1)
"""

from __future__ import annotations

from onnxjit.ir.folding import fold
from onnxjit.ir.graph import Graph
from onnxjit.passes.rewriting import rewrite

MOST_GROWTH = 1 << 20  # elements by which a result may exceed its operands


def fold_constants(graph: Graph) -> Graph:
    return rewrite(graph, lambda node, _: fold(node, MOST_GROWTH))
