"""Prepares a run of nodes for a GPU, and schedules it once a call's sizes are known."""

from __future__ import annotations

import functools
from collections.abc import MutableMapping
from typing import Any

import numpy as np

from onnxjit.codegen.arena import lay_out
from onnxjit.codegen.buffers import Buffers
from onnxjit.codegen.cuda.sequential import ANSWER
from onnxjit.codegen.cuda.source import Launch, Setting, TooLarge
from onnxjit.codegen.cuda.steps import WITHOUT_KERNELS, launches
from onnxjit.codegen.kernel import Address, Argument
from onnxjit.codegen.partition import Kernels
from onnxjit.codegen.summaries import outline, summary
from onnxjit.executable.code import Kernel
from onnxjit.executable.cuda import (
    ANSWER_WORD,
    ARENA,
    FIRST_PORT,
    MAX_ELEMENTS,
    ZERO,
    GpuCheck,
    GpuSegment,
    GpuStep,
    Grid,
    Operand,
    Schedule,
)
from onnxjit.executable.target import Card
from onnxjit.ir.batches import batch_symbol
from onnxjit.ir.graph import Constant, Graph, Literal, Node, Primitive, Value, symbols
from onnxjit.ir.jumps import Jump, Label
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.views import BoundsCheck
from onnxjit.support.compiling import compiling


def lacks(node: Node) -> bool:
    return isinstance(node.op, WITHOUT_KERNELS)


def gpu_segment(kernels: Kernels) -> GpuSegment:
    whole = Graph(Buffers(*kernels).inputs, kernels.nodes, tuple(kernels.outputs))
    needs, nodes = tuple(sorted(symbols(whole))), whole.nodes
    return GpuSegment(
        whole.inputs, whole.outputs, needs, outline(nodes), nodes, batch_symbol(whole)
    )


@compiling("writing kernels")
def schedule(
    segment: GpuSegment, bindings: Bindings, card: Card, tables: MutableMapping[Primitive, Any]
) -> Schedule | None:
    """None if a tensor is too large to index. It compiles nothing, so it is cheap to ask.

    `tables` keeps what nodes lay out, from one schedule to the next.
    """
    buffers = Buffers(segment.nodes, segment.outputs)
    try:
        return _Scheduler(buffers, Setting(card, dict(bindings), buffers.places, tables)).schedule()
    except TooLarge:
        return None


class _Scheduler:
    """A schedule while it is written."""

    def __init__(self, buffers: Buffers, setting: Setting) -> None:
        self._buffers, self._setting = buffers, setting
        self._summary = functools.cache(summary)
        self._launches: list[tuple[Node, Launch]] = []
        self._labels: dict[Label, int] = {}  # the launch that follows each
        uses: list[tuple[Node, tuple[Argument, ...]]] = []
        for node in buffers.nodes:
            if isinstance(node.op, Label):
                self._labels[node.op] = len(self._launches)
                uses.append((node, ()))
            own = [launch for launch in launches(node, setting) if launch.blocks]
            self._launches += ((node, launch) for launch in own)
            uses += ((node, launch.arguments) for launch in own)
        lives = buffers.lifetimes(uses)
        lives.pop(ANSWER, None)
        offsets, self._arena = lay_out(list(lives.values()), list(map(self._bytes, lives)))
        self._offsets = dict(zip(lives, offsets, strict=True))

    def schedule(self) -> Schedule:
        steps = tuple(self._step(*pair) for pair in self._launches)
        return Schedule(steps, self._arena, tuple(map(self._bytes, self._buffers.ports)))

    def _step(self, node: Node, launch: Launch) -> GpuStep:
        op, number = node.op, self._setting.number
        return GpuStep(
            self._summary(node),
            launch.strategy,
            launch.kernel,
            Grid(launch.blocks, launch.threads, launch.shared),
            tuple(map(self._operand, launch.arguments)),
            self._labels[op.target] if isinstance(op, Jump) else None,
            GpuCheck(op, number(node.output.tensor.size)) if isinstance(op, BoundsCheck) else None,
        )

    def _bytes(self, value: Value) -> int:
        count = self._setting.number(value.tensor.size)
        if count > MAX_ELEMENTS:
            raise TooLarge
        return count * value.dtype.itemsize

    def _operand(self, argument: Argument) -> Operand:
        assert not isinstance(argument, Kernel)
        if isinstance(argument, np.ndarray):
            return Operand(ZERO, 0, argument.nbytes, argument, is_weights=True)
        if not isinstance(argument, Address):
            return Operand(ZERO, self._setting.number(argument))
        buffer = self._buffers.owner(argument.value)
        offset = self._setting.number(argument.offset) * buffer.dtype.itemsize
        extent = self._bytes(buffer) - offset
        if buffer is ANSWER:
            return Operand(ANSWER_WORD, offset, extent)
        if isinstance(buffer, Literal):
            array = buffer.read(self._setting.bindings)
            return Operand(ZERO, offset, extent, array, isinstance(buffer, Constant))
        if buffer in self._offsets:
            return Operand(ARENA, self._offsets[buffer] + offset, extent)
        return Operand(FIRST_PORT + self._buffers.ports[buffer], offset, extent)
