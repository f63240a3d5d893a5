"""Writes the GPU kernel of a RowwiseFusion: a block for each row, in shared memory."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from onnxjit.codegen.cuda.loops import Loop, LoopWriter, team
from onnxjit.codegen.cuda.source import MAX_SHARED, WARP, GpuSource, Launch, Setting
from onnxjit.codegen.source import View
from onnxjit.ir import sizes
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.loops import RowwiseFusion
from onnxjit.ir.matmul import Product

LONGEST_LONE_ROW = 4096  # elements; if the rows are few, longer ones are better spread out


def runs_of(node: Node) -> Iterator[list[Node]]:
    """The stages, on the node's own operands. A product has its own kernel, so it stands alone."""
    assert isinstance(node.op, RowwiseFusion)
    region = node.op.stages
    outer = dict(zip(region.inputs + region.outputs, node.inputs + node.outputs, strict=True))
    stages = (
        dataclasses.replace(s.reading(outer), outputs=(outer.get(s.output, s.output),))
        for s in region.nodes
    )
    for _, run in itertools.groupby(stages, lambda s: isinstance(s.op, Product) and s):
        yield list(run)


def rowwise_launch(
    stages: Sequence[Node], rank: int, leaving: set[Value], setting: Setting
) -> Launch | None:
    """None if the rows are too short, too long or too few for a block each."""
    loops, number = list(map(Loop.of, stages)), setting.number
    shape = loops[0].shape[:rank]
    rows = sizes.product(shape)
    longest = max(number(sizes.product(loop.shape[rank:] + loop.extents)) for loop in loops)
    if longest < WARP or (longest > LONGEST_LONE_ROW and number(rows) < setting.card.processors):
        return None

    source = GpuSource(setting, team(longest))
    row = sizes.unravel(source.counter("block", rows, "block_number()"), shape)
    held: dict[Value, View] = {}
    for stage, loop in zip(stages, loops, strict=True):
        result, inner = stage.output, loop.shape[rank:]
        count, targets = (
            sizes.product(inner),
            [source.view(result, "y")] if result in leaving else [],
        )
        if any(result in later.inputs for later in stages):
            held[result] = View(source.reserve("row", count, result.dtype), inner)
            targets.append(held[result])
        writer = LoopWriter(source, loop, lambda v: held.get(v) or source.view(v), targets)
        if loop.operation and number(count) * WARP <= number(sizes.product(loop.extents)):
            with source.loop("item", count) as item:
                writer.write_by_block(row + sizes.unravel(item, inner))
                source.line("barrier()")
        else:
            with source.loop("item", count, source.thread, source.threads) as item:
                writer.write_by_thread(row + sizes.unravel(item, inner))
            if stage is not stages[-1]:
                source.line("barrier()")
    launch = source.launch(f"{len(stages)} loops, {source.threads} threads a row", rows)
    return launch if launch.shared <= MAX_SHARED else None
