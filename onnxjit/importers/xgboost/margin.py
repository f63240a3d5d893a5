"""The optional input `base_margin`, which takes the place of the base score."""

from __future__ import annotations

import onnx
from onnx import helper

from onnxjit.importers.graph import Tensor
from onnxjit.importers.inputs import Inputs, port
from onnxjit.ir.types import BOOL, FLOAT32, INT64, Array

NAME = "base_margin"


def added(total: Tensor, base: Array, inputs: Inputs) -> Tensor:
    """`total` plus the caller's margins, or plus `base` in a call that has none."""
    graph, kind = total.graph, port(NAME, FLOAT32, ["N", len(base)]).type
    inputs.optional.append(helper.make_value_info(NAME, helper.make_optional_type_proto(kind)))

    def branch(y: Tensor) -> onnx.GraphProto:
        """Moves the nodes that were written since `start` into a graph of their own."""
        nodes, graph.nodes[start:] = graph.nodes[start:], []
        return helper.make_graph(nodes, NAME, [], [port(y.name, y.dtype, None)])

    optional, start = Tensor(graph, NAME, FLOAT32), len(graph.nodes)
    # The Reshape refuses another number of rows, where the sum would broadcast a single one.
    shape = graph.node("Shape", [total], INT64)
    given = optional.apply("OptionalGetElement").apply("Reshape", shape)
    graph.nodes[-1].name = NAME
    present, absent = branch(total + given), branch(total + base)
    is_given = graph.node("OptionalHasElement", [optional], BOOL)
    return graph.node("If", [is_given], total.dtype, then_branch=present, else_branch=absent)
