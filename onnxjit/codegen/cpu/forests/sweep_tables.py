"""Flattens a binned forest for the sweep, which visits every node and never branches.

Number a tree's leaves from the left, and follow the leftmost leaf that a row can still reach. Visit
the nodes, parents first. Where that leaf is the node's own leftmost and the test holds, it jumps
over the leaves of the left child. After the last node it is the row's leaf.

The state is that leaf's number less that of the node's leftmost, in a byte that wraps. It is 0 for
rows at the node and at least the jump for all others, so a maximum moves the right rows alone.

A symmetric tree needs less: one move for each level, which sets a bit of the state. It is swept as
two trees if it has more levels than a byte has bits.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnxjit.ir.forest import MAX_LEVELS, Forest, Symmetry
from onnxjit.ir.types import Array

# Up to this size, a symmetric tree's leaves are picked from registers, and past it from memory.
MAX_PERMUTED_BYTES = 1024


class Moves(NamedTuple):
    """What finds each tree's leaf."""

    starts: Array  # each tree's first move, then the total
    column: Array  # a move: where byte[column] & mask >= least ...
    mask: Array
    least: Array
    jump: Array  # ... the state becomes at least this, or in a symmetric tree gains this bit
    shift: Array | None  # and then this is added, for the next move


class Votes(NamedTuple):
    """What each leaf of a small tree gives to one target."""

    starts: Array  # each target's first vote, then the total
    voter: Array  # a vote's tree
    values: Array  # [votes, leaves]


class WideVotes(NamedTuple):
    """What each leaf of a symmetric tree of any size gives to a span of targets."""

    starts: Array  # each span's first vote, then the total
    voters: Array  # [votes, 2]: the trees that give the low and the high byte of a leaf's number
    firsts: Array  # each vote's first row of values
    values: Array  # [leaves of all votes, span]


def sweep_tables(forest: Forest) -> tuple[Moves, Votes | WideVotes]:
    return _by_level(forest, forest.symmetry) if forest.symmetry else _by_node(forest)


def _by_node(forest: Forest) -> tuple[Moves, Votes]:
    trees, count = forest.trees, len(forest.trees.roots)
    under = forest.leaf_counts(most=1 << 30)

    # Unfold all trees at once, a level at a time. A shared subtree appears once for each parent.
    levels = [(np.arange(count), trees.roots, np.zeros(count, np.int64))]
    while (levels[-1][1] >= 0).any():
        tree, node, here = (column[levels[-1][1] >= 0] for column in levels[-1])
        children = np.concatenate([trees.left[node], trees.right[node]])
        places = np.concatenate([here, here + under[trees.left[node]]])
        levels.append((np.tile(tree, 2), children, places))
    tree, code, here = map(np.concatenate, zip(*levels, strict=True))

    leaf = code < 0
    branches = np.flatnonzero(~leaf)[np.argsort(tree[~leaf], kind="stable")]
    tested, terms = _terms(forest, code[branches])
    moves = branches[tested]
    starts = np.searchsorted(tree[moves], np.arange(count + 1))
    jump = under[trees.left[code[moves]]]
    shift = -np.diff(here[moves], append=0) % 256  # every tree starts at 0
    return Moves(starts, *terms, jump, shift), _votes(forest, tree[leaf], here[leaf], ~code[leaf])


def _by_level(forest: Forest, symmetry: Symmetry) -> tuple[Moves, Votes | WideVotes]:
    count, sizes = len(symmetry.leaves), np.array(list(map(len, symmetry.leaves)))
    tree, level = np.nonzero(symmetry.nodes >= 0)
    byte, bit = np.divmod(np.bincount(tree, minlength=count)[tree] - 1 - level, MAX_LEVELS // 2)

    # After the trees come the high bytes of the deep ones, and then an empty one for the others.
    deep = np.unique(tree[byte > 0])
    high = np.full(count, count + len(deep))
    high[deep] = count + np.arange(len(deep))
    swept = np.where(byte, high[tree], tree)
    order = np.argsort(swept, kind="stable")
    tested, terms = _terms(forest, symmetry.nodes[tree, level][order])
    starts = np.searchsorted(swept[order][tested], np.arange(count + len(deep) + 2))
    moves = Moves(starts, *terms, 1 << bit[order][tested], None)

    if sizes.max() * forest.leaves.values[0].nbytes > MAX_PERMUTED_BYTES:
        return moves, _wide_votes(forest, symmetry, high)
    owner = np.repeat(np.arange(count), sizes)
    path = np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]
    return moves, _votes(forest, owner, path, np.concatenate(symmetry.leaves))


def _terms(forest: Forest, nodes: Array) -> tuple[Array, tuple[Array, Array, Array]]:
    """The terms of these nodes' tests, and to which of the nodes each belongs."""
    bins = forest.bins
    assert bins is not None
    first, end = (np.searchsorted(bins.term_node, nodes + step) for step in (0, 1))
    tested = np.repeat(np.arange(len(nodes)), end - first)
    term = np.arange(len(tested)) + (end - np.cumsum(end - first))[tested]
    return tested, (bins.term_column[term], bins.term_mask[term], bins.term_least[term])


def _votes(forest: Forest, tree: Array, number: Array, leaf: Array) -> Votes:
    """From each leaf's tree, and its number there."""
    values, most = forest.leaves.values, 1 << int(number.max()).bit_length()
    votes = np.full((len(forest.trees.roots), values.shape[1], most), forest.nothing, values.dtype)
    votes[tree, :, number] = values[leaf]
    voter, offset = np.nonzero((votes != forest.nothing).any(axis=2))
    target = forest.leaves.first[voter] + offset
    order = np.argsort(target, kind="stable")
    starts = np.searchsorted(target[order], np.arange(forest.targets + 1))
    return Votes(starts, voter[order], votes[voter[order], offset[order]])


def _wide_votes(forest: Forest, symmetry: Symmetry, high: Array) -> WideVotes:
    values, sizes = forest.leaves.values, np.array(list(map(len, symmetry.leaves)))
    span = min(1 << (values.shape[1] - 1).bit_length(), 8)
    values = np.pad(values, [(0, 0), (0, -values.shape[1] % span)], constant_values=forest.nothing)
    values = values.reshape(len(values), -1, span).swapaxes(0, 1)[
        :, np.concatenate(symmetry.leaves)
    ]
    piece, tree = np.indices((len(values), len(sizes))).reshape(2, -1)
    firsts = piece * sizes.sum() + (np.cumsum(sizes) - sizes)[tree]
    target = forest.leaves.first[tree] + piece * span
    order = np.argsort(target, kind="stable")
    starts = np.searchsorted(target[order], np.arange(0, forest.targets + span, span))
    voters = np.stack([tree, high[tree]], axis=1)
    return WideVotes(starts, voters[order], firsts[order], values.reshape(-1, span))
