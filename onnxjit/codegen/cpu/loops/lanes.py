"""Renders an expression for several values of one loop counter at once.

What does not depend on that counter stays scalar.
"""

from __future__ import annotations

from collections.abc import Mapping

from onnxjit.codegen.cpu.loops.nests import short_step, step
from onnxjit.codegen.cpu.source import CpuSource
from onnxjit.codegen.render import Renderer
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr
from onnxjit.ir.sizes import Axis, Size


class LaneRenderer(Renderer):
    """A renderer of vectors along `axis`. `active` is a number of lanes, or a mask's name."""

    source: CpuSource

    def __init__(
        self, source: CpuSource, counters: Mapping[Axis, str], axis: Axis, lanes: int, active: str
    ) -> None:
        super().__init__(source, counters)
        self.axis, self.lanes, self.active = axis, lanes, active
        self._spread = Renderer(source, {**counters, axis: f"({counters[axis]} + iota({lanes}))"})

    def index_value(self, size: Size) -> str:
        return (self._spread if self.axis in sizes.variables(size) else self).index(size)

    def load(self, part: Expr) -> str:
        if step(part, self.axis) == 0:
            return super().load(part)
        if apart := short_step(part, self.axis, self.source.target):
            return f"load_every({part.detail}, {self.offset(part)}, {apart}, {self.active})"
        return f"load({part.detail}, {self.place(part)}, {self.active})"

    def store(self, target: Expr, value: str) -> None:
        self.source.line(f"store({target.detail}, {self.place(target)}, {value}, {self.active})")

    def place(self, part: Expr) -> str:
        """The offset of the first lane if the others follow it, and otherwise that of each."""
        if step(part, self.axis) == 1:
            return self.offset(part)
        return " + ".join([self.index_value(part.args[0].detail), *map(self.value, part.args[1:])])
