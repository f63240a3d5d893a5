"""Where the values of a run of kernels lie, on any device."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from onnxjit.codegen.arena import Lifetime
from onnxjit.codegen.kernel import Address, Argument
from onnxjit.codegen.placement import find_places
from onnxjit.ir import sizes
from onnxjit.ir.builder import close, make_node, read
from onnxjit.ir.graph import Graph, Literal, Node, Value
from onnxjit.ir.jumps import Jump, Label, straighten
from onnxjit.ir.loops import Map
from onnxjit.ir.sequential import Scatter
from onnxjit.ir.views import BoundsCheck, Concat, Reshape


class Buffers:
    """A run's nodes with control flow as jumps, and which of their values share memory."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> None:
        self.outputs = tuple(outputs)
        nodes = list(straighten(_scattering_in_place(nodes, outputs)))
        made = {value for node in nodes for value in node.outputs}
        operands = dict.fromkeys(value for node in nodes for value in node.inputs)
        self.inputs = tuple(v for v in operands if v not in made and not isinstance(v, Literal))

        self._aliases: dict[Value, Value] = {}
        for node in nodes:
            is_in_place = isinstance(node.op, Scatter) and node.op.in_place
            if is_in_place or isinstance(node.op, Reshape | BoundsCheck):
                self._aliases[node.output] = self.owner(node.inputs[0])
        # The caller's arrays: kernels read the inputs and write the outputs in place.
        self.ports = {value: number for number, value in enumerate(self.inputs)}
        self.nodes = [*nodes, *self._place_outputs(made)]
        self.places = find_places(nodes, outputs)

    def owner(self, value: Value) -> Value:
        """The value whose memory `value` shares."""
        return self._aliases.get(value, value)

    def lifetimes(self, steps: Sequence[tuple[Node, Iterable[Argument]]]) -> dict[Value, Lifetime]:
        """Of the buffers that the arena holds, in order. A Label is a step too."""
        found: dict[Value, Lifetime] = {}
        for number, (_, arguments) in enumerate(steps):
            for buffer in (self.owner(a.value) for a in arguments if isinstance(a, Address)):
                if buffer not in self.ports and not isinstance(buffer, Literal):
                    first = found.get(buffer, Lifetime(number, number)).first
                    found[buffer] = Lifetime(first, number)
        tops: dict[Label, int] = {}
        for number, (node, _) in enumerate(steps):
            if isinstance(node.op, Label):
                tops[node.op] = number
            elif isinstance(node.op, Jump) and node.op.target in tops:
                found = {v: life.around(tops[node.op.target], number) for v, life in found.items()}
        return dict(sorted(found.items(), key=lambda item: item[1].first))

    def _place_outputs(self, made: set[Value]) -> Iterator[Node]:
        """Gives each output a port, and a copy if its memory is already someone else's."""
        for value in self.outputs:
            buffer = self.owner(value)
            if buffer in self.ports or buffer not in made:
                body, inputs = close(read(value, sizes.axes(len(value.shape))))
                copy = make_node(Map(value.shape, body), inputs)
                buffer = copy.output
                yield copy
            self.ports[buffer] = len(self.ports)


def _scattering_in_place(nodes: Sequence[Node], outputs: Sequence[Value]) -> Iterator[Node]:
    """A scatter need not copy a matrix that was made for it alone."""
    graph = Graph((), tuple(nodes), ())
    users, producers = graph.users(), graph.producers()

    def is_private(value: Value) -> bool:
        while value in producers and value not in outputs and len(users[value]) == 1:
            if not isinstance((source := producers[value]).op, Reshape):
                return isinstance(source.op, Map | Concat | Scatter)
            (value,) = source.inputs
        return False

    for node in nodes:
        is_scatter = isinstance(node.op, Scatter) and node.inputs.count(node.inputs[0]) == 1
        if is_scatter and is_private(node.inputs[0]):
            assert isinstance(node.op, Scatter)
            node = replace(node, op=replace(node.op, in_place=True))
        yield node
