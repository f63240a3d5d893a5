"""Makes a forest test codes, and not the one-hot columns that they would become.

    %2: float32[N, 900] = map { float32(%1[i0, 0] == i1) }     %2 = map { float32(%1[i0, 0]) }
    %3: float32[N, 904] = concat(%0, %2) axis 1                %3: float32[N, 5] = concat(%0, %2)
    %4 = forest(%3), which tests x[11] > 0.5                   %4 = forest(%3), with x[4] in {7}

A one-hot column has two values, so each node's own test is tried on both.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from onnxjit.ir import ordinals
from onnxjit.ir.forest import MAX_BYTE_LEAVES, Forest, Thresholds, Trees
from onnxjit.ir.graph import Graph, Node
from onnxjit.ir.types import Array
from onnxjit.passes.columns.groups import Tables, width
from onnxjit.passes.columns.one_hot import OneHot, maybe_one_hot, split_one_hot
from onnxjit.passes.columns.writer import TableWriter
from onnxjit.passes.dead_code import remove_dead_code
from onnxjit.passes.rewriting import Producers, rewrite

MAX_BUILT = 128  # columns, each of which the average tree tests


def one_hot_to_set_tests(graph: Graph) -> Graph:
    tables, candidates = Tables(), maybe_one_hot(graph)

    def rule(node: Node, producers: Producers) -> list[Node] | None:
        if not isinstance(node.op, Forest) or (x := node.inputs[0]) not in candidates:
            return None
        forest, feature = node.op, node.op.trees.feature
        table = tables.describe(x, producers)
        hot, others = split_one_hot(table, tables.sources)
        if hot is None or not feature.size:
            return None
        built = _worth_building(forest, hot)
        others += [group.pick(np.isin(group.places, built)) for group in table]
        others = [group for group in others if np.isin(group.places, feature).any()]
        hot = hot.pick(np.isin(hot.places, np.setdiff1d(feature, built)))
        codes, code = np.unique(hot.code, return_inverse=True)

        writer = TableWriter(node, tables.sources)
        parts = [writer.matrix(group) for group in others]
        if codes.size:
            parts.append(writer.columns(len(codes), writer.cells(codes).cast(x.dtype)))
        kept = np.concatenate([hot.places[:0], *(group.places for group in others)])
        moved, which = np.full((2, width(x.shape)), -1)
        moved[kept], moved[hot.places] = np.arange(len(kept)), len(kept) + code
        which[hot.places] = np.arange(len(hot.places))

        trees, tests = _on_codes(forest, hot, which[feature])
        trees = dataclasses.replace(trees, feature=moved[feature])
        writer.emit(dataclasses.replace(forest, trees=trees, tests=tests), writer.join(parts))
        return writer.nodes

    return remove_dead_code(rewrite(graph, rule))


def _worth_building(forest: Forest, hot: OneHot) -> Array:
    """The most tested columns of trees that are walked, where a set test takes two steps."""
    trees = forest.trees
    if forest.leaf_counts(MAX_BYTE_LEAVES + 1)[trees.roots].max() <= MAX_BYTE_LEAVES:
        return hot.places[:0]
    places, tests = np.unique(trees.feature[np.isin(trees.feature, hot.places)], return_counts=True)
    chosen = np.argsort(-tests, kind="stable")[:MAX_BUILT]
    return places[chosen[tests[chosen] >= len(trees.roots)]]


def _on_codes(forest: Forest, hot: OneHot, column: Array) -> tuple[Trees, Thresholds]:
    """`column` gives the one-hot column that each node reads, or -1."""
    trees, tests, is_hot = forest.trees, forest.tests, column >= 0
    assert isinstance(tests, Thresholds)
    on, off = (_goes_right(trees, tests, np.append(x, 0)[column]) for x in (hot.on, hot.off))
    trees = trees.swapped(is_hot & off)
    trees = dataclasses.replace(trees, nan_right=trees.nan_right & ~is_hot)  # no code is NaN

    sets, stays = np.flatnonzero(is_hot & (on != off)), ~is_hot[tests.owner]
    member = ordinals.ordinal(hot.member[column[sets]].astype(tests.dtype))
    return trees, Thresholds(
        tests.dtype,
        np.where(is_hot, ordinals.infinity(tests.dtype), tests.threshold),  # which never holds
        np.concatenate([tests.owner[stays], sets]),
        np.concatenate([tests.low[stays], member - 1]),
        np.concatenate([tests.high[stays], member]),
    )


def _goes_right(trees: Trees, tests: Thresholds, x: Array) -> Array:
    """Whether each node's test holds for its own element of `x`."""
    with np.errstate(over="ignore"):
        key = ordinals.ordinal(x.astype(tests.dtype))
    inside = (tests.low < key[tests.owner]) & (key[tests.owner] <= tests.high)
    is_member = np.bincount(tests.owner[inside], minlength=len(key)) > 0
    holds = np.where(tests.is_set(), is_member, key > tests.threshold)
    return np.where(np.isnan(x), trees.nan_right, holds)
