"""Folds the per-channel steps after a product, such as a batch normalisation, into its weights.

%1 = conv(%0, <weights>)                       %1 = conv(%0, <weights times scales>)
%2 = map { %1[...] - <means>[i3] }             %4 = map { %1[...] + <bias>[i3] }
%3 = map { %2[...] * <scales>[i3] }
%4 = map { %3[...] + <shifts>[i3] }
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnxjit.ir.builder import Builder, merged_origins
from onnxjit.ir.graph import Constant, Graph, Node, Value
from onnxjit.ir.matmul import Product
from onnxjit.ir.types import FLOAT64, Array
from onnxjit.passes.columnwise import ColumnStep, add_bias, column_step, scaled_weights
from onnxjit.passes.dead_code import remove_dead_code
from onnxjit.passes.rewriting import Producers, rewrite


class _Affine(NamedTuple):
    """A value as `scale * product + shift`."""

    nodes: tuple[Node, ...]  # the product first
    scale: Array
    shift: Array

    def then(self, node: Node, step: ColumnStep) -> _Affine:
        constants, scale, shift = step.constants.astype(FLOAT64), self.scale, self.shift
        if step.op in ("mul", "div"):
            factor = constants if step.op == "mul" else 1 / constants
            scale, shift = scale * factor, shift * factor
        elif step.op == "sub" and step.constant_first:
            scale, shift = -scale, constants - shift
        else:
            shift = shift + constants if step.op == "add" else shift - constants
        return _Affine((*self.nodes, node), scale, shift)


def fold_channel_scales(graph: Graph) -> Graph:
    users, results = graph.users(), set(graph.outputs)
    chains: dict[Value, _Affine] = {}
    for node in graph.nodes:
        if (
            isinstance(node.op, Product)
            and node.op.is_plain
            and isinstance(node.inputs[1], Constant)
        ):
            chains[node.output] = _Affine((node,), np.ones(1), np.zeros(1))
        elif any(value in chains for value in node.inputs) and (step := column_step(node)):
            private = len(users[step.source]) == 1 and step.source not in results
            if private and step.source in chains:
                chains[node.output] = chains.pop(step.source).then(node, step)
    inputs: dict[Value, tuple[Value, ...]] = {}

    def fold(node: Node, _: Producers) -> list[Node] | None:
        if isinstance(node.op, Product):
            inputs[node.output] = node.inputs  # as they are after the folds before it
        chain = chains.get(node.outputs[0]) if node.outputs else None
        if chain is None or (len(chain.nodes) <= 2 and (chain.scale == 1).all()):
            return None
        product = chain.nodes[0]
        x, weights = inputs[product.output]
        assert isinstance(weights, Constant)
        if (scaled := scaled_weights(weights.array, chain.scale)) is None:
            return None
        builder = Builder(merged_origins(*chain.nodes))
        (y,) = builder.emit(product.op, x, Constant.of(scaled))
        if chain.shift.any():
            add_bias(builder, y, chain.shift)
        return builder.nodes

    return remove_dead_code(rewrite(graph, fold))
