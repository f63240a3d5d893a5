"""Reads and checks the attribute lists of the tree operators, with no Python loop over nodes."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import repeat
from typing import Any

import numpy as np

from onnxjit.errors import ModelError, UnsupportedError
from onnxjit.ir.forest import Comparisons, Forest, Leaves, Mode, Trees
from onnxjit.ir.types import FLOAT32, FLOAT64, Array

Attributes = Mapping[str, Any]

MAX_LEAF_VALUES = 1 << 29

_LEAF, _NO_MODE = 7, 8
_MODES = {f"BRANCH_{mode.name}": int(mode) for mode in Mode if mode != Mode.MEMBER} | {
    "LEAF": _LEAF
}


def listed(attributes: Attributes, name: str) -> Array:
    """An attribute that may instead be given in float64, and is empty if absent."""
    return np.ravel(attributes.get(f"{name}_as_tensor", attributes.get(name, np.empty(0, int))))


def read_by_id(attributes: Attributes, prefix: str, targets: int, operation: str) -> Forest:
    """TreeEnsembleRegressor and TreeEnsembleClassifier, which name nodes by tree and id."""
    names = "treeids nodeids featureids modes values truenodeids falsenodeids"
    tree, node, feature, modes, threshold, true, false = _columns(attributes, "nodes", names)
    mode = np.fromiter(map(_MODES.get, modes, repeat(_NO_MODE)), np.int8, len(modes))
    if (mode == _NO_MODE).any():
        raise ModelError(f"nodes_modes holds the unknown mode {modes[mode.argmax()]!r}.")
    find = _Directory(tree, node)
    branch = mode != _LEAF
    code = np.where(branch, np.cumsum(branch) - 1, ~(np.cumsum(~branch) - 1))
    right = find(tree[branch], true[branch], "nodes_truenodeids")
    left = find(tree[branch], false[branch], "nodes_falsenodeids")

    parentless = np.ones(len(tree), bool)
    parentless[left] = parentless[right] = False
    roots = np.flatnonzero(parentless)
    roots = roots[np.unique(tree[roots], return_index=True)[1]]
    nan_right = _nan_flags(attributes, len(tree))[branch]
    trees = Trees(code[roots], feature[branch], code[left], code[right], nan_right)
    tests = Comparisons(mode[branch], threshold[branch].astype(FLOAT64), node[:0], np.empty(0))

    tree, node, target, weight = _columns(attributes, prefix, "treeids nodeids ids weights")
    leaf = ~code[find(tree, node, f"{prefix}_nodeids")]
    votes = leaf[leaf >= 0], target[leaf >= 0], weight[leaf >= 0]
    return _forest(trees, tests, int((~branch).sum()), votes, targets, operation)


def read_by_position(attributes: Attributes, targets: int, operation: str) -> Forest:
    """TreeEnsemble, in which branches and leaves are numbered apart."""
    names = "featureids modes splits truenodeids falsenodeids trueleafs falseleafs"
    feature, mode, threshold, true, false, *is_leaf = _columns(attributes, "nodes", names)
    target, weight = _columns(attributes, "leaf", "targetids weights")
    roots = listed(attributes, "tree_roots")
    _check_range(roots, len(feature), "tree_roots")
    _check_range(mode, len(Mode), "nodes_modes")
    children = []
    for side, child, leaf in zip(("true", "false"), (true, false), is_leaf, strict=True):
        _check_range(child, np.where(leaf, len(target), len(feature)), f"nodes_{side}nodeids")
        children.append(np.where(leaf, ~child, child))
    right, left = children
    trees = Trees(roots, feature, left, right, _nan_flags(attributes, len(feature)))

    members = listed(attributes, "membership_values").astype(FLOAT64)
    ends, testers = np.isnan(members), np.flatnonzero(mode == Mode.MEMBER)
    sets = int(ends.sum()) + (members.size > 0 and not ends[-1])
    if sets != len(testers):
        raise ModelError(f"membership_values holds {sets} sets for {len(testers)} nodes.")
    owners = testers[np.cumsum(ends)[~ends]]
    tests = Comparisons(mode, threshold.astype(FLOAT64), owners, members[~ends])
    votes = np.arange(len(target)), target, weight
    return _forest(trees, tests, len(target), votes, targets, operation)


class _Directory:
    """Finds nodes' positions from their tree and id."""

    def __init__(self, tree: Array, node: Array) -> None:
        keys = self._keys(tree, node)
        self.order = np.argsort(keys, kind="stable")
        self.keys = keys[self.order]
        if (twice := self.order[1:][self.keys[1:] == self.keys[:-1]]).size:
            raise ModelError(f"tree {tree[twice[0]]} has two nodes with id {node[twice[0]]}.")

    def __call__(self, tree: Array, node: Array, attribute: str) -> Array:
        keys = self._keys(tree, node)
        at = np.searchsorted(self.keys, keys)
        if (lost := np.flatnonzero(np.append(self.keys, -1)[at] != keys)).size:
            raise ModelError(
                f"{attribute} names node {node[lost[0]]}, which tree {tree[lost[0]]} lacks."
            )
        return self.order[at]

    @staticmethod
    def _keys(tree: Array, node: Array) -> Array:
        _check_range(tree, 1 << 31, "a list of tree ids")
        _check_range(node, 1 << 32, "a list of node ids")
        return tree << 32 | node


