"""Models that each stress one kind of kernel, and need no training library."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import helper

from bench.layers import Network


def forest(trees: int, depth: int, features: int) -> onnx.ModelProto:
    """Full trees that split normally distributed features near their middles."""
    rng, branches = np.random.default_rng(3), 2**depth - 1
    tree, node = np.indices((trees, 2 * branches + 1)).reshape(2, -1)
    is_leaf = node >= branches
    net = Network(["N", features], features)
    total = net.apply(
        "TreeEnsembleRegressor",
        net.input,
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=tree,
        nodes_nodeids=node,
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=rng.integers(features, size=len(node)),
        nodes_values=rng.normal(0, 0.7, len(node)),
        nodes_truenodeids=np.where(is_leaf, 0, 2 * node + 1),
        nodes_falsenodeids=np.where(is_leaf, 0, 2 * node + 2),
        target_treeids=tree[is_leaf],
        target_nodeids=node[is_leaf],
        target_ids=0 * node[is_leaf],
        target_weights=rng.normal(0, 0.1, is_leaf.sum()),
    )
    model = net.model(total)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    return model


def product(size: int) -> onnx.ModelProto:
    net = Network(["N", size], size)
    return net.model(net.project(net.input, size))


def chain(width: int) -> onnx.ModelProto:
    net = Network(["N", width], width)
    shifted = net.apply("Add", net.apply("Mul", net.input, 1.5), net.weights((width,), 1))
    return net.model(net.apply("Clip", net.apply("Sub", net.silu(shifted), net.input), -1.0, 1.0))
