"""Merges a chain of equality tests into one set test. LightGBM's categorical splits arrive so.

if x == 1: A                     if x in {1, 4}: A
elif x == 4: A                   else: B
else: B
"""

from __future__ import annotations

import dataclasses

import numpy as np

from onnxjit.ir.forest import Forest, Thresholds, Trees
from onnxjit.ir.graph import Graph, Node
from onnxjit.ir.types import Array
from onnxjit.passes.rewriting import Producers, rewrite


def merge_set_tests(graph: Graph) -> Graph:
    return rewrite(graph, _merge)


def _merge(node: Node, _: Producers) -> list[Node] | None:
    forest = node.op
    if not isinstance(forest, Forest) or not isinstance(forest.tests, Thresholds):
        return None
    trees, tests = forest.trees, forest.tests
    before, after = _links(trees, tests.is_set())
    if not before.size:
        return None

    # Pointer doubling takes every link to the head of its chain in a few rounds.
    head = np.arange(len(trees.left))
    head[after] = before
    while (head != head[head]).any():
        head = head[head]
    ends = np.setdiff1d(after, before)
    left, nan_right = trees.left.copy(), trees.nan_right.copy()
    left[head[ends]] = trees.left[ends]
    np.logical_or.at(nan_right, head, trees.nan_right)

    kept = head == np.arange(len(head))
    number = np.cumsum(kept) - 1

    def renumbered(codes: Array) -> Array:
        return np.where(codes < 0, codes, number[np.maximum(codes, 0)])

    trees = Trees(
        renumbered(trees.roots),
        trees.feature[kept],
        renumbered(left[kept]),
        renumbered(trees.right[kept]),
        nan_right[kept],
    )
    tests = dataclasses.replace(
        tests, threshold=tests.threshold[kept], owner=number[head[tests.owner]]
    )
    return [dataclasses.replace(node, op=dataclasses.replace(forest, trees=trees, tests=tests))]


def _links(trees: Trees, is_set: Array) -> tuple[Array, Array]:
    """Set tests whose failure leads only to another on the same feature, with the same success."""
    before = np.flatnonzero(is_set & (trees.left >= 0))
    after = trees.left[before]
    codes = np.concatenate([trees.roots, trees.left, trees.right])
    parents = np.bincount(codes[codes >= 0], minlength=len(is_set))
    linked = (
        is_set[after]
        & (parents[after] == 1)
        & (trees.feature[after] == trees.feature[before])
        & (trees.right[after] == trees.right[before])
    )
    return before[linked], after[linked]
