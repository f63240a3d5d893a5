"""Times each step of a call."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from onnxjit.errors import printable
from onnxjit.ir import sizes
from onnxjit.ir.sizes import Bindings
from onnxjit.runtime.program import BreakStage, HostStage, LoadedProgram
from onnxjit.runtime.stage import KernelStage, LoadedStage

CALLS = 5


class StepTime(NamedTuple):
    """One step of a call. `flops` counts a product by its definition, whatever is saved."""

    strategy: str
    nodes: tuple[str, ...]
    seconds: float
    flops: int
    bytes: int  # of operands and results, each counted once


class Profile(tuple[StepTime, ...]):
    """The steps of a call, in order. It prints as a table."""

    def __repr__(self) -> str:
        total = sum(step.seconds for step in self)
        lines = [f"{'µs':>10} {'share':>6} {'GFLOP/s':>8} {'GB/s':>7}  step"]
        for strategy, nodes, seconds, work, size in self:
            rates = f"{work / seconds / 1e9:8.1f} {size / seconds / 1e9:7.1f}"
            step = printable(f"{strategy}  [{', '.join(nodes)}]")
            lines.append(f"{seconds * 1e6:10,.1f} {seconds / total:6.1%} {rates}  {step}")
        return "\n".join([*lines, f"{total * 1e6:10,.1f} in all"])


def profile(program: LoadedProgram, bindings: Bindings, inputs: Sequence[Any]) -> Profile:
    """Each step's fastest time in a few whole calls, so that caches hold what they would in use."""
    calls = [_one_call(program, bindings, inputs) for _ in range(CALLS)]
    return Profile(min(same, key=lambda step: step.seconds) for same in zip(*calls, strict=True))


def _one_call(program: LoadedProgram, bindings: Bindings, inputs: Sequence[Any]) -> list[StepTime]:
    steps: list[StepTime] = []

    def run_stage(stage: LoadedStage, bindings: Bindings, operands: Sequence[Any]) -> Sequence[Any]:
        if isinstance(stage, KernelStage):
            outputs, timed = stage.run_in_steps(bindings, operands)
            shares = Counter(timing.node for timing in timed)
            for node, strategy, runs, seconds in timed:
                counts = (sizes.evaluate(count, bindings) for count in (node.flops, node.traffic))
                work, size = (runs * count // shares[node] for count in counts)
                steps.append(StepTime(strategy, node.origins, seconds, work, size))
            return outputs
        if isinstance(stage, BreakStage):
            rest, inner = stage.rest.select(operands, bindings)
            return rest.run_with(run_stage, inner, operands)
        assert isinstance(stage, HostStage)
        start = time.perf_counter()
        outputs = stage.run(bindings, operands)
        seconds = time.perf_counter() - start
        steps.append(StepTime(f"host {stage.step.action}", stage.step.origins, seconds, 0, 0))
        return outputs

    program.run_with(run_stage, bindings, inputs)
    return steps
