"""Compiles a run of nodes for the CPU: its kernels, and the template of the plan that runs them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from onnxjit.codegen.arena import Lifetime, stack
from onnxjit.codegen.buffers import Buffers
from onnxjit.codegen.cpu.convolutions.separable import fuse_separable
from onnxjit.codegen.cpu.formulas import Formulas, Word
from onnxjit.codegen.cpu.objects import Objects
from onnxjit.codegen.cpu.routines import ROUTINES
from onnxjit.codegen.cpu.source import Setting
from onnxjit.codegen.cpu.steps import steps
from onnxjit.codegen.kernel import Address, Argument, Launch
from onnxjit.codegen.partition import Kernels
from onnxjit.codegen.summaries import outline, summary
from onnxjit.executable import layout
from onnxjit.executable.code import Kernel
from onnxjit.executable.cpu import CpuSegment, CpuStep, Routines
from onnxjit.executable.memory import ALIGNMENT, round_up
from onnxjit.executable.target import Target
from onnxjit.ir import sizes
from onnxjit.ir.graph import Constant, Node, Sizes, Value, symbols
from onnxjit.ir.jumps import Jump, Label
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import stored
from onnxjit.ir.views import BoundsCheck
from onnxjit.support.compiling import compiling, counted

TYPICAL_SIZE = 256  # of a symbol, when the order of the arena's buffers is chosen


class CpuOptions(NamedTuple):
    """What CPU kernels are compiled for."""

    target: Target
    threads: int  # that the kernels are tuned for. Any number can run them
    strict: bool
    use_cache: bool


class _Way(NamedTuple):
    """A launch, as one step of the template."""

    node: Node
    launch: Launch
    is_rival: bool  # of the one before it


@compiling("writing kernels")
def cpu_segment(kernels: Kernels, options: CpuOptions) -> CpuSegment:
    return _Writer(kernels, options).segment()


class _Writer:
    """A segment while it is written."""

    def __init__(self, kernels: Kernels, options: CpuOptions) -> None:
        self._kernels, self._options, self._buffers = kernels, options, Buffers(*kernels)
        self._needs = tuple(sorted(symbols(*kernels.nodes)))
        self._ways: list[_Way] = []
        self._labels: dict[Label, int] = {}  # the way that follows each
        self._objects = Objects(options.target, options.use_cache)
        for routine in ROUTINES:
            self._objects.start(routine)
        lives = self._write_kernels()

        launches = [way.launch for way in self._ways]
        lengths = (layout.STEP_HEADER + 2 * len(launch.arguments) for launch in launches)
        self._positions = list(accumulate(lengths, initial=layout.PLAN_HEADER))
        self._length = self._positions[-1] + 1
        self._formulas = Formulas(self._length, self._needs)
        self._literals: dict[Sizes, int] = {}
        self._offsets = self._write_memory(lives, launches)
        for number in range(len(self._ways)):
            self._write_step(number)

    def segment(self) -> CpuSegment:
        summarize, formulas = functools.cache(summary), self._formulas
        reported = (
            CpuStep(at, summarize(node), launch.strategy, _check(node))
            for at, (node, launch, _) in zip(self._positions, self._ways, strict=False)
        )
        return CpuSegment(
            inputs=self._buffers.inputs,
            outputs=self._buffers.outputs,
            needs=self._needs,
            outline=outline(self._kernels.nodes),
            template=formulas.template(),
            first_symbol=self._length,
            formulas=formulas.rows(),
            links=tuple(formulas.links),
            steps=tuple(reported),
            routines=Routines(*map(self._objects.code, ROUTINES)),
        )

    def _write_kernels(self) -> dict[Value, Lifetime]:
        """Starts to compile each, and gives the lifetimes of the buffers between them."""
        buffers, (target, threads, strict, _) = self._buffers, self._options
        setting = Setting(target, buffers.places, strict)
        uses: list[tuple[Node, list[Argument]]] = []
        nodes = list(fuse_separable(buffers.nodes, buffers.outputs, target, threads))
        for node in counted(nodes, "compiling step"):
            if isinstance(node.op, Label):
                self._labels[node.op] = len(self._ways)
                uses.append((node, []))
            for step in steps(node, setting):
                self._ways += (_Way(node, launch, n > 0) for n, launch in enumerate(step))
                uses.append((node, [item for launch in step for item in launch.arguments]))
                for kernel in (kernel for launch in step for kernel in launch.kernels):
                    self._objects.start(kernel)
        return buffers.lifetimes(uses)

    def _write_memory(
        self, lives: dict[Value, Lifetime], launches: Sequence[Launch]
    ) -> dict[Value, Word]:
        """Fills the plan's header, and gives each buffer's offset in the workspace."""
        formulas, ports, values = self._formulas, self._buffers.ports, list(lives)
        arguments = max((len(launch.arguments) for launch in launches), default=0)
        floor = round_up(8 * (layout.FIRST_PORT_BASE + len(ports) + arguments))

        needs, typical = [v.tensor.nbytes for v in values], dict.fromkeys(self._needs, TYPICAL_SIZE)
        order = stack(list(lives.values()), [sizes.evaluate(size, typical) for size in needs])
        offsets, ends = dict[Value, Word](), dict[int, Word]()
        for number, below in order.items():
            start = formulas.largest(map(ends.__getitem__, below)) if below else floor
            offsets[values[number]] = start
            ends[number] = formulas.total([start, self._room(needs[number])])

        covered = {number for below in order.values() for number in below}
        tops = (end for number, end in ends.items() if number not in covered)
        outputs = (self._room(value.tensor.nbytes) for value in self._buffers.outputs)
        pitch = formulas.largest(self._room(launch.scratch) for launch in launches)
        formulas.put(layout.PORTS, len(ports))
        formulas.put_amount(layout.OUTPUT_BYTES, formulas.total(outputs))
        formulas.put_amount(layout.SCRATCH, formulas.largest([floor, *tops]))
        formulas.put_amount(layout.SCRATCH_PITCH, pitch)
        return offsets

    def _room(self, size: Size) -> Word:
        """Whole cache lines. A size in a branch that is not taken may be negative."""
        word = self._formulas.size(sizes.ceil_divide(size, ALIGNMENT) * ALIGNMENT)
        return word if sizes.is_nonnegative(size) else self._formulas.largest([word])

    def _write_step(self, number: int) -> None:
        formulas, (node, launch, is_rival) = self._formulas, self._ways[number]
        at, following = self._positions[number : number + 2]
        goal = self._positions[self._labels[node.op.target]] if isinstance(node.op, Jump) else at
        header = {
            layout.HOME: -8 * at,
            layout.NEXT: 8 * (following - at),
            layout.JUMP: 8 * (goal - at),
            layout.IS_RIVAL: int(is_rival),
            layout.ARGUMENTS: len(launch.arguments),
            layout.WORK: launch.work,
            layout.GRAIN: launch.grain,
            layout.BLOCK: launch.block,
            layout.COST: launch.cost,
        }
        formulas.put_address(at + layout.KERNEL, self._objects.code(launch.kernel))
        for field, size in header.items():
            formulas.put_amount(at + field, formulas.size(size))
        for place, argument in enumerate(launch.arguments):
            self._write_argument(at + layout.STEP_HEADER + 2 * place, argument)

    def _write_argument(self, at: int, argument: Argument) -> None:
        """Its base goes at `at`, where the template has ZERO_BASE, and its offset after that."""
        formulas = self._formulas
        if isinstance(argument, Kernel):
            formulas.put_address(at + 1, self._objects.code(argument))
        elif isinstance(argument, np.ndarray):
            formulas.put_address(at + 1, argument)
        elif not isinstance(argument, Address):
            formulas.put(at + 1, formulas.size(argument))
        else:
            buffer = self._buffers.owner(argument.value)
            offset = formulas.size(argument.offset * buffer.dtype.itemsize)
            if isinstance(buffer, Constant):
                formulas.put_address(at + 1, buffer.array.view(stored(buffer.dtype)), offset)
            else:
                base, start = self._start(buffer)
                formulas.put(at, base)
                formulas.put(at + 1, formulas.total([start, offset]))

    def _start(self, buffer: Value) -> tuple[int, Word]:
        """The base of a buffer that each call places, and its offset from that."""
        if isinstance(buffer, Sizes):
            if buffer not in self._literals:
                self._literals[buffer] = self._formulas.array(buffer.contents, buffer.dtype)
            return layout.PLAN_BASE, 8 * self._literals[buffer]
        if buffer in self._offsets:
            return layout.ARENA_BASE, self._offsets[buffer]
        return layout.FIRST_PORT_BASE + self._buffers.ports[buffer], 0


def _check(node: Node) -> BoundsCheck | None:
    return node.op if isinstance(node.op, BoundsCheck) else None
