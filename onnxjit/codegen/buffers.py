"""Where the values of a run of kernels lie, on any device."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from onnxjit.codegen.arena import Lifetime
from onnxjit.codegen.kernel import Address, Argument
from onnxjit.codegen.placement import find_places
from onnxjit.ir import sizes
from onnxjit.ir.builder import close, make_node, read
from onnxjit.ir.graph import Literal, Node, Value
from onnxjit.ir.jumps import Jump, Label, straighten
from onnxjit.ir.loops import Map
from onnxjit.ir.views import BoundsCheck, Reshape


class Buffers:
    """A run's nodes with control flow as jumps, and which of their values share memory."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> None:
        self.outputs = tuple(outputs)
        nodes = list(straighten(nodes))
        made = {value for node in nodes for value in node.outputs}
        operands = dict.fromkeys(value for node in nodes for value in node.inputs)
        self.inputs = tuple(v for v in operands if v not in made and not isinstance(v, Literal))

        self._aliases: dict[Value, Value] = {}
        for node in nodes:
            if isinstance(node.op, Reshape | BoundsCheck):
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
