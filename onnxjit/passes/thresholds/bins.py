"""Bins each input between its thresholds, so that it becomes a byte and 64 rows fit a register.

    x[3] > 0.5,  x[3] > 1.5           byte[0] >= 1,  byte[0] >= 2
    x[7] in {1, 4}                    byte[1] & 0b11 >= 1

Each reading of a feature gets a byte column for every 255 thresholds, and a feature gets one for
every 8 members of its sets. Only forests of small or symmetric trees are binned: other deep trees
are walked, and a walk reads too few of their thresholds to repay it.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from onnxjit.ir import ordinals
from onnxjit.ir.forest import (
    MAX_BYTE_LEAVES,
    MAX_EDGES,
    PLANE_BITS,
    Bins,
    Forest,
    Thresholds,
    Trees,
)
from onnxjit.ir.graph import Graph, Node
from onnxjit.ir.readings import readings
from onnxjit.ir.types import Array
from onnxjit.passes.rewriting import Producers, rewrite
from onnxjit.passes.thresholds.symmetry import symmetry


def bin_thresholds(graph: Graph) -> Graph:
    return rewrite(graph, _bin)


def _bin(node: Node, _: Producers) -> list[Node] | None:
    forest = node.op
    if not isinstance(forest, Forest) or not isinstance(forest.tests, Thresholds):
        return None
    is_tested = np.ones(len(forest.trees.feature), bool)
    if levels := symmetry(forest.trees, forest.tests):
        is_tested[:] = False
        is_tested[levels.nodes[levels.nodes >= 0]] = True
    elif not _has_small_trees(forest):
        return None
    bins = _bins(forest.trees, forest.tests, is_tested)
    return [dataclasses.replace(node, op=dataclasses.replace(forest, bins=bins, symmetry=levels))]


def _has_small_trees(forest: Forest) -> bool:
    roots = forest.trees.roots
    if len(forest.trees.feature) >= MAX_BYTE_LEAVES * len(roots):
        return False
    return forest.leaf_counts(MAX_BYTE_LEAVES + 1)[roots].max() <= MAX_BYTE_LEAVES


def _bins(trees: Trees, tests: Thresholds, is_tested: Array) -> Bins:
    nan, is_set = ordinals.infinity(tests.dtype) + 1, tests.is_set()

    plain = np.flatnonzero(is_tested & ~is_set)
    threshold = tests.threshold[plain]
    read = readings(trees.feature[plain], threshold, trees.nan_right[plain], tests.dtype)
    reading, bin_column, place = _pack(read.of_threshold, threshold, MAX_EDGES)
    edges = np.full((len(reading), MAX_EDGES), nan)
    edges[bin_column, place] = threshold

    with_nan = np.flatnonzero(is_tested & is_set & trees.nan_right)  # NaN is then one more member
    kept = is_tested[tests.owner]
    owner = np.concatenate([tests.owner[kept], with_nan])
    low = np.concatenate([tests.low[kept], np.full(len(with_nan), nan - 1)])
    high = np.concatenate([tests.high[kept], np.full(len(with_nan), nan)])
    intervals = np.stack([low, high], axis=1)
    interval = np.unique(intervals, axis=0, return_inverse=True)[1].ravel()
    plane_feature, plane, bit = _pack(trees.feature[owner], interval, PLANE_BITS)
    bounds = np.zeros((len(plane_feature), PLANE_BITS, 2), np.int64)
    bounds[plane, bit] = intervals
    pairs, term = np.unique(np.stack([owner, plane], axis=1), axis=0, return_inverse=True)
    masks = np.zeros(len(pairs), np.int64)
    np.bitwise_or.at(masks, term.ravel(), 1 << bit)

    term_node = np.concatenate([plain, pairs[:, 0]])
    order = np.argsort(term_node, kind="stable")
    return Bins(
        bin_feature=read.feature[reading],
        bin_nan_key=read.nan_key[reading],
        bin_edges=edges,
        plane_feature=plane_feature,
        plane_bounds=bounds,
        term_node=term_node[order],
        term_column=np.concatenate([bin_column, len(reading) + pairs[:, 1]])[order],
        term_mask=np.concatenate([np.full(len(plain), 0xFF), masks])[order],
        term_least=np.concatenate([place + 1, np.ones(len(pairs), np.int64)])[order],
    )


def _pack(group: Array, key: Array, capacity: int) -> tuple[Array, Array, Array]:
    """Fills columns with each group's distinct keys, in order.

    Gives each column's group, and each key's column and place in it.
    """
    order = np.lexsort([key, group])
    group, key = group[order], key[order]
    opens_group = np.diff(group, prepend=-1) != 0
    distinct = np.cumsum(opens_group | (key != np.roll(key, 1))) - 1
    place = (distinct - np.maximum.accumulate(np.where(opens_group, distinct, 0))) % capacity
    opens_column = (place == 0) & (np.diff(distinct, prepend=-1) != 0)
    restore = np.argsort(order)
    return group[opens_column], (np.cumsum(opens_column) - 1)[restore], place[restore]
