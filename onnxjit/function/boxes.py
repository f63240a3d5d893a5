"""A compiled program, as boxes to draw."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from onnxjit.executable.program import Break, HostStep, Summary
from onnxjit.ir.graph import Value
from onnxjit.runtime.program import BreakStage, HostStage, LoadedProgram, inner_programs
from onnxjit.runtime.stage import KernelStage
from onnxjit.support.drawing import Box


def boxes(
    program: LoadedProgram, inputs: Sequence[str] = (), outputs: Sequence[str] = ()
) -> list[Box]:
    """`inputs` and `outputs` are the names of its ports, if they have any."""
    steps: list[Box] = []
    for stage in program.stages:
        if isinstance(stage, KernelStage):
            strategies = {y: how for node, how in stage.strategies() for y in node.outputs}
            steps += _kernels(stage.outline, strategies, stage.place)
        elif isinstance(stage, HostStage | BreakStage):
            inner = [(title, boxes(region)) for title, region in inner_programs(stage)]
            steps.append(_box("host", stage.step.action, stage.step)._replace(regions=inner))
    return [
        *(Box("port", lines, writes=[x]) for x, lines in _ports(program.inputs, inputs)),
        *steps,
        *(Box("port", lines, reads=[y]) for y, lines in _ports(program.outputs, outputs)),
    ]


def _ports(values: Sequence[Value], names: Sequence[str]) -> Iterator[tuple[Value, list[str]]]:
    for value, name in zip(values, names or [""] * len(values), strict=True):
        yield value, [name, str(value.type)]


def _kernels(nodes: Iterable[Summary], strategies: Mapping[Value, str], kind: str) -> Iterator[Box]:
    for node in nodes:
        if node.regions:
            inner = [(k, [*_kernels(own, strategies, kind)]) for k, own in node.regions.items()]
            yield _box(kind, node.mnemonic, node)._replace(regions=inner)
        elif action := next(filter(None, map(strategies.get, node.outputs)), None):
            is_fused = kind == "kernel" and len(node.origins) > 1
            yield _box("fused kernel" if is_fused else kind, action, node)
        else:
            yield _box("node", f"{node.mnemonic} in place", node)


def _box(kind: str, action: str, node: Summary | HostStep | Break) -> Box:
    title = action if kind == "node" else f"{kind}: {action}"
    results = ", ".join(str(value.type) for value in node.outputs)
    return Box(kind, [title, results, *node.origins], node.inputs, node.outputs)
