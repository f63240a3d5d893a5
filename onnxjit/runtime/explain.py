"""Describes a compiled program: its steps, and the source of their kernels."""

from __future__ import annotations

from collections.abc import Iterator

from onnxjit.ir.graph import Node
from onnxjit.ir.sizes import show
from onnxjit.ir.structure import GraphBreak
from onnxjit.runtime.program import HostStage, KernelStage, Program, Specializer
from onnxjit.support.terminal import printable

MAX_ORIGINS = 8  # named for a step that stands for all the rest of a model


def explain(specializer: Specializer) -> Iterator[str]:
    return map(printable, _variants(specializer))


def _variants(specializer: Specializer) -> Iterator[str]:
    for guard, program in specializer.variants:
        assumed = " and ".join(f"{c.size} {c.relation} 0" for c in guard.conditions)
        yield f"for inputs {show(guard.types)}{f' where {assumed}' * bool(assumed)}:"
        yield from _indented(_steps(program))


def _steps(program: Program) -> Iterator[str]:
    for stage in program.stages:
        if isinstance(stage, KernelStage):
            kind = "host" if stage.on_host else "kernel"
            lines = (_line(kind, how, node) for node, how in stage.segment.strategies())
            remote = program.is_remote and not stage.on_host
            yield from _with_copies(lines, stage, program) if remote else lines
            continue
        assert isinstance(stage, HostStage)
        yield _line("host", host_action(stage.node), stage.node)
        for name, region in stage.regions.items():
            yield f"  {name}:"
            yield from _indented(_indented(_steps(region)))
        if stage.rest:
            yield from _indented(_variants(stage.rest))


def _with_copies(lines: Iterator[str], stage: KernelStage, program: Program) -> Iterator[str]:
    """Those of the program's own inputs and outputs depend on where the caller has them."""
    read = {value for other in program.stages for value in other.inputs}
    if arriving := [value.type for value in stage.inputs if value not in program.inputs]:
        yield f"copy   {show(arriving)} to the GPU"
    yield from lines
    if leaving := [value.type for value in stage.outputs if value in read]:
        yield f"copy   {show(leaving)} to the host"


def host_action(node: Node) -> str:
    return f"{node.op.mnemonic} {node.op.describe()}".removeprefix("host ").strip()


def _line(kind: str, action: str, node: Node) -> str:
    results, origins = ", ".join(str(value.type) for value in node.outputs), node.origins
    if isinstance(node.op, GraphBreak) and len(origins) > MAX_ORIGINS:
        origins = (*origins[:MAX_ORIGINS], f"{len(origins) - MAX_ORIGINS} more")
    nodes = f"  [{', '.join(origins)}]" * bool(origins)
    return f"{kind:6} {action}{f' -> {results}' * bool(results)}{nodes}"


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def sources(specializer: Specializer) -> Iterator[str]:
    for _, program in specializer.variants:
        yield from _sources(program)


def _sources(program: Program) -> Iterator[str]:
    for stage in program.stages:
        if isinstance(stage, KernelStage):
            yield from stage.segment.sources()
        elif isinstance(stage, HostStage):
            for region in stage.regions.values():
                yield from _sources(region)
            if stage.rest:
                yield from sources(stage.rest)
