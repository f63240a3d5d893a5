"""The way into the back end: from a graph that has been through the passes to an executable."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from onnxjit.codegen.cpu.objects import Objects
from onnxjit.codegen.cpu.routines import LOOKUP
from onnxjit.codegen.cpu.segment import CpuOptions, cpu_segment
from onnxjit.codegen.partition import Kernels, partition
from onnxjit.executable.program import Break, Executable, HostStep, Program, Segment, Stage
from onnxjit.ir.builder import make_node
from onnxjit.ir.graph import Graph, Node, symbols
from onnxjit.ir.guard import Guard
from onnxjit.ir.host import Host, arrays, name_of
from onnxjit.ir.jumps import needs_python
from onnxjit.ir.structure import Control, GraphBreak
from onnxjit.ir.text import Find, FindColumns

_EMPTY = Graph((), (), ())


class Accelerator(NamedTuple):
    """A device that takes the kernels, but for those that it lacks."""

    segment: Callable[[Kernels], Segment]
    lacks: Callable[[Node], bool]


@dataclass(frozen=True)
class Generator:
    """Writes the executables of one function."""

    cpu: CpuOptions
    accelerator: Accelerator | None = None

    def executable(self, graph: Graph, guard: Guard) -> Executable:
        return Executable(self.cpu.target, guard, self._program(graph))

    def _program(self, graph: Graph) -> Program:
        graph = _with_own_outputs(graph)
        stages = map(self._stage, partition(graph, self._lacks))
        return Program(graph.inputs, tuple(stages), graph.outputs)

    def _lacks(self, node: Node) -> bool:
        return self.accelerator is not None and self.accelerator.lacks(node)

    def _stage(self, part: Kernels | Node) -> Stage:
        if isinstance(part, Kernels):
            return (
                self.accelerator.segment(part) if self.accelerator else cpu_segment(part, self.cpu)
            )
        if self._lacks(part) and not needs_python(part):
            return cpu_segment(Kernels((part,), list(part.outputs)), self.cpu)
        op, needs = part.op, tuple(sorted(symbols(part).difference(part.op.binds())))
        if isinstance(op, GraphBreak):
            return Break(part.inputs, part.outputs, needs, op.point, part.origins)
        regions, lookup = {}, None
        if isinstance(op, Control):
            regions = {name: self._program(graph) for name, graph in op.regions().items()}
            op = op.with_regions(dict.fromkeys(regions, _EMPTY))
        elif isinstance(op, Find | FindColumns):
            lookup = Objects(self.cpu.target, self.cpu.use_cache).code(LOOKUP)
        return HostStep(part.inputs, part.outputs, needs, op, part.origins, regions, lookup)


def _with_own_outputs(graph: Graph) -> Graph:
    """Copies each output that is an input, a constant, or another output."""
    nodes, outputs = list(graph.nodes), []
    unclaimed = {value for node in nodes for value in node.outputs}
    for value in graph.outputs:
        if value not in unclaimed:
            nodes.append(make_node(Host(name_of(arrays.copy), {}, (value.type,)), [value]))
        outputs.append(value if value in unclaimed else nodes[-1].output)
        unclaimed.discard(value)
    return Graph(graph.inputs, tuple(nodes), tuple(outputs))
