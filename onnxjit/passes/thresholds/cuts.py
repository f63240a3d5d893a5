"""Reduces every comparison to `ordinal > cut` or a set of intervals, in the input's precision.

    x > t      right if ordinal > the last float at or below t
    x >= t     right if ordinal > the last float below t
    x <= t     as x > t, and x < t as x >= t, with the children swapped
    x == t     right if the ordinal is in the interval between those two floats
    x != t     as x == t, with the children swapped

NaN keeps going to the same child.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from onnxjit.ir import ordinals
from onnxjit.ir.forest import Comparisons, Cuts, Forest, Mode
from onnxjit.ir.graph import Graph, Node
from onnxjit.passes.rewriting import Producers, rewrite


def reduce_to_cuts(graph: Graph) -> Graph:
    return rewrite(graph, _reduce)


def _reduce(node: Node, _: Producers) -> list[Node] | None:
    forest = node.op
    if not isinstance(forest, Forest) or not isinstance(forest.tests, Comparisons):
        return None
    dtype, mode, threshold = node.inputs[0].dtype, forest.tests.mode, forest.tests.threshold

    ordered = (mode <= Mode.GT) & ~np.isnan(threshold)
    at_threshold_is_above = (mode == Mode.LT) | (mode == Mode.GTE)
    cut = ordinals.at_most(threshold, dtype)
    cut[at_threshold_is_above] = ordinals.below(threshold[at_threshold_is_above], dtype)
    cut[~ordered] = ordinals.infinity(dtype)  # never holds, like a NaN threshold or an empty set

    equalities = np.flatnonzero(((mode == Mode.EQ) | (mode == Mode.NEQ)) & ~np.isnan(threshold))
    owner = np.concatenate([equalities, forest.tests.member_node])
    member = np.concatenate([threshold[equalities], forest.tests.member])
    low, high = ordinals.below(member, dtype), ordinals.at_most(member, dtype)
    possible = low < high

    trees = forest.trees.swapped((ordered & (mode <= Mode.LT)) | (mode == Mode.NEQ))
    tests = Cuts(dtype, cut, owner[possible], low[possible], high[possible])
    return [dataclasses.replace(node, op=dataclasses.replace(forest, trees=trees, tests=tests))]
