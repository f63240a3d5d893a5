"""Replaces thresholds by their ranks, so that inputs become bytes and 64 rows fit one register.

    x[3] > 0.5,  x[3] > 1.5           byte[0] >= 1,  byte[0] >= 2
    x[7] in {1, 4}                    byte[1] & 0b11 >= 1

Each reading of a feature gets a byte column for every 255 cuts, and a feature gets one for every 8
members of its sets. Only forests of small trees are ranked: deep trees are walked, and a walk reads
too few of their thresholds to repay it.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from onnxjit.ir import ordinals
from onnxjit.ir.forest import PLANE_BITS, RANK_CUTS, Cuts, Forest, Ranks, Trees
from onnxjit.ir.graph import Graph, Node
from onnxjit.ir.readings import readings
from onnxjit.ir.types import Array
from onnxjit.passes.rewriting import Producers, rewrite

MOST_LEAVES = 256  # a leaf's number must fit a byte too


def rank_thresholds(graph: Graph) -> Graph:
    return rewrite(graph, _rank)


def _rank(node: Node, _: Producers) -> list[Node] | None:
    forest = node.op
    if not isinstance(forest, Forest) or not isinstance(forest.tests, Cuts):
        return None
    trees = forest.trees
    if len(trees.feature) >= MOST_LEAVES * len(trees.roots):
        return None
    if forest.leaf_counts(MOST_LEAVES + 1)[trees.roots].max() > MOST_LEAVES:
        return None
    ranked = dataclasses.replace(forest, ranks=_ranks(trees, forest.tests))
    return [dataclasses.replace(node, op=ranked)]


def _ranks(trees: Trees, tests: Cuts) -> Ranks:
    nan, is_set = ordinals.infinity(tests.dtype) + 1, tests.is_set()

    plain = np.flatnonzero(~is_set)
    cut = tests.cut[plain]
    read = readings(trees.feature[plain], cut, trees.nan_right[plain], tests.dtype)
    reading, rank_column, rank = _pack(read.of_cut, cut, RANK_CUTS)
    cuts = np.full((len(reading), RANK_CUTS), nan)
    cuts[rank_column, rank] = cut

    with_nan = np.flatnonzero(is_set & trees.nan_right)  # NaN is then one more member
    owner = np.concatenate([tests.owner, with_nan])
    low = np.concatenate([tests.low, np.full(len(with_nan), nan - 1)])
    high = np.concatenate([tests.high, np.full(len(with_nan), nan)])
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
    return Ranks(
        rank_feature=read.feature[reading],
        rank_nan_key=read.nan_key[reading],
        rank_cuts=cuts,
        plane_feature=plane_feature,
        plane_bounds=bounds,
        term_node=term_node[order],
        term_column=np.concatenate([rank_column, len(reading) + pairs[:, 1]])[order],
        term_mask=np.concatenate([np.full(len(plain), 0xFF), masks])[order],
        term_least=np.concatenate([rank + 1, np.ones(len(pairs), np.int64)])[order],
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
