"""The small GPU kernels: checks, running totals, and the moves and jumps of control flow.

A check or a jump answers the host by setting ANSWER, a word of host memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from onnxjit.codegen import render
from onnxjit.codegen.cuda.loops import THREADS
from onnxjit.codegen.cuda.source import GpuSource, Launch, Setting
from onnxjit.codegen.kernel import Address
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.jumps import Jump
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import INT64, TensorType

ANSWER = Value(TensorType(INT64, ()))


def check_launch(node: Node, limit: Size, setting: Setting) -> Launch:
    source, count = GpuSource(setting, THREADS), node.inputs[0].tensor.size
    (indices,), bound = _pointers(source, *node.inputs), source.size(limit)
    with (
        _each(source, count) as item,
        source.block(f"if not -{bound} <= load({indices}, {source.index(item)}) < {bound}"),
    ):
        source.line(f"store({_pointers(source, ANSWER)[0]}, 0, 1)")
    return source.launch("check", _blocks(source, count))


def accumulate_launch(node: Node, operation: str, setting: Setting) -> Launch:
    source, (count, rows, width), dtype = (
        GpuSource(setting, THREADS),
        node.output.shape,
        node.output.dtype,
    )
    x, y = _pointers(source, node.inputs[0], node.output)
    with _each(source, count * width) as item:
        total = source.let("total", render.identity(operation, dtype))
        with source.loop("row", rows) as row:
            at = source.index((item // width * rows + row) * width + item % width)
            source.line(
                f"{total} = {render.operation(operation, dtype, [total, f'load({x}, {at})'])}"
            )
            source.line(f"store({y}, {at}, {total})")
    return source.launch("accumulate", _blocks(source, count * width))


def move_launch(node: Node, setting: Setting) -> Launch:
    source, count = GpuSource(setting, THREADS), node.inputs[0].tensor.size
    x, row, y = _pointers(source, *node.inputs, node.output)
    with _each(source, count) as item:
        at = source.index(item)
        source.line(f"store({y}, load({row}, 0) * {source.size(count)} + {at}, load({x}, {at}))")
    return source.launch("move", _blocks(source, count))


def jump_launch(node: Node, op: Jump, setting: Setting) -> Launch:
    source = GpuSource(setting, 1)
    trip, trips, going, answer = _pointers(source, *node.inputs, ANSWER)
    if op.step:
        source.line(f"store({trip}, 0, load({trip}, 0) + {op.step})")
    onward = f"load({going}, 0) & (load({trip}, 0) < load({trips}, 0))"
    source.line(f"store({answer}, 0, ({onward}) == {op.when})")
    return source.launch("repeat" if op.when else "skip", 1)


def _pointers(source: GpuSource, *values: Value) -> list[str]:
    return [source.pointer(Address(value), "x") for value in values]


def _blocks(source: GpuSource, count: Size) -> int:
    return -(-source.number(count) // source.threads)


@contextmanager
def _each(source: GpuSource, count: Size) -> Iterator[Size]:
    item = source.counter("item", count, f"{source.threads} * block_number() + thread_number()")
    with source.block(f"if {source.index(item)} < {source.size(count)}"):
        yield item
