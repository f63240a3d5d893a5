"""Prepares a forest's tables for the strategies that suit it. A plan picks one by its row count."""

from __future__ import annotations

import math

import numpy as np

from onnxjit.codegen.cpu import machine
from onnxjit.codegen.cpu.templates import instantiate
from onnxjit.codegen.kernel import Address, Argument, Launch, Step, table
from onnxjit.codegen.sweep_tables import sweep_tables
from onnxjit.codegen.walk_tables import walk_tables
from onnxjit.ir import ordinals, sizes
from onnxjit.ir.forest import PLANE_BITS, RANK_CUTS, Forest, Ranks
from onnxjit.ir.graph import Node
from onnxjit.ir.types import INT32, INT64, Array, DType

PATHS = 12
SWEEP_BLOCK = 4 * machine.VECTOR_BYTES
WALK_BLOCK_BYTES = 1 << 18  # of keys and sums, which share the second-level cache with a tree

_COMBINE = {"add": "add", "max": "max_number", "min": "min_number"}


def forest_step(node: Node) -> Step:
    forest, (x,) = node.op, node.inputs
    assert isinstance(forest, Forest)
    constants: dict[str, object] = {
        "INFINITY": hex(ordinals.infinity(x.dtype)),
        "COMBINE": _COMBINE[forest.operation],
        "NOTHING": forest.nothing,
    }
    arguments: dict[str, Argument] = {
        "x": Address(x),
        "width": x.shape[1],
        "totals": Address(node.output),
        "targets": forest.targets,
    }
    few_rows, many_rows = _walks(node, forest, constants, arguments)
    if forest.ranks:
        many_rows = _sweep(node, forest, constants, arguments)
    return few_rows, many_rows


def _walks(
    node: Node, forest: Forest, constants: dict[str, object], arguments: dict[str, Argument]
) -> tuple[Launch, Launch]:
    trees, values, rows = forest.trees, forest.leaves.values, node.output.shape[0]

    # Group the trees by target, and fill each group with a leaf that casts no vote.
    spare = np.repeat(
        np.arange(forest.targets),
        -np.bincount(forest.leaves.first, minlength=forest.targets) % PATHS,
    )
    first_targets = np.concatenate([forest.leaves.first, spare])
    order = np.argsort(first_targets, kind="stable")
    roots = np.concatenate([trees.roots, np.full(len(spare), ~len(values))])[order]
    tables = walk_tables(forest, roots)

    width = values.shape[1]
    span = min(1 << (width - 1).bit_length(), 4 if width <= 12 else 8)
    padded = np.pad(values, [(0, 1), (0, -width % span)], constant_values=forest.nothing)
    word, pitch = tables.nodes.dtype, forest.targets + -forest.targets % span
    row_bytes = (len(tables.feature) + 1) * word.itemsize + 8 * pitch
    block = PATHS * min(max(WALK_BLOCK_BYTES // row_bytes // PATHS, 1), 85)
    constants = constants | {
        "PATHS": PATHS,
        "BITS": tables.bits,
        "UNSIGNED": f"u{word.name}",
        "LOWEST": hex(np.iinfo(word).min),
        "SPAN": span,
    }
    arguments = arguments | {
        "columns": table(np.stack([tables.feature, tables.nan_key], axis=1), word),
        "column_count": len(tables.feature),
        "nodes": table(tables.nodes),
        "tree_count": len(roots),
        "first_targets": table(first_targets[order], INT64),
        "values": table(padded),
        "leaf_width": padded.shape[1],
    }

    depth = 1.5 * math.log2(len(tables.nodes) / max(len(roots), 1) + 1)
    row_cost = int(len(roots) * (depth + width / span) * 450) + 500 * len(tables.feature)
    misses = 1 + (tables.nodes.nbytes > 1 << 20)  # a lone row finds none of a large forest in cache
    return (
        Launch(
            *instantiate("walk", "trees_in_step", constants, **arguments),
            strategy="walk, trees in step",
            work=rows,
            cost=rows * row_cost * misses,
            scratch=row_bytes + 8 * span,
        ),
        Launch(
            *instantiate("walk", "rows_in_step", constants | {"BLOCK": block}, **arguments),
            strategy="walk, rows in step",
            work=rows,
            cost=(rows + 2 * PATHS) * row_cost,
            grain=PATHS,
            scratch=block * row_bytes,
        ),
    )


def _sweep(
    node: Node, forest: Forest, constants: dict[str, object], arguments: dict[str, Argument]
) -> Launch:
    ranks, dtype, rows = forest.ranks, node.inputs[0].dtype, node.output.shape[0]
    assert ranks is not None
    tables = sweep_tables(forest)
    columns, cuts, place = _byte_columns(ranks, dtype)

    fields = [
        tables.rank,
        tables.here,
        tables.there,
        *[tables.mask] * bool(ranks.plane_feature.size),
    ]
    words = [place[tables.column] * SWEEP_BLOCK, *((field & 0xFF) * 0x01010101 for field in fields)]
    leaves = max(tables.vote_values.shape[1], 32)
    votes = np.pad(tables.vote_values, [(0, 0), (0, leaves - tables.vote_values.shape[1])])
    square = machine.VECTOR_BYTES // dtype.itemsize
    constants = constants | {
        "BLOCK": SWEEP_BLOCK,
        "SQUARE": square,
        "LANES": 2 * machine.LANES,
        "LEAVES": leaves,
        "WORDS": len(words),
    }
    kernel, ordered = instantiate(
        "sweep",
        "sweep",
        constants,
        **arguments,
        columns=table(columns, INT64),
        column_count=len(columns),
        cuts=table(cuts, ordinals.integer_type(dtype)),
        trees=table(np.stack([tables.move_starts * len(words), tables.vote_starts], axis=1), INT64),
        tree_count=len(forest.trees.roots),
        moves=table(np.stack(words, axis=1), INT32),
        vote_targets=table(tables.vote_target, INT64),
        vote_values=table(votes),
    )
    block_cost = 500 * len(words) * len(tables.column)
    row_cost = 500 * len(columns) + (30 + leaves) * len(votes)
    return Launch(
        kernel,
        ordered,
        strategy="sweep, rows in byte lanes",
        work=rows,
        cost=sizes.ceil_divide(rows, SWEEP_BLOCK) * block_cost + (rows + 16) * row_cost,
        grain=SWEEP_BLOCK,
        scratch=SWEEP_BLOCK * (1 + 8 * forest.targets + square * dtype.itemsize + len(columns)),
    )


def _byte_columns(ranks: Ranks, dtype: DType) -> tuple[Array, Array, Array]:
    """Each column's (feature, is a plane, key for NaN) and cuts, by feature; and where each went."""
    infinity, ranked = ordinals.infinity(dtype), len(ranks.rank_feature)
    feature = np.concatenate([ranks.rank_feature, ranks.plane_feature])
    is_plane = np.arange(len(feature)) >= ranked
    nan_right = np.concatenate([ranks.rank_nan_right, is_plane[ranked:]])
    columns = np.stack(
        [feature, is_plane, np.where(nan_right, infinity + 1, -infinity - 1)], axis=1
    )

    cuts = np.zeros((len(feature), RANK_CUTS + 1), np.int64)
    for level in range(8):
        cuts[:ranked, 1 << level : 2 << level] = ranks.rank_cuts[
            :, (128 >> level) - 1 :: 256 >> level
        ]
    cuts[ranked:, : 2 * PLANE_BITS] = ranks.plane_bounds.reshape(-1, 2 * PLANE_BITS)
    order = np.argsort(feature, kind="stable")
    return columns[order], cuts[order], np.argsort(order)
