"""Operators of our own, spelled in standard ones so that other runtimes can run them too.

onnxjit ignores these bodies: `frontend/ops/own.py` lowers each operator directly.
"""

from __future__ import annotations

from onnx import parser

ML, OURS = "ai.onnx.ml", "onnxjit"
OPSETS = {"": 21, ML: 5, OURS: 1}

_HEADER = f'<domain: "{OURS}", opset_import: ["" : {OPSETS[""]}, "{ML}" : {OPSETS[ML]}]>'

# A runtime must refuse an index that is out of range, and the count of flags is one unless it is 0.
_REFUSE = """
Refuse <reasons> (x, is_bad) => (y) {
    flags = Cast <to = 7> (is_bad)
    count = ReduceSum <keepdims = 0> (flags)
    zeros = Constant <value_ints = [0]> ()
    a_row_is_refused = Gather(zeros, count)
    zero = CastLike(a_row_is_refused, x)
    y = Add(x, zero)
}
"""

# The standard's leaves hold one value each. These hold the number of a row of `vectors`.
_VECTOR_TREE_ENSEMBLE = """
VectorTreeEnsemble <
    n_targets, tree_roots, nodes_featureids, nodes_modes, nodes_splits, membership_values,
    nodes_truenodeids, nodes_trueleafs, nodes_falsenodeids, nodes_falseleafs,
    nodes_missing_value_tracks_true, leaf_targetids, leaf_weights
> (x, vectors) => (y) {
    leaves = ai.onnx.ml.TreeEnsemble <
        n_targets: int = @n_targets,
        tree_roots: ints = @tree_roots,
        nodes_featureids: ints = @nodes_featureids,
        nodes_modes: tensor = @nodes_modes,
        nodes_splits: tensor = @nodes_splits,
        membership_values: tensor = @membership_values,
        nodes_truenodeids: ints = @nodes_truenodeids,
        nodes_trueleafs: ints = @nodes_trueleafs,
        nodes_falsenodeids: ints = @nodes_falsenodeids,
        nodes_falseleafs: ints = @nodes_falseleafs,
        nodes_missing_value_tracks_true: ints = @nodes_missing_value_tracks_true,
        leaf_targetids: ints = @leaf_targetids,
        leaf_weights: tensor = @leaf_weights
    > (x)
    rows = Cast <to = 7> (leaves)
    votes = Gather(vectors, rows)
    trees = Constant <value_ints = [1]> ()
    y = ReduceSum <keepdims = 0> (votes, trees)
}
"""

FUNCTIONS = [parser.parse_function(_HEADER + text) for text in (_REFUSE, _VECTOR_TREE_ENSEMBLE)]
