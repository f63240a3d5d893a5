"""Predicts the time of a call on more cores, from its plan and a profile on one thread.

Each step is cut into chunks by the runtime's own rule, takes as long as its busiest thread, and
then pays for a barrier. Memory bandwidth is taken to grow with the cores, which flatters.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import onnxjit
from onnxjit.executable import layout
from onnxjit.runtime.cpu.plan import Linked
from onnxjit.runtime.cpu.stage import CpuStage


class Share(NamedTuple):
    """A step as the planner divides it."""

    work: int
    cost: int
    sharers: int
    chunk: int


class Step(NamedTuple):
    """A step that was timed."""

    share: Callable[[int], Share]  # among so many threads
    seconds: float  # on one thread

    def on(self, threads: int, barrier: float) -> float:
        """`barrier` is seconds for each thread that shares, since each is dealt its run in turn."""
        alone, (work, cost, sharers, chunk) = self.share(1), self.share(threads)
        busiest = min(math.ceil(math.ceil(work / chunk) / sharers) * chunk / work, 1)
        pace = cost / alone.cost if alone.cost else 1
        return self.seconds * pace * busiest + barrier * sharers * (sharers > 1)


def steps_of(f: onnxjit.Function, x: Any, seconds: float) -> list[Step]:
    """The steps of `f(x)`, which is all kernels, scaled so that they take `seconds` in all."""
    program, bindings = f.variants.select([x], {})
    (stage,) = program.stages
    assert isinstance(stage, CpuStage)
    segment, fields = stage.segment, (layout.WORK, layout.COST, layout.SHARERS, layout.CHUNK)

    @functools.cache
    def shares(threads: int) -> list[Share]:
        words, _ = Linked(segment, threads).fill(bindings)
        every = (Share(*(words.item(s.position + at) for at in fields)) for s in segment.steps)
        return [share for share in every if share.work]

    def share(number: int, threads: int) -> Share:
        return shares(threads)[number]

    times = [step.seconds for step in f.profile(x)]
    scale = seconds / sum(times)
    return [Step(functools.partial(share, n), time * scale) for n, time in enumerate(times)]
