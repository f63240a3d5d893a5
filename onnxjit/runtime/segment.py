"""A run of kernels with no Python between them, compiled once for all sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnxjit.codegen.cpu.steps import steps
from onnxjit.codegen.kernel import Address, Step
from onnxjit.codegen.placement import find_places
from onnxjit.ir import sizes
from onnxjit.ir.builder import close, make_node, read
from onnxjit.ir.effort import traffic
from onnxjit.ir.graph import Literal, Node, Value
from onnxjit.ir.jumps import Jump, Label, straighten
from onnxjit.ir.loops import Map
from onnxjit.ir.sizes import Size
from onnxjit.ir.views import Check, Reshape
from onnxjit.runtime.arena import Lifetime
from onnxjit.runtime.engine import Engine


class Task(NamedTuple):
    step: Step
    node: Node
    bytes: Size  # its share of the node's

    @property
    def strategy(self) -> str:
        return " | ".join(launch.strategy for launch in self.step)


class Segment:
    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Value], engine: Engine) -> None:
        self.engine = engine
        self.outputs = tuple(outputs)
        nodes = list(straighten(nodes))
        made = {value for node in nodes for value in node.outputs}
        operands = dict.fromkeys(value for node in nodes for value in node.inputs)
        self.inputs = tuple(v for v in operands if v not in made and not isinstance(v, Literal))

        self._aliases: dict[Value, Value] = {}
        for node in nodes:
            if isinstance(node.op, Reshape | Check):
                self._aliases[node.output] = self.buffer(node.inputs[0])
        # The caller's arrays: kernels read the inputs and write the outputs in place.
        self.ports = {value: number for number, value in enumerate(self.inputs)}
        copies = list(self._place_outputs(made))

        places = find_places(nodes, outputs)
        self.tasks: list[Task] = []
        self.labels: dict[Label, int] = {}  # the task that follows each
        for node in [*nodes, *copies]:
            if isinstance(node.op, Label):
                self.labels[node.op] = len(self.tasks)
            own = steps(node, places, engine.strict)
            self.tasks += [Task(step, node, traffic(node) // len(own)) for step in own]
        kernels = (
            kernel for task in self.tasks for launch in task.step for kernel in launch.kernels
        )
        self.entries = {kernel: engine.load(kernel) for kernel in kernels}
        self.lifetimes = self._lifetimes()

    def buffer(self, value: Value) -> Value:
        """The value whose memory `value` shares."""
        return self._aliases.get(value, value)

    def _place_outputs(self, made: set[Value]) -> Iterator[Node]:
        """Gives each output a port, and a copy if its memory is already someone else's."""
        for value in self.outputs:
            buffer = self.buffer(value)
            if buffer in self.ports or buffer not in made:
                body, inputs = close(read(value, sizes.axes(len(value.shape))))
                copy = make_node(Map(value.shape, body), inputs)
                buffer = copy.output
                yield copy
            self.ports[buffer] = len(self.ports)

    def _lifetimes(self) -> dict[Value, Lifetime]:
        found: dict[Value, Lifetime] = {}
        for number, task in enumerate(self.tasks):
            for launch in task.step:
                for argument in launch.arguments:
                    if isinstance(argument, Address):
                        buffer = self.buffer(argument.value)
                        if buffer not in self.ports and not isinstance(buffer, Literal):
                            first = found.get(buffer, Lifetime(number, number)).first
                            found[buffer] = Lifetime(first, number)
        for end, task in enumerate(self.tasks):
            if isinstance(task.node.op, Jump) and (top := self.labels[task.node.op.target]) <= end:
                found = {value: life.around(top, end) for value, life in found.items()}
        return dict(sorted(found.items(), key=lambda item: item[1].first))
