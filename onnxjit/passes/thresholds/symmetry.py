"""Recognises symmetric trees, such as CatBoost's, in which all nodes of a level have one test.

if a: (if b: 3 else: 2)          leaf = 2 * a + b
else: (if b: 1 else: 0)
"""

from __future__ import annotations

import numpy as np

from onnxjit.ir.forest import MAX_BYTE_LEAVES, MAX_LEVELS, Symmetry, Thresholds, Trees
from onnxjit.ir.types import Array


def symmetry(trees: Trees, tests: Thresholds) -> Symmetry | None:
    """None unless every tree is symmetric. Most other forests are found out on the second level."""
    count = len(trees.roots)
    if not count or np.bincount(tests.owner).max(initial=0) > 1:
        return None
    low, high = tests.threshold.copy(), tests.threshold.copy()  # which differ only in a set
    low[tests.owner], high[tests.owner] = tests.low, tests.high
    nodes, leaves = np.full((count, MAX_LEVELS), -1), dict[int, Array]()
    growing, level = np.arange(count), trees.roots[:, None]
    for depth in range(MAX_LEVELS + 1):
        if not _is_uniform(level < 0):
            return None
        has_ended = level[:, 0] < 0
        leaves.update(zip(growing[has_ended].tolist(), ~level[has_ended], strict=True))
        growing, level = growing[~has_ended], level[~has_ended]
        if not growing.size:
            return Symmetry(nodes, [leaves[tree] for tree in range(count)])
        # Shared subtrees are unfolded only as far as they would be for any other sweep.
        is_small = 2 * level.size <= max(MAX_BYTE_LEAVES * count, len(trees.left) + count)
        parts = (part[level] for part in (trees.feature, low, high, trees.nan_right))
        if depth == MAX_LEVELS or not is_small or not all(map(_is_uniform, parts)):
            break
        nodes[growing, depth] = level[:, 0]
        level = np.stack([trees.left[level], trees.right[level]], axis=2).reshape(len(level), -1)
    return None


def _is_uniform(rows: Array) -> bool:
    return bool((rows == rows[:, :1]).all())
