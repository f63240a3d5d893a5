"""Whether a model encodes categories itself."""

from __future__ import annotations

from onnxjit.frontend.model import OnnxGraph

_ENCODERS = {"CategoryMapper", "LabelEncoder", "OneHotEncoder"}
# What a column may pass through on its way to an encoder, and keep its values.
_MOVES = set("ArrayFeatureExtractor Cast Concat Gather Identity Imputer Reshape Slice".split())


def encodes_inputs(graph: OnnxGraph) -> bool:
    reached = {port.name for port in graph.inputs}
    for node in graph.nodes:
        if not reached.isdisjoint(node.inputs):
            if node.op_type in _ENCODERS:
                return True
            if node.op_type in _MOVES:
                reached.update(node.outputs)
    return False
