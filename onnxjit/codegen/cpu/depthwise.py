"""Writes the kernel of a convolution whose groups are small enough to share a vector.

A tile is a run of neighbouring pixels in one line, for one vector of channels. Each input that the
run sees is loaded once for all the windows that hold it. A tap in the padding reads zeros instead.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator

from onnxjit.codegen import render
from onnxjit.codegen.cpu import machine
from onnxjit.codegen.cpu.epilogue import Epilogue
from onnxjit.codegen.cpu.lanes import VOCABULARY
from onnxjit.codegen.cpu.tiling import PICOSECONDS, Tile
from onnxjit.codegen.kernel import Launch
from onnxjit.codegen.placement import Places
from onnxjit.codegen.source import Source
from onnxjit.ir import expr, sizes
from onnxjit.ir.conv import Conv, Window
from onnxjit.ir.graph import Node, concrete
from onnxjit.ir.sizes import Size

RUNS, BAND = 16, 256  # runs and channels in one item of work, so that one line divides too
TYPICAL_WIDTH = 20  # of a map whose size only the call knows
MOST_UNROLLED = 7  # products for one pixel from one line of the kernel


def is_depthwise(node: Node) -> bool:
    assert isinstance(node.op, Conv)
    *_, depth, outputs = concrete(node.inputs[1].shape, {})
    native, groups = machine.VECTOR_BYTES // node.output.dtype.itemsize, node.op.groups
    return groups > 1 and 0 < depth < native and native % depth == 0 and outputs == groups * depth


class DepthwiseWriter:
    def __init__(self, node: Node, places: Places) -> None:
        assert isinstance(node.op, Conv)
        self.source = source = Source(VOCABULARY, places)
        self.counter = render.Counters()
        self.epilogue = Epilogue(node, source, source.view, source.view(node.output, "y"))
        self.x, self.w, self.windows = node.inputs[0], node.inputs[1], node.op.windows
        *self.taps, self.depth, self.channels = concrete(self.w.shape, {})
        *self.lines, self.width, _ = node.output.shape

        width = self.width if isinstance(self.width, int) else TYPICAL_WIDTH
        lengths = range(1, machine.REGISTERS // 4 + 1)
        run = min(lengths, key=lambda length: -(-width // length) * (length + 2))
        self.tile = Tile(run, machine.VECTOR_BYTES // self.x.dtype.itemsize, self.x.dtype)
        self.zeros = source.reserve("zeros", self.tile.lanes, self.x.dtype)

    def launch(self) -> Launch:
        source, (run, lanes, *_) = self.source, self.tile
        grid = *self.lines, sizes.ceil_divide(self.width, RUNS * run), -(-self.channels // BAND)
        source.line(f"store({self.zeros}, 0, 0, {lanes})")
        source.line(f"sums = local({run * lanes}, {self.zeros})")
        with source.block("for item in range(start, stop)"):
            index = render.Renderer(source, self.counter.names).index
            *at, part, band = sizes.unravel(self.counter("item"), grid)
            line = [self.counter(source.let("at", index(place))) for place in at]
            source.line(f"low = {index(part * RUNS * run)}")
            source.line(f"high = minimum(low + {RUNS * run}, {source.size(self.width)})")
            source.line(f"near = {index(band * BAND)}")
            source.line(f"far = minimum(near + {BAND}, {self.channels})")
            with (
                source.block(f"for left in range(low, high, {run})"),
                source.block(f"for column in range(near, far, {lanes})"),
            ):
                source.line(f"remaining = {self.channels} - column")
                self._sum(line)
                self._finish(line)

        vectors = sizes.product(self.lines) * self.width * -(-self.channels // lanes)
        cost = vectors * (math.prod(self.taps) * self.depth + 16) * PICOSECONDS
        strategy = f"depthwise convolution in {run} x {lanes} tiles"
        return Launch(*source.finish(), strategy, sizes.product(grid), cost, 1, source.scratch)

    def _sum(self, line: list[Size]) -> None:
        source, (run, lanes, dtype, _), depth = self.source, self.tile, self.depth
        tap, left, column = map(self.counter, ("tap", "left", "column"))
        active = f"first(remaining, {lanes})" if self.channels % lanes else str(lanes)
        totals = [f"total{pixel}" for pixel in range(run)]
        source.line(f"{' = '.join(totals)} = splat({render.constant(0.0, dtype)}, {lanes})")

        *outer, inner = sizes.unravel(tap, tuple(self.taps))
        places = [line[0], *map(Window.source, self.windows, line[1:], outer)]
        unrolled = self.taps[-1] * depth <= MOST_UNROLLED
        along = list(range(self.taps[-1])) if unrolled else [inner]
        renderer, weights = render.Renderer(source, self.counter.names), source.view(self.w).name

        @functools.cache
        def seen(place: Size) -> str:
            pointer = self._pointer(renderer, [*places, place])
            return source.let("seen", f"load({pointer}, 0, {active})")

        with source.block(f"for tap in range(0, {math.prod(self.taps)}, {len(along)})"):
            for (step, across), k in itertools.product(enumerate(along), range(depth)):
                at = renderer.index(((tap + step) * depth + k) * self.channels + column)
                weight = source.let("weight", f"load({weights}, {at}, {active})")
                for pixel, total in enumerate(totals):
                    x = seen(self.windows[-1].source(left + pixel, across))
                    x = f"from_each_group({x}, {k}, {depth})" if depth > 1 else x
                    source.line(f"{total} = multiply_add({x}, {weight}, {total})")
        for pixel, total in enumerate(totals):
            source.line(f"store(sums, {pixel * lanes}, {total})")

    def _pointer(self, renderer: render.Renderer, pixel: list[Size]) -> str:
        """To the tile's channels of an input pixel, or to zeros if there is no such pixel."""
        image, dtype = self.source.view(self.x), self.x.dtype
        offset = render.access(image, dtype, [*pixel, self.counter("column")]).args[0]
        bounds = zip(map(expr.index, pixel[1:]), self.x.shape[1:-1], strict=True)
        inside = functools.reduce(operator.and_, (at.within(size) for at, size in bounds))
        address = f"address_of({image.name}) + {renderer.value(offset * dtype.itemsize)}"
        chosen = f"where({renderer.value(inside)}, {address}, address_of({self.zeros}))"
        return f"pointer_at({chosen}, {image.name})"

    def _finish(self, line: list[Size]) -> None:
        """The loop's length is fixed, so that it unrolls and the sums stay in registers."""
        source, at = self.source, (*line, self.counter("left") + self.counter("pixel"))
        with (
            source.block(f"for pixel in range({self.tile.rows})"),
            source.block(f"if left + pixel < {source.size(self.width)}"),
        ):
            sums = f"advance(sums, {self.tile.lanes} * pixel)"
            self.epilogue.write(self.counter, at, sums, self.tile, self.channels)
