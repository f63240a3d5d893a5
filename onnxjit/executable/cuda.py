"""A run of GPU kernels. Sizes choose them, so the compiler schedules it for each new set."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from onnxjit.executable.code import Kernel
from onnxjit.executable.program import Segment, Summary
from onnxjit.ir.graph import Node
from onnxjit.ir.sizes import Symbol
from onnxjit.ir.types import Array
from onnxjit.ir.views import BoundsCheck

MAX_ELEMENTS = 2**31 - 2**24  # of a tensor or a loop, so that 32 bits index it and its margins
ENTRY = "onnxjit_kernel"  # the name of the function in every cubin

# An operand is an offset from one of these bases.
ZERO, ARENA, ANSWER_WORD, FIRST_PORT = range(4)


@dataclass(frozen=True, eq=False)
class GpuSegment(Segment):
    """Nodes that wait for their sizes."""

    nodes: tuple[Node, ...]
    batch: Symbol | None  # the number of rows, if a call can be cut into several by them


class Operand(NamedTuple):
    """A kernel's argument: an address or a number."""

    base: int
    offset: int
    extent: int = 0  # bytes from it to the end of its buffer
    array: Array | None = None  # if given, the offset counts from its copy on the GPU
    is_weights: bool = False  # whether later schedules will name the same array


class Grid(NamedTuple):
    """The shape of a launch."""

    blocks: int
    threads: int
    shared: int  # bytes


class GpuCheck(NamedTuple):
    """What says why a kernel that checks indices failed."""

    op: BoundsCheck
    length: int  # of the indices, which are the first operand


class GpuStep(NamedTuple):
    """One launch."""

    node: Summary
    strategy: str
    kernel: Kernel
    grid: Grid
    operands: tuple[Operand, ...]
    jump: int | None  # the step that follows if the kernel sets its answer
    check: GpuCheck | None


class Schedule(NamedTuple):
    """A segment's launches and memory, for one set of sizes."""

    steps: tuple[GpuStep, ...]
    arena: int  # bytes
    ports: tuple[int, ...]  # bytes of each input and then of each output
