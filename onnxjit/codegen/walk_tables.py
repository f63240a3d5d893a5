"""Flattens a forest for walking without branches.

A row becomes a list of keys: the ordinal of each reading of a feature (see `ir.readings`).
A node is two words, a threshold and `child << bits | column`, and its children lie side by side, so
a step is `child + (keys[column] > threshold)`. Keys and thresholds have their sign bit flipped, to
compare as unsigned. A leaf reads column 0, whose key exceeds nothing, and is its own child, so
walks that have ended stay put while others go on. In place of a threshold it holds its number.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnxjit.ir import ordinals
from onnxjit.ir.forest import Forest, Thresholds, Trees
from onnxjit.ir.readings import readings
from onnxjit.ir.types import Array


class WalkTables(NamedTuple):
    """A forest's nodes, laid out for walks without branches."""

    nodes: Array  # [slots, 2]; the roots come first, in the order asked for
    bits: int
    feature: Array  # of each column from 1 on
    nan_key: Array
    node_spans: Array  # [roots, 2]: the first and last slot under each root
    leaf_spans: Array  # and its first and last leaf


def grouped_roots(forest: Forest, paths: int) -> tuple[Array, Array]:
    """The roots in groups of `paths` that vote for the same targets, and the first target of each.

    Groups are filled with a leaf after the last, which the caller adds and which casts no vote.
    """
    values, first = forest.leaves.values, forest.leaves.first
    short = -np.bincount(first, minlength=forest.targets) % paths
    first = np.concatenate([first, np.repeat(range(forest.targets), short)])
    roots = np.concatenate([forest.trees.roots, np.full(short.sum(), ~len(values))])
    order = np.argsort(first, kind="stable")
    return roots[order], first[order]


def walk_tables(forest: Forest, roots: Array) -> WalkTables:
    """`roots` are child codes, and may name a leaf that the caller adds."""
    tests = forest.tests
    assert isinstance(tests, Thresholds)
    trees, threshold = _search_sets(forest.trees, tests, ordinals.infinity(tests.dtype) + 1)
    feature, nan_key, column = readings(trees.feature, threshold, trees.nan_right, tests.dtype)

    lead = len(roots) + len(roots) % 2  # so that no pair of children straddles a cache line
    codes = np.full(lead + 2 * len(threshold), -1)
    codes[: len(roots)] = roots
    codes[lead::2], codes[lead + 1 :: 2] = trees.left, trees.right
    bits = max(8, len(feature).bit_length())
    narrow = tests.dtype.itemsize == 4 and len(codes) << bits <= 1 << 32
    nodes = np.empty((len(codes), 2), np.uint32 if narrow else np.uint64)
    sign = -1 << 8 * nodes.itemsize - 1
    nodes[:, 0], nodes[:, 1] = ~codes, np.arange(len(codes)) << bits
    slots = np.flatnonzero(codes >= 0)
    node = codes[slots]
    nodes[slots, 0], nodes[slots, 1] = (
        threshold[node] ^ sign,
        (lead + 2 * node) << bits | column[node] + 1,
    )

    every_leaf = np.arange(len(forest.leaves.values) + 1)
    own = lead + 2 * np.arange(len(threshold))
    node_spans = [
        trees.gathered(np.minimum, np.full(len(every_leaf), len(codes)), own)[roots],
        trees.gathered(np.maximum, every_leaf * 0, own + 1)[roots],
    ]
    leaf_spans = [trees.gathered(pick, every_leaf)[roots] for pick in (np.minimum, np.maximum)]
    return WalkTables(
        nodes, bits, feature, nan_key, np.stack(node_spans, 1), np.stack(leaf_spans, 1)
    )


def _search_sets(trees: Trees, tests: Thresholds, nan: int) -> tuple[Trees, Array]:
    """Spells out each set test as a binary search among the ends of its intervals.

    A key is inside the set when it has passed an odd number of them.
    """
    if not tests.owner.size:
        return trees, tests.threshold
    intervals = np.unique(np.stack([tests.owner, tests.low, tests.high], axis=1), axis=0)
    with_nan = np.flatnonzero(tests.is_set() & trees.nan_right)
    owner = np.concatenate([intervals[:, 0], intervals[:, 0], with_nan])
    ends = np.concatenate([intervals[:, 1], intervals[:, 2], np.full(len(with_nan), nan - 1)])
    order = np.lexsort([ends, owner])
    owner, ends = owner[order], ends[order]
    sets, first, count = np.unique(owner, return_index=True, return_counts=True)

    # Each end becomes a node. The middle one of a set takes the place of the set's own node.
    number = np.full(len(ends), -1)
    number[first + count // 2] = sets
    added = len(ends) - len(sets)
    number[number < 0] = len(tests.threshold) + np.arange(added)
    feature, left, right, nan_right, threshold = (
        np.pad(column, (0, added))
        for column in (trees.feature, trees.left, trees.right, trees.nan_right, tests.threshold)
    )
    feature[number], nan_right[number], threshold[number] = trees.feature[owner], True, ends

    low, high, start = first, first + count, first
    while low.size:
        middle = (low + high) // 2
        halves = (low, middle), (middle + 1, high)
        for side, (begin, end) in zip((left, right), halves, strict=True):
            inside, node = (begin - start) % 2 == 1, owner[middle]
            outcome = np.where(inside, trees.right[node], trees.left[node])
            side[number[middle]] = np.where(
                begin < end, number.take((begin + end) // 2, mode="clip"), outcome
            )
        low, high = np.concatenate(halves, axis=1)
        low, high, start = (column[low < high] for column in (low, high, np.tile(start, 2)))
    return Trees(trees.roots, feature, left, right, nan_right), threshold
