"""Writes the kernel of a direct convolution: a product whose rows are output pixels.

For each block of pixels the kernel lists the address that each reads at each tap, or that of a row
of zeros where the tap falls in the padding. The image is neither unfolded nor padded, and tiles run
on from one line of the image to the next, so no width wastes them.
"""

from __future__ import annotations

from collections.abc import Callable

from onnxjit.codegen import render
from onnxjit.codegen.cpu.convolutions.indirection import PITCH, Indirection
from onnxjit.codegen.cpu.loops.lanes import VOCABULARY
from onnxjit.codegen.cpu.products.blocking import Blocking
from onnxjit.codegen.cpu.products.epilogue import NO_STREAMS, Epilogue
from onnxjit.codegen.cpu.products.microkernel import MAX_ROWS, Tile
from onnxjit.codegen.kernel import Launch
from onnxjit.codegen.placement import Places
from onnxjit.codegen.render import Counters
from onnxjit.codegen.source import Source, View
from onnxjit.ir import sizes
from onnxjit.ir.conv import Conv
from onnxjit.ir.graph import Constant, Node, Value, concrete
from onnxjit.ir.sizes import Size


def direct_launch(node: Node, places: Places) -> Launch:
    source = Source(VOCABULARY, places)
    writer = DirectWriter(node, source, source.view, source.view(node.output, "y"))
    pieces = Blocking(writer.tile, writer.rows, writer.panels)
    source.line("listed = 0, 0")
    with pieces.loop(source):
        with source.block("if low != listed[0] or high > listed[1]"):
            source.line("listed = low, high")
            writer.listing.write()
        writer.write_panel(cold=True)
    return pieces.launch(source, "direct convolution", writer.cost)


class DirectWriter:
    """Writes the pixels from `low` to `high`, which count through the batch."""

    def __init__(
        self, node: Node, source: Source, view: Callable[[Value], View], target: View
    ) -> None:
        assert isinstance(node.op, Conv)
        self.source, self._view = source, view
        self.counter = Counters()
        self.epilogue = Epilogue(node, source, view, target)
        x, self.w = node.inputs[:2]
        self.listing = listing = Indirection(node, source, view(x))
        pixels, (outputs,) = node.output.shape[:-1], concrete(self.w.shape[-1:], {})
        self.rows, self.at = sizes.product(pixels), sizes.unravel(self.counter("row"), pixels)
        self.groups, self.columns = node.op.groups, outputs // node.op.groups
        self.tile = Tile.best(self.columns, x.dtype)
        if node.op.is_sparse:
            self.tile = self.tile.skipping_zeros(listing.depth, self.columns)
        self.panels = self.groups * -(-self.columns // self.tile.lanes)
        self.cost = self.tile.cost(self.rows, self.panels, listing.taps * listing.depth)
        self.held = source.reserve("held", MAX_ROWS * self.tile.lanes, x.dtype)

    def index(self, size: Size) -> str:
        return render.Renderer(self.source, self.counter.names).index(size)

    def write_all_panels(self) -> None:
        self.listing.write()
        with self.source.block(f"for panel in range({self.panels})"):
            self.write_panel(cold=False)

    def write_panel(self, cold: bool) -> None:
        """Number `panel`, counted through the groups. A `cold` result is not in cache."""
        source, tile, listing, number = self.source, self.tile, self.listing, self.counter("panel")
        group, panel = sizes.unravel(number, (self.groups, self.panels // self.groups))
        source.line(f"column = {self.index(group * self.columns + panel * tile.lanes)}")
        source.line(f"remaining = {self.index(self.columns - panel * tile.lanes)}")
        packed = self.w.array.size if isinstance(self.w, Constant) else 0
        tile.multiply(
            source,
            *("high - low", "remaining", listing.taps, listing.depth),
            *(listing.name, PITCH, 1, self.index(group * listing.depth)),
            *(*self._weights(number), self.held, tile.lanes),
            *(self.epilogue.streams(self.counter, self.at, tile.dtype) if cold else NO_STREAMS),
            weights=packed,
            ragged=not packed and self.columns % tile.lanes != 0,
            listed=True,
        )
        self.epilogue.write_rows(self.counter, self.at, self.held, tile, self.columns)

    def _weights(self, panel: Size) -> tuple[str, int]:
        """A pointer to the panel's weights, and the distance between their rows."""
        source, tile, length = self.source, self.tile, self.listing.taps * self.listing.depth
        if not isinstance(self.w, Constant):
            return f"advance({self._view(self.w).name}, column)", self.groups * self.columns
        by_group = self.w.array.reshape(length, self.groups, self.columns).transpose(1, 0, 2)
        packed = source.pointer(tile.pack(by_group), "w")
        return f"advance({packed}, {self.index(panel * length * tile.lanes)})", tile.panel