def _columns(attributes: Attributes, prefix: str, names: str) -> list[Array]:
    columns = {f"{prefix}_{n}": listed(attributes, f"{prefix}_{n}") for n in names.split()}
    lengths = sorted(map(len, columns.values()))
    for name, column in columns.items():
        if len(column) != (usual := lengths[len(lengths) // 2]):
            raise ModelError(f"{name} has {len(column)} entries, but its fellows have {usual}.")
    return list(columns.values())


def _nan_flags(attributes: Attributes, count: int) -> Array:
    flags = listed(attributes, "nodes_missing_value_tracks_true")
    if len(flags) not in (0, count):
        raise ModelError(f"nodes_missing_value_tracks_true has {len(flags)} entries, not {count}.")
    return flags != 0 if len(flags) else np.zeros(count, bool)


def _check_range(numbers: Array, limit: int | Array, what: str) -> None:
    if (outside := numbers[(numbers < 0) | (numbers >= limit)]).size:
        raise ModelError(f"{what} holds {outside[0]}, which is out of range.")


def _forest(
    trees: Trees,
    tests: Comparisons,
    leaves: int,
    votes: tuple[Array, Array, Array],
    targets: int,
    operation: str,
) -> Forest:
    leaf, target, weight = votes
    if sum(map(len, trees.levels)) < len(trees.feature):
        raise ModelError("a tree has a cycle: some node is its own descendant.")
    if targets < 1:
        raise ModelError("it has no targets or classes.")
    _check_range(trees.feature, 1 << 31, "nodes_featureids")
    _check_range(target, targets, "the list of target or class ids")

    first = _sole_targets(trees, leaves, leaf, target) if targets > 1 else trees.roots * 0
    width = targets if first is None else 1
    if leaves * width > MAX_LEAF_VALUES:
        raise UnsupportedError(
            f"{leaves} leaves of {width} targets are too large: the limit is {MAX_LEAF_VALUES}."
        )
    cell = leaf * width + target % width
    if operation == "add":
        values = np.bincount(cell, weight, leaves * width).astype(FLOAT64, copy=False)
    else:
        values = np.full(leaves * width, np.nan)
        (np.fmax if operation == "max" else np.fmin).at(values, cell, weight)
    table = narrowed(values).reshape(leaves, width)
    first = trees.roots * 0 if first is None else first
    return Forest(trees, tests, Leaves(table, first), targets, operation)


def narrowed(values: Array) -> Array:
    """In float32 if that loses nothing, since it halves the table."""
    with np.errstate(over="ignore"):
        narrow = values.astype(FLOAT32)
    return narrow if np.array_equal(narrow, values, equal_nan=True) else values


def _sole_targets(trees: Trees, leaves: int, leaf: Array, target: Array) -> Array | None:
    """The target of each tree, unless some tree votes for several."""
    low, high = np.full(leaves, np.iinfo(np.int64).max), np.full(leaves, -1)
    np.minimum.at(low, leaf, target)
    np.maximum.at(high, leaf, target)
    low = trees.gathered(np.minimum, low)[trees.roots]
    high = trees.gathered(np.maximum, high)[trees.roots]
    return None if (low < high).any() else np.maximum(high, 0)
