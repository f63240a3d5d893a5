"""Flattens a ranked forest for the sweep, which visits every node and never branches.

Number a tree's leaves from the left, and follow the leftmost leaf that a row can still reach. Visit
the nodes, parents first. Where that leaf is the node's own leftmost and the test holds, it jumps
over the leaves of the left child. After the last node it is the row's leaf.

The state is that leaf's number less that of the node's leftmost, in a byte that wraps. It is 0 for
rows at the node and at least the jump for all others, so a maximum moves the right rows alone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnxjit.ir.forest import Forest
from onnxjit.ir.types import Array


class SweepTables(NamedTuple):
    move_starts: Array  # each tree's first move, then the total
    column: Array  # a move: where byte[column] & mask >= least ...
    mask: Array
    least: Array
    jump: Array  # ... the state becomes at least this
    shift: Array  # and then this is added, for the next move
    vote_starts: Array  # each target's first vote, then the total
    voter: Array  # a vote's tree
    vote_values: Array  # [votes, leaves]: what each leaf of that tree gives to the target


def sweep_tables(forest: Forest) -> SweepTables:
    trees, ranks = forest.trees, forest.ranks
    assert ranks is not None
    count = len(trees.roots)
    under = forest.leaf_counts(most=1 << 30)

    # Unfold all trees at once, a level at a time. A shared subtree appears once for each parent.
    levels = [(np.arange(count), trees.roots, np.zeros(count, np.int64))]
    while (levels[-1][1] >= 0).any():
        tree, node, here = (column[levels[-1][1] >= 0] for column in levels[-1])
        children = np.concatenate([trees.left[node], trees.right[node]])
        places = np.concatenate([here, here + under[trees.left[node]]])
        levels.append((np.tile(tree, 2), children, places))
    tree, code, here = map(np.concatenate, zip(*levels, strict=True))

    leaf, values = code < 0, forest.leaves.values
    most = 1 << int(under[trees.roots].max() - 1).bit_length()
    votes = np.full((count, values.shape[1], most), forest.nothing, values.dtype)
    votes[tree[leaf], :, here[leaf]] = values[~code[leaf]]
    voter, offset = np.nonzero((votes != forest.nothing).any(axis=2))
    target = forest.leaves.first[voter] + offset
    by_target = np.argsort(target, kind="stable")

    branches = np.flatnonzero(~leaf)[np.argsort(tree[~leaf], kind="stable")]
    first_term = np.searchsorted(ranks.term_node, np.arange(len(trees.left) + 1))
    terms = np.diff(first_term)[code[branches]]
    moves = np.repeat(branches, terms)
    term = (
        first_term[code[moves]] + np.arange(len(moves)) - np.repeat(terms.cumsum() - terms, terms)
    )
    return SweepTables(
        move_starts=np.searchsorted(tree[moves], np.arange(count + 1)),
        column=ranks.term_column[term],
        mask=ranks.term_mask[term],
        least=ranks.term_least[term],
        jump=under[trees.left[code[moves]]],
        shift=-np.diff(here[moves], append=0) % 256,  # every tree starts at 0
        vote_starts=np.searchsorted(target[by_target], np.arange(forest.targets + 1)),
        voter=voter[by_target],
        vote_values=votes[voter[by_target], offset[by_target]],
    )
