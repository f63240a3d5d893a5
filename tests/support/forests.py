"""Random forests as nested Python objects, their ONNX forms, and a plain walk as the oracle."""

import math
import operator
from dataclasses import dataclass

import numpy as np
from onnx import numpy_helper

from tests.support.models import ml_node

TESTS = {
    "LEQ": operator.le,
    "LT": operator.lt,
    "GTE": operator.ge,
    "GT": operator.gt,
    "EQ": operator.eq,
    "NEQ": operator.ne,
    "MEMBER": lambda x, members: x in members,
}
AWKWARD = [0.0, -0.0, 1.0, -1.0, 0.1, 1e-45, -1e-40, 5e-324, 3.4028235e38, 1e300, 16777217.0]
AWKWARD += [math.inf, -math.inf]


@dataclass(eq=False)
class Branch:
    feature: int
    mode: str
    value: object
    nan_true: bool
    true: object
    false: object


@dataclass(eq=False)
class Leaf:
    votes: dict


def grow(rng, leaves, features, modes, values, votes):
    """A tree of random shape. Equality tests come in chains that share their true child."""
    if leaves == 1:
        return Leaf(votes())
    values = np.asarray(values)
    left = int(rng.integers(1, leaves))
    true, false = (grow(rng, n, features, modes, values, votes) for n in (left, leaves - left))
    feature, mode = int(rng.integers(features)), str(rng.choice(modes))
    for _ in range(rng.integers(1, 4) if mode == "EQ" else 1):
        members = rng.choice(values, rng.integers(0, 12)).tolist()
        value = members if mode == "MEMBER" else float(rng.choice(values))
        false = Branch(feature, mode, value, bool(rng.integers(2)), true, false)
    return false


def walk(trees, rows, targets, aggregate="SUM"):
    combine = {"MIN": min, "MAX": max}.get(aggregate, math.fsum)
    totals = []
    for row in rows.tolist():
        votes = [[] for _ in range(targets)]
        for node in trees:
            while isinstance(node, Branch):
                x = row[node.feature]
                holds = node.nan_true if math.isnan(x) else TESTS[node.mode](x, node.value)
                node = node.true if holds else node.false
            for target, weight in node.votes.items():
                votes[target].append(weight)
        totals.append([combine(cast) if cast else 0.0 for cast in votes])
    totals = np.array(totals).reshape(len(rows), targets)
    return totals / len(trees) if aggregate == "AVERAGE" else totals


def probes(rng, values, rows, features, dtype):
    """Rows made of each threshold, one float either side of it, NaN and the infinities."""
    with np.errstate(all="ignore"):
        at = np.array(values).astype(dtype)
        sides = [np.nextafter(at, dtype(limit)) for limit in (-np.inf, np.inf)]
    special = np.repeat([np.nan, np.inf, -np.inf], len(at) // 10 + 1).astype(dtype)
    return rng.choice(np.concatenate([at, *sides, special]), (rows, features))


def numbered(root):
    found, stack = {}, [root]
    while stack:
        node = stack.pop()
        if node not in found:
            found[node] = len(found)
            stack += [node.false, node.true] if isinstance(node, Branch) else []
    return found


def by_id(trees, prefix="target", doubles=False):
    """The attributes of TreeEnsembleRegressor or TreeEnsembleClassifier."""
    nodes, votes = [], []
    for tree, root in enumerate(trees):
        ids = numbered(root)
        for node, number in ids.items():
            if isinstance(node, Leaf):
                nodes.append((tree, number, 0, "LEAF", 0.0, 0, 0, 0))
                votes += [(tree, number, *vote) for vote in node.votes.items()]
            else:
                test = node.feature, f"BRANCH_{node.mode}", float(node.value)
                nodes.append((tree, number, *test, ids[node.true], ids[node.false], node.nan_true))
    names = "treeids nodeids featureids modes values truenodeids falsenodeids"
    attributes = _columns("nodes", f"{names} missing_value_tracks_true", nodes)
    attributes |= _columns(prefix, "treeids nodeids ids weights", votes)
    for name in ("nodes_values", f"{prefix}_weights") * doubles:
        attributes[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(attributes.pop(name)))
    return attributes


def regressor(trees, targets=1, doubles=False, inputs=("X",), **attributes):
    attributes |= by_id(trees, doubles=doubles)
    return ml_node("TreeEnsembleRegressor", inputs, n_targets=targets, **attributes)


def ensemble(trees, targets, dtype, **attributes):
    """A TreeEnsemble node. Each leaf must hold one vote."""
    trees = [t if isinstance(t, Branch) else Branch(0, "LEQ", 0.0, False, t, t) for t in trees]
    every = [node for root in trees for node in numbered(root)]
    branches, leaves = ([n for n in every if isinstance(n, kind)] for kind in (Branch, Leaf))
    ends = set(leaves)
    place = {node: number for group in (branches, leaves) for number, node in enumerate(group)}
    rows = [
        (b.feature, b.nan_true, place[b.true], place[b.false], b.true in ends, b.false in ends)
        for b in branches
    ]
    names = "featureids missing_value_tracks_true truenodeids falsenodeids trueleafs falseleafs"
    attributes |= _columns("nodes", names, rows)
    ids, weights = zip(*(vote for leaf in leaves for vote in leaf.votes.items()), strict=True)
    tensors = {
        "nodes_modes": np.array([list(TESTS).index(b.mode) for b in branches], np.uint8),
        "nodes_splits": np.array([0 if b.mode == "MEMBER" else b.value for b in branches], dtype),
        "leaf_weights": np.array(weights, dtype),
        "membership_values": np.array(
            [x for b in branches if b.mode == "MEMBER" for x in [*b.value, np.nan]], dtype
        ),
    }
    attributes |= {name: numpy_helper.from_array(array) for name, array in tensors.items()}
    roots = [place[root] for root in trees]
    return ml_node(
        "TreeEnsemble", n_targets=targets, tree_roots=roots, leaf_targetids=ids, **attributes
    )


def stump(true, false, threshold=0.0, feature=0):
    return Branch(feature, "LEQ", threshold, False, Leaf(true), Leaf(false))


def _columns(prefix, names, rows):
    columns = zip(names.split(), zip(*rows, strict=True), strict=True)
    return {f"{prefix}_{name}": [x + 0 if x in (0, 1) else x for x in c] for name, c in columns}
