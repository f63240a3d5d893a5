"""Finds every class's name in a graph whose label output names only each row's best."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from onnxjit.frontend.model import OnnxGraph, OnnxNode
from onnxjit.ir.types import STRING, Array
from onnxjit.ports import Port

_COPIES = "Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"
_KEEP_ORDER = (*_COPIES, "LogSoftmax", "Sigmoid", "Softmax")


def classes_of(graph: OnnxGraph, label: Port, scores: str, count: int) -> list[Any] | None:
    """The label of each of the `count` columns of `scores`, if the graph shows them."""
    classes = _classes(graph, label.name, scores, count)
    if classes is None or classes.size != count:
        return None
    if classes.dtype != STRING and label.dtype is not None:  # a Cast may follow
        classes = classes.astype(str if label.dtype == STRING else label.dtype)
    return list(classes.ravel().tolist())


def _classes(graph: OnnxGraph, label: str, scores: str, count: int) -> Array | None:
    """A classifier lists them, a look-up picks from them, and an ArgMax numbers them."""
    producers = {name: node for node in graph.nodes for name in node.outputs}
    if not (node := producers.get(_source(producers, label, _COPIES))):
        return None
    for name, classes in node.attributes.items():
        if name.startswith("classlabels_") and len(classes):
            return np.asarray(classes)
    if node.op_type in ("ArrayFeatureExtractor", "Gather"):
        listed = graph.constants.get(node.inputs[0])
        return listed.array if listed else None
    if node.op_type == "ArgMax":
        sources = {_source(producers, name, _KEEP_ORDER) for name in (node.inputs[0], scores)}
        return np.arange(count) if len(sources) == 1 else None
    return None


def _source(producers: Mapping[str, OnnxNode], name: str, through: Collection[str]) -> str:
    """The value that `name` is made from by these operators alone."""
    while (node := producers.get(name)) and node.op_type in through:
        name = node.inputs[0]
    return name
