"""A compiled graph: runs of kernels, and the steps in Python between them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from onnxjit.executable.code import ObjectCode
from onnxjit.executable.target import Target
from onnxjit.ir.graph import Primitive, Value
from onnxjit.ir.guard import Guard
from onnxjit.ir.sizes import Size, Symbol

if TYPE_CHECKING:
    from onnxjit.ir.structure import BreakPoint


class Executable(NamedTuple):
    """One variant of a model: a program that is right for every call that passes its guard."""

    target: Target
    guard: Guard
    program: Program
    reason: str = "the likeliest call"  # for which it was compiled


class Program(NamedTuple):
    """Stages in the order that they run. Every output is made by one of them."""

    inputs: tuple[Value, ...]
    stages: tuple[Stage, ...]
    outputs: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Stage:
    """What Python does with one call."""

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    needs: tuple[Symbol, ...]  # the sizes that must be known before it runs


@dataclass(frozen=True, eq=False)
class Summary:
    """What reports say of a node. It holds none of the node's weights."""

    mnemonic: str
    origins: tuple[str, ...]  # the ONNX nodes that it stands for
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    flops: Size
    traffic: Size  # bytes
    regions: Mapping[str, tuple[Summary, ...]]  # of control flow


@dataclass(frozen=True, eq=False)
class Segment(Stage):
    """A run of kernels with no Python between them."""

    outline: tuple[Summary, ...]


@dataclass(frozen=True, eq=False)
class HostStep(Stage):
    """A primitive that Python evaluates."""

    op: Primitive  # whose own regions are empty
    origins: tuple[str, ...]
    regions: Mapping[str, Program]
    lookup: ObjectCode | None  # the native way to do a Find

    @property
    def action(self) -> str:
        return f"{self.op.mnemonic} {self.op.describe()}".removeprefix("host ").strip()


@dataclass(frozen=True, eq=False)
class Break(Stage):
    """The rest of a model, which is compiled when a call reaches it."""

    point: BreakPoint
    origins: tuple[str, ...]

    @property
    def action(self) -> str:
        return f"graph_break until {self.point.reason} is known"
