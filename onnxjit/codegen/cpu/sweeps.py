"""Lays out a ranked forest for the two sweeps. Costs are picoseconds, fitted with AVX-512."""

from __future__ import annotations

import numpy as np

from onnxjit.codegen.cpu import machine
from onnxjit.codegen.cpu.templates import Template
from onnxjit.codegen.kernel import Launch, table
from onnxjit.codegen.sweep_tables import sweep_tables
from onnxjit.ir import ordinals, sizes
from onnxjit.ir.forest import PLANE_BITS, RANK_CUTS, Cuts, Forest
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import INT32, INT64

BLOCK_ROWS = 4 * machine.VECTOR_BYTES
GROUP_TREES = 2 * machine.VECTOR_BYTES
MOST_VOTES_PER_TREE = 12  # past this, a walk's vector additions beat one look-up for each vote


class Sweeps:
    def __init__(self, forest: Forest, shared: Template, rows: Size) -> None:
        ranks = forest.ranks
        assert ranks is not None and isinstance(forest.tests, Cuts)
        dtype = forest.tests.dtype
        self.forest, self.dtype, self.rows = forest, dtype, rows
        self.tables = tables = sweep_tables(forest)

        # Columns go in the order of their features: (feature, search levels, the key for NaN).
        infinity, ranked = ordinals.infinity(dtype), len(ranks.rank_feature)
        feature = np.concatenate([ranks.rank_feature, ranks.plane_feature])
        is_plane = np.arange(len(feature)) >= ranked
        nan_key = np.concatenate([ranks.rank_nan_key, np.full(is_plane.sum(), infinity + 1)])
        order = np.argsort(feature, kind="stable")
        self.is_plane, self.columns = is_plane[order], len(feature)
        self.cuts = np.full((len(feature), RANK_CUTS + 1), infinity + 1)
        self.cuts[:ranked, :RANK_CUTS] = ranks.rank_cuts
        self.cuts[ranked:, : 2 * PLANE_BITS] = ranks.plane_bounds.mT.reshape(-1, 2 * PLANE_BITS)
        self.cuts = self.cuts[order]
        cut_count = (self.cuts <= infinity).sum(axis=1)
        self.levels = np.select([self.is_plane, cut_count < 16, cut_count < 64], [0, 4, 6], 8)

        self.column = np.argsort(order)[tables.column]
        self.fields = [
            tables.least,
            tables.jump,
            tables.shift,
            *[tables.mask] * int(is_plane.any()),
        ]
        leaves = max(tables.vote_values.shape[1], 32)
        self.votes = np.pad(tables.vote_values, [(0, 0), (0, leaves - tables.vote_values.shape[1])])
        self.template = shared.and_(
            LEAVES=leaves,
            FIELDS=1 + len(self.fields),
            columns=table(np.stack([feature[order], self.levels, nan_key[order]], axis=1), INT64),
            column_count=len(feature),
            vote_starts=table(tables.vote_starts, INT64),
            vote_values=table(self.votes),
        )

    def rows_in_lanes(self) -> Launch:
        tables, count = self.tables, len(self.forest.trees.roots)
        cuts = self.cuts.copy()
        for levels in 4, 6, 8:
            chosen, size = self.levels == levels, 1 << levels
            for level in range(levels):
                middles = slice((size >> level + 1) - 1, size, size >> level)
                cuts[chosen, 1 << level : 2 << level] = self.cuts[chosen, middles]
        words = [self.column * BLOCK_ROWS, *(field * 0x01010101 for field in self.fields)]
        square = machine.VECTOR_BYTES // self.dtype.itemsize
        template = self.template.and_(
            BLOCK=BLOCK_ROWS,
            HALF=BLOCK_ROWS // 2,
            QUARTER=BLOCK_ROWS // 4,
            SQUARE=square,
            LANES=2 * machine.LANES,
            cuts=table(cuts, ordinals.integer_type(self.dtype)),
            trees=table(tables.move_starts * len(words), INT64),
            tree_count=count,
            moves=table(np.stack(words, axis=1), INT32),
            voters=table(tables.voter, INT32),
        )
        passes = 3 * sizes.ceil_divide(self.rows, machine.VECTOR_BYTES) + 1  # in thirds
        row_cost = (
            100 * int(self.levels.sum() + 3 * self.columns) + 60 * len(self.votes) + self.votes.size
        )
        return Launch(
            *template.instantiate("sweep_rows", "sweep_rows"),
            strategy="sweep, rows in byte lanes",
            work=self.rows,
            cost=passes * 75 * len(words) * len(self.column) + (self.rows + 16) * row_cost,
            grain=machine.VECTOR_BYTES,
            block=BLOCK_ROWS,
            scratch=BLOCK_ROWS * (count + 1 + machine.VECTOR_BYTES + self.columns),
        )

    def trees_in_lanes(self) -> Launch | None:
        """None where a walk is quicker: each lane must find its column by a byte shuffle."""
        tables, lengths = self.tables, np.diff(self.tables.move_starts)
        count, fields = len(lengths), 1 + len(self.fields)
        if not machine.AVX2 or self.columns > 256 or len(self.votes) > MOST_VOTES_PER_TREE * count:
            return None

        # Trees of like length share a group, which takes as many steps as its longest.
        by_length = np.argsort(-lengths, kind="stable")
        lane = np.argsort(by_length)
        first_step = np.cumsum([0, *lengths[by_length[::GROUP_TREES]]])
        tree = np.repeat(np.arange(count), lengths)
        step = (
            first_step[lane[tree] // GROUP_TREES] + np.arange(len(tree)) - tables.move_starts[tree]
        )
        moves = np.zeros((first_step[-1], fields, GROUP_TREES), np.uint8)  # idle ones add 0
        moves[step, :, lane[tree] % GROUP_TREES] = np.stack([self.column, *self.fields], axis=1)

        coarse = np.where(self.is_plane[:, None], self.cuts[:, :16], self.cuts[:, 15::16])
        template = self.template.and_(
            LANES=GROUP_TREES,
            COLUMNS=max(1 << (self.columns - 1).bit_length(), 64),
            cuts=table(np.hstack([coarse, self.cuts]), ordinals.integer_type(self.dtype)),
            groups=table(first_step * fields * GROUP_TREES, INT64),
            group_count=len(first_step) - 1,
            moves=table(moves),
            voters=table(lane[tables.voter], INT32),
        )
        return Launch(
            *template.instantiate("sweep_trees", "sweep_trees"),
            strategy="sweep, trees in byte lanes",
            work=self.rows,
            cost=self.rows * (10 * moves.size + 800 * len(self.votes) + 3000 * self.columns),
            scratch=256 + count + GROUP_TREES,
        )
