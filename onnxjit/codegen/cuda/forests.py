"""Writes the GPU kernel of a forest, which walks the tables of `walk_tables`.

A block puts the keys of its rows in shared memory, with rows adjacent so that no banks clash. Each
row has a team of threads, which share its trees and then combine their votes. The threads of a warp
are in the same trees, so they read the same few cache lines.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnxjit.codegen import render
from onnxjit.codegen.cuda.source import GpuSource, Launch, Setting
from onnxjit.codegen.kernel import table
from onnxjit.codegen.walk_tables import grouped_roots, walk_tables
from onnxjit.ir import ordinals, sizes
from onnxjit.ir.forest import Forest, Thresholds
from onnxjit.ir.graph import Node
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import FLOAT64, INT32, INT64, Array

THREADS = 256
PATHS = 4  # trees that a thread walks in step, so that their loads overlap
MAX_KEY_BYTES = 30 << 10  # of a block, which leaves room for votes
_COMBINE = {"add": "{} + {}", "max": "max_number({}, {})", "min": "min_number({}, {})"}


class Tables(NamedTuple):
    """A forest as its GPU kernel reads it."""

    nodes: Array
    bits: int
    columns: Array  # each one's feature, and the key of its NaNs
    values: Array
    width: int  # of a leaf
    span: int  # the targets of one round
    rounds: Array  # each one's first and last tree, its place in a leaf, and its first target
    trees: int  # in the longest round


def _tables(forest: Forest) -> Tables:
    values, (roots, first) = forest.leaves.values, grouped_roots(forest, PATHS)
    span = min(1 << (values.shape[1] - 1).bit_length(), 8)
    groups = forest.targets if values.shape[1] == 1 else 1
    ends = np.searchsorted(first, range(groups + 1))
    rounds = [
        (ends[group], ends[group + 1], place, group + place)
        for group in range(groups)
        for place in range(0, values.shape[1], span)
    ]
    walk = walk_tables(forest, roots)
    values = np.pad(values, [(0, 1), (0, -values.shape[1] % span)], constant_values=forest.nothing)
    return Tables(
        nodes=table(walk.nodes),
        bits=walk.bits,
        columns=table(np.stack([walk.feature, walk.nan_key], 1), INT64),
        values=table(values),
        width=values.shape[1],
        span=span,
        rounds=table(np.array(rounds), INT32),
        trees=int(np.diff(ends).max()),
    )


def forest_launch(node: Node, forest: Forest, setting: Setting) -> Launch:
    if forest not in setting.tables:
        setting.tables[forest] = _tables(forest)
    return _ForestWriter(node, forest, setting.tables[forest], setting).write()


class _ForestWriter:
    """Writes the kernel that walks a forest's trees."""

    def __init__(self, node: Node, forest: Forest, tables: Tables, setting: Setting) -> None:
        self.forest, self.tables, self.x, self.result = forest, tables, node.inputs[0], node.output
        self.source = GpuSource(setting, THREADS)
        self.word, self.count = tables.nodes.dtype, self.x.shape[0]
        self.columns = len(tables.columns) // 2
        fitting = MAX_KEY_BYTES // ((self.columns + 1) * self.word.itemsize)
        self.staged = fitting >= 8  # rows too wide for that are read where they lie
        # Few rows get larger teams, as long as the trees keep those busy.
        plenty = max(setting.number(self.count) // setting.card.processors, 1)
        rows = max(plenty, THREADS * PATHS // max(tables.trees, 1))
        rows = min(rows, THREADS, fitting if self.staged else THREADS)
        self.rows = 1 << rows.bit_length() - 1
        self.team = THREADS // self.rows

    def write(self) -> Launch:
        source, tables, thread = self.source, self.tables, self.source.index(self.source.thread)
        source.line(
            f"own, member = {thread} & {self.rows - 1}, {thread} >> {self.rows.bit_length() - 1}"
        )
        source.line(f"row = {self.rows} * block_number() + own")
        source.line(
            f"start = minimum(row, {self._size(self.count - 1)}) * {self._size(self.x.shape[1])}"
        )
        if self.staged:
            self._stage_keys()
        rounds = source.pointer(tables.rounds, "rounds")
        with source.block(f"for number in range({self._size(len(tables.rounds) // 4)})"):
            source.line(f"plan = int64(load({rounds}, 4 * number, 4))")
            nothing = render.constant(self.forest.nothing, FLOAT64)
            source.line(
                f"total = splat({nothing}, {tables.span})"
                if tables.span > 1
                else f"total = {nothing}"
            )
            source.line(f"tree = lane(plan, 0) + {PATHS} * member")
            with source.block("while tree < lane(plan, 1)"):
                self._walk()
                source.line(f"tree += {PATHS * self.team}")
            self._combine_votes(thread)
            self._store()
        blocks = sizes.ceil_divide(self.count, self.rows)
        return source.launch(f"walk, {self.rows} rows a block", blocks)

    def _size(self, size: Size) -> str:
        """Even a fixed one is an argument, so that forests share kernels."""
        return self.source.size(self.source.setting.parameter(self.source.number(size)))

    def _key(self, column: str) -> str:
        """Of a column from 0, as it is in the table."""
        source, tests = self.source, self.forest.tests
        assert isinstance(tests, Thresholds)
        entry = source.let(
            "entry", f"load({source.pointer(self.tables.columns, 'columns')}, 2 * ({column}), 2)"
        )
        value = f"load({source.view(self.x).name}, start + lane({entry}, 0))"
        key = source.let("key", f"int64(ordinal({tests.dtype}({value})))")
        known = f"where({key} > {ordinals.infinity(tests.dtype)}, lane({entry}, 1), {key})"
        return f"{self.word}({known} ^ {-1 << 8 * self.word.itemsize - 1})"

    def _stage_keys(self) -> None:
        source, rows = self.source, self.rows
        self.keys = source.reserve(
            "keys", source.setting.parameter((self.columns + 1) * rows), self.word
        )
        with source.block("if member == 0"):
            source.line(f"store({self.keys}, own, 0)")
        with source.block(f"for column in range(member, {self._size(self.columns)}, {self.team})"):
            source.line(f"store({self.keys}, {rows} * (column + 1) + own, {self._key('column')})")
        source.line("barrier()")

    def _walk(self) -> None:
        source, tables, paths = self.source, self.tables, range(PATHS)
        nodes, values = (
            source.pointer(tables.nodes, "nodes"),
            source.pointer(tables.values, "values"),
        )
        for path in paths:
            source.line(f"at{path} = tree + {path}")
        with source.block("while True"):
            for path in paths:
                source.line(f"node{path} = load({nodes}, 2 * at{path}, 2)")
                source.line(f"link{path} = int64(lane(node{path}, 1))")
                source.line(f"column{path} = link{path} & {(1 << tables.bits) - 1}")
            with source.block(f"if {' | '.join(f'column{path}' for path in paths)} == 0"):
                source.line("break")
            for path in paths:
                if self.staged:
                    key = f"load({self.keys}, {self.rows} * column{path} + own)"
                else:
                    key = self._key(f"maximum(column{path} - 1, 0)")
                    key = f"where(column{path} > 0, {key}, {self.word}(0))"
                right = f"int64({key} > lane(node{path}, 0))"
                source.line(f"at{path} = (link{path} >> {tables.bits}) + {right}")
        width = self._size(tables.width)
        for path in paths:
            leaf = f"int64(lane(node{path}, 0)) * {width} + lane(plan, 2)"
            self._add(f"float64(load({values}, {leaf}{self._lanes()}))")

    def _combine_votes(self, thread: str) -> None:
        if self.team == 1:
            return
        source, span, lanes = self.source, self.tables.span, self._lanes()
        votes = source.reserve("votes", THREADS * span, FLOAT64)
        half = self.team
        while half := half // 2:
            with source.block(f"if within(member - {half}, {half})"):
                source.line(f"store({votes}, {span} * {thread}, total{lanes})")
            source.line("barrier()")
            with source.block(f"if member < {half}"):
                self._add(f"load({votes}, {span} * ({thread} + {half * self.rows}){lanes})")
        source.line("barrier()")

    def _store(self) -> None:
        source, targets = self.source, self._size(self.forest.targets)
        totals = source.view(self.result, "y").name
        with source.block(f"if member == 0 and row < {self._size(self.count)}"):
            for lane in range(self.tables.span):
                target = f"lane(plan, 3) + {lane}"
                with source.block(f"if {target} < {targets}"):
                    source.line(f"store({totals}, row * {targets} + {target}, lane(total, {lane}))")

    def _lanes(self) -> str:
        return f", {self.tables.span}" * (self.tables.span > 1)

    def _add(self, vote: str) -> None:
        self.source.line(f"total = {_COMBINE[self.forest.operation].format('total', vote)}")
