"""A run of CPU kernels, compiled once for all sizes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from onnxjit.executable.code import ObjectCode
from onnxjit.executable.program import Segment, Summary
from onnxjit.ir.types import Array

if TYPE_CHECKING:
    from onnxjit.ir.views import BoundsCheck


class Routines(NamedTuple):
    """The native code that runs any segment."""

    plan: ObjectCode
    drive: ObjectCode
    enter: ObjectCode
    serve: ObjectCode


class Link(NamedTuple):
    """A word of the template, to which loading adds the address of code or of weights."""

    position: int
    item: ObjectCode | Array


class CpuStep(NamedTuple):
    """What reports and errors need of a step in the template."""

    position: int
    node: Summary
    strategy: str
    check: BoundsCheck | None  # which says why its kernel failed


@dataclass(frozen=True, eq=False)
class CpuSegment(Segment):
    """A plan with its sizes left open, and the formulas that fill them in. See `layout`."""

    template: Array
    first_symbol: int  # the position of the first of `needs`
    formulas: Array
    links: tuple[Link, ...]
    steps: tuple[CpuStep, ...]
    routines: Routines
