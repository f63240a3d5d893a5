"""A compiled program, as boxes to draw."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from onnxjit.ir.graph import Node, Value
from onnxjit.ir.structure import Control
from onnxjit.runtime.explain import host_action
from onnxjit.runtime.program import HostStage, KernelStage, Program
from onnxjit.support.drawing import Box


def boxes(program: Program, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> list[Box]:
    """`inputs` and `outputs` are the names of its ports, if they have any."""
    steps: list[Box] = []
    for stage in program.stages:
        if isinstance(stage, KernelStage):
            strategies = {y: how for node, how in stage.segment.strategies() for y in node.outputs}
            if stage.on_host:
                steps += [_box("host", host_action(node), node) for node in stage.nodes]
            else:
                steps += _kernels(stage.nodes, strategies)
        elif isinstance(stage, HostStage):
            regions = list(stage.regions.items())
            regions += [("the rest", p) for _, p in (stage.rest.variants if stage.rest else ())]
            inner = [(title, boxes(region)) for title, region in regions]
            steps.append(_box("host", host_action(stage.node), stage.node)._replace(regions=inner))
    return [
        *(Box("port", lines, writes=[x]) for x, lines in _ports(program.inputs, inputs)),
        *steps,
        *(Box("port", lines, reads=[y]) for y, lines in _ports(program.outputs, outputs)),
    ]


def _ports(values: Sequence[Value], names: Sequence[str]) -> Iterator[tuple[Value, list[str]]]:
    for value, name in zip(values, names or [""] * len(values), strict=True):
        yield value, [name, str(value.type)]


def _kernels(nodes: Iterable[Node], strategies: Mapping[Value, str]) -> Iterator[Box]:
    for node in nodes:
        name = node.op.mnemonic
        if isinstance(node.op, Control):
            inner = [(k, [*_kernels(g.nodes, strategies)]) for k, g in node.op.regions().items()]
            yield _box("kernel", name, node)._replace(regions=inner)
        elif action := next(filter(None, map(strategies.get, node.outputs)), None):
            yield _box("fused kernel" if len(node.origins) > 1 else "kernel", action, node)
        else:
            yield _box("node", f"{name} in place", node)


def _box(kind: str, action: str, node: Node) -> Box:
    title = action if kind == "node" else f"{kind}: {action}"
    results = ", ".join(str(value.type) for value in node.outputs)
    return Box(kind, [title, results, *node.origins], node.inputs, node.outputs)
