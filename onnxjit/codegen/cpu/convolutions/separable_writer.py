"""Writes the kernel of a depthwise convolution with a product before it, after it or both.

for line in range(start, stop):
    while made < ...:  # until the windows of this line have all that they see
        # the first product makes line `made`, in a ring as tall as a window
    # the depthwise convolution makes one line, in a buffer
    # the last product finishes it
"""

from __future__ import annotations

from onnxjit.codegen import render
from onnxjit.codegen.cpu.convolutions.depthwise import DepthwiseWriter, is_depthwise
from onnxjit.codegen.cpu.convolutions.direct import DirectWriter
from onnxjit.codegen.cpu.convolutions.separable import FusedSeparable
from onnxjit.codegen.cpu.products.matmul import MatMulWriter
from onnxjit.codegen.cpu.products.microkernel import MAX_ROWS
from onnxjit.codegen.cpu.source import CpuSource, Setting
from onnxjit.codegen.kernel import Launch
from onnxjit.codegen.source import View
from onnxjit.ir import sizes
from onnxjit.ir.conv import Conv
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.sizes import Shape, Size

BLOCK = 16  # lines that a thread should take at once, since it starts with an empty ring


class SeparableWriter:
    """Writes the kernel of a FusedSeparable, a line at a time."""

    def __init__(self, node: Node, setting: Setting) -> None:
        assert isinstance(node.op, FusedSeparable)
        self.source, self.counter = CpuSource(setting), render.Counters()
        stages = self.stages = node.op.stages.nodes
        (middle,) = (
            s for s in stages if isinstance(s.op, Conv) and is_depthwise(s, setting.target)
        )
        assert isinstance(middle.op, Conv)
        self.x, self.y, self.window = middle.inputs[0], middle.output, middle.op.windows[0]
        self.held: dict[Value, View] = {}
        self.first = self.last = None
        if middle is not stages[0]:
            self.first = self._product(stages[0], self.x, (self.window.span, *self.x.shape[2:]))
        if middle is not stages[-1]:
            self.last = self._product(stages[-1], self.y, self.y.shape[2:])
        self.depthwise = DepthwiseWriter(middle, self.source, self._view, self._view(self.y))

    def launch(self) -> Launch:
        source, line, (*lines, width, channels) = self.source, self.counter("line"), self.y.shape
        source.line("made = 0")
        with source.block("for line in range(start, stop)"):
            image, down = map(self._index, sizes.unravel(line, tuple(lines)))
            source.line(f"image, down = {image}, {down}")
            if self.first:
                self._fill_ring(self.first)
            at = "image", "down"
            streams = self.depthwise.streams(at, self.stages)
            self.depthwise.write(at, f"0, {source.size(width)}", f"0, {channels}", streams)
            if self.last:
                self._write_line(self.last, line, self.y, 0)
        cost = sum(writer.cost for writer in (self.first, self.depthwise, self.last) if writer)
        before, after = "product, " * bool(self.first), ", product" * bool(self.last)
        strategy, work = f"{before}depthwise convolution{after}, by lines", sizes.product(lines)
        return source.launch(strategy, work, cost, block=BLOCK)

    def _view(self, value: Value) -> View:
        return self.held.get(value) or self.source.view(value)

    def _index(self, size: Size) -> str:
        return render.Renderer(self.source, self.counter.names).index(size)

    def _product(self, stage: Node, shared: Value, room: Shape) -> DirectWriter | MatMulWriter:
        """Only `room` is kept of the value that it shares with the depthwise convolution."""
        lines = self.source.reserve("lines", sizes.product(room), shared.dtype)
        self.held[shared] = View(lines, room)

        def view(value: Value) -> View:
            return View(f"whole_{lines}", value.shape) if value is shared else self._view(value)

        writer = DirectWriter if isinstance(stage.op, Conv) else MatMulWriter
        return writer(stage, self.source, view, view(stage.output))

    def _fill_ring(self, writer: DirectWriter | MatMulWriter) -> None:
        source, span, height = self.source, self.window.span, self.x.shape[1]
        top, made = self.window.source(self.counter("down"), 0), self.counter("made")
        source.line(f"made = maximum(made if down else 0, {self._index(top)})")
        with source.block(
            f"while made < minimum({self._index(top + span)}, {source.size(height)})"
        ):
            self._write_line(writer, self.counter("image") * height + made, self.x, made % span)
            source.line("made += 1")

    def _write_line(
        self, writer: DirectWriter | MatMulWriter, line: Size, shared: Value, slot: Size
    ) -> None:
        """`line` counts through the batch. That of `shared` is number `slot` of those held."""
        source, lines, (width, channels) = self.source, self.held[shared].name, shared.shape[2:]
        # Shifted back by the lines above, so that it is indexed like the whole tensor.
        shift = self._index((slot - line) * width * channels)
        source.line(f"whole_{lines} = advance({lines}, {shift})")
        end = source.let("end", self._index((line + 1) * width))
        with source.block(f"for low in range({self._index(line * width)}, {end}, {MAX_ROWS})"):
            source.line(f"high = minimum(low + {MAX_ROWS}, {end})")
            writer.write_all_panels()
