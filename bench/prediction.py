"""Predicts the time of a call on more cores, from its plan and a profile on one thread.

Each step is cut into chunks by the runtime's own rule, takes as long as its busiest thread, and
then pays for a barrier. Memory bandwidth is taken to grow with the cores, which flatters.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import onnxjit
from onnxjit.ir import sizes
from onnxjit.runtime.cpu import sharing
from onnxjit.runtime.cpu.segment import CpuSegment
from onnxjit.runtime.program import KernelStage


class Way(NamedTuple):
    """To do a step, in the terms of `sharing`."""

    work: int
    grain: int
    block: int
    cost: int


class Step(NamedTuple):
    ways: tuple[Way, ...]
    seconds: float  # on one thread

    def on(self, threads: int, barrier: float) -> float:
        """`barrier` is seconds for each thread that shares, since each is dealt its run in turn."""
        alone, way = self.way(1), self.way(threads)
        sharers, chunk = sharing.sharers(*way, threads), sharing.chunk(*way, threads)
        busiest = min(math.ceil(math.ceil(way.work / chunk) / sharers) * chunk / way.work, 1)
        pace = way.cost / alone.cost if alone.cost else 1
        return self.seconds * pace * busiest + barrier * sharers * (sharers > 1)

    def way(self, threads: int) -> Way:
        return min(self.ways, key=lambda way: sharing.duration(*way, threads))


def steps_of(f: onnxjit.Function, x: Any, seconds: float) -> list[Step]:
    """The steps of `f(x)`, which is all kernels, scaled so that they take `seconds` in all."""
    program, bindings = f.specializer.select([x], {})
    (stage,) = program.stages
    assert isinstance(stage, KernelStage) and isinstance(stage.segment, CpuSegment)
    plan = [
        tuple(Way(*(sizes.evaluate(n, bindings) for n in w.division)) for w in step)
        for step, _ in stage.segment.tasks
    ]
    times = [step.seconds for step in f.profile(x)]
    pairs = zip((ways for ways in plan if ways[0].work), times, strict=True)
    return [Step(ways, time * seconds / sum(times)) for ways, time in pairs]
