"""Describes a compiled program: its steps, and the source of their kernels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnxjit.errors import printable
from onnxjit.ir.graph import Value
from onnxjit.ir.sizes import show
from onnxjit.runtime.program import BreakStage, HostStage, LoadedProgram, Variants
from onnxjit.runtime.stage import KernelStage

MAX_ORIGINS = 8  # named for a step that stands for all the rest of a model


def explain(variants: Variants) -> Iterator[str]:
    return map(printable, _variants(variants))


def _variants(variants: Variants) -> Iterator[str]:
    for (_, guard, _, reason), program in variants.known:
        assumed = " and ".join(map(str, guard.conditions))
        yield f"for inputs {show(guard.types)}{f' where {assumed}' * bool(assumed)}:"
        yield f"  why    {reason}"
        yield from _indented(_steps(program))


def _steps(program: LoadedProgram) -> Iterator[str]:
    for stage in program.stages:
        if isinstance(stage, KernelStage):
            lines = (_line(stage.place, how, n.outputs, n.origins) for n, how in stage.strategies())
            yield from _with_copies(lines, stage, program) if stage.is_remote else lines
        elif isinstance(stage, HostStage):
            yield _line("host", stage.step.action, stage.outputs, stage.step.origins)
            for name, region in stage.regions.items():
                yield f"  {name}:"
                yield from _indented(_indented(_steps(region)))
        elif isinstance(stage, BreakStage):
            origins = stage.step.origins
            if len(origins) > MAX_ORIGINS:
                origins = (*origins[:MAX_ORIGINS], f"{len(origins) - MAX_ORIGINS} more")
            yield _line("host", stage.step.action, stage.outputs, origins)
            yield from _indented(_variants(stage.rest))


def _with_copies(lines: Iterator[str], stage: KernelStage, program: LoadedProgram) -> Iterator[str]:
    """Copies of the program's own inputs and outputs depend on the caller, and are left out."""
    read = {value for other in program.stages for value in other.inputs}
    if arriving := [value.type for value in stage.inputs if value not in program.inputs]:
        yield f"copy   {show(arriving)} to the GPU"
    yield from lines
    if leaving := [value.type for value in stage.outputs if value in read]:
        yield f"copy   {show(leaving)} to the host"


def _line(kind: str, action: str, outputs: Sequence[Value], origins: Sequence[str]) -> str:
    results = ", ".join(str(value.type) for value in outputs)
    nodes = f"  [{', '.join(origins)}]" * bool(origins)
    return f"{kind:6} {action}{f' -> {results}' * bool(results)}{nodes}"


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def sources(variants: Variants) -> Iterator[str]:
    for variant in variants.known:
        for stage in variant.program.walk():
            if isinstance(stage, KernelStage):
                yield from stage.sources()
