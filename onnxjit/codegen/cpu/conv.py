"""Writes the kernel of a direct convolution: a product whose rows are output pixels.

For each block of pixels the kernel lists the address that each reads at each tap, or that of a row
of zeros where the tap falls in the padding. The image is neither unfolded nor padded, and tiles run
on from one line of the image to the next, so no width wastes them.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from onnxjit.codegen import render
from onnxjit.codegen.cpu.epilogue import NO_STREAMS, Epilogue
from onnxjit.codegen.cpu.lanes import VOCABULARY, LaneRenderer
from onnxjit.codegen.cpu.pieces import Pieces
from onnxjit.codegen.cpu.tiling import MOST_ROWS, Tile
from onnxjit.codegen.kernel import Launch
from onnxjit.codegen.placement import Places
from onnxjit.codegen.render import Counters
from onnxjit.codegen.source import Source, View
from onnxjit.ir import expr, sizes
from onnxjit.ir.conv import Conv, Window
from onnxjit.ir.graph import Constant, Node, Value, concrete
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import INT64

LISTED = 16  # addresses worked out at once
PITCH = MOST_ROWS + LISTED
MOST_UNROLLED = 4  # channels of a first layer


def direct_launch(node: Node, places: Places) -> Launch:
    source = Source(VOCABULARY, places)
    writer = DirectWriter(node, source, source.view, source.view(node.output, "y"))
    pieces = Pieces(writer.tile, writer.rows, writer.panels)
    source.line("listed = 0, 0")
    with pieces.loop(source):
        with source.block("if low != listed[0] or high > listed[1]"):
            source.line("listed = low, high")
            writer.list_addresses()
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
        self.x, self.w = node.inputs[:2]
        self.pixels = node.output.shape[:-1]
        self.at = sizes.unravel(self.counter("row"), self.pixels)
        *_, self.depth, outputs = concrete(self.w.shape, {})
        self.channels = self.depth * node.op.groups
        self.groups, self.columns = node.op.groups, outputs // node.op.groups
        self.tile = Tile.best(self.columns, self.x.dtype)

        self.image = view(self.x)
        packed = node.op.groups == 1 and self.image.shape == self.x.shape
        self.windows = list(node.op.windows)
        for axis in reversed(range(len(self.windows))):
            # Taps that lie end to end in memory are one longer tap.
            window = self.windows[axis]
            adjacent = window.dilation == 1 and (window.before, window.after) == (0, 0)
            if adjacent and packed:
                self.depth *= window.taps
                self.windows[axis] = window._replace(taps=1)
            if self.x.shape[axis + 1] != 1 or window.taps != 1:
                break
        if node.op.is_sparse:
            self.tile = self.tile.skipping_zeros(self.depth, self.columns)
        self.taps = math.prod(window.taps for window in self.windows)
        self.rows = sizes.product(self.pixels)
        self.panels = self.groups * -(-self.columns // self.tile.lanes)
        self.cost = self.tile.cost(self.rows, self.panels, self.taps * self.depth)

        self.listing = source.reserve("listing", self.taps * PITCH, INT64)
        self.held = source.reserve("held", MOST_ROWS * self.tile.lanes, self.x.dtype)
        blank = max(self.channels, self.depth)
        self.zeros = source.reserve("zeros", blank + LISTED, self.x.dtype)
        with source.block(f"for at in range(0, {blank}, {LISTED})"):
            source.line(f"store({self.zeros}, at, 0, {LISTED})")

    def index(self, size: Size) -> str:
        return render.Renderer(self.source, self.counter.names).index(size)

    def write_all_panels(self) -> None:
        self.list_addresses()
        with self.source.block(f"for panel in range({self.panels})"):
            self.write_panel(cold=False)

    def write_panel(self, cold: bool) -> None:
        """Number `panel`, counted through the groups. A `cold` result is not in cache."""
        source, tile, number = self.source, self.tile, self.counter("panel")
        group, panel = sizes.unravel(number, (self.groups, self.panels // self.groups))
        source.line(f"column = {self.index(group * self.columns + panel * tile.lanes)}")
        source.line(f"remaining = {self.index(self.columns - panel * tile.lanes)}")
        packed = self.w.array.size if isinstance(self.w, Constant) else 0
        tile.multiply(
            source,
            *("high - low", "remaining", self.taps, self.depth),
            *(self.listing, PITCH, 1, self.index(group * self.depth)),
            *(*self._weights(number), self.held, tile.lanes),
            *(self.epilogue.streams(self.counter, self.at, tile.dtype) if cold else NO_STREAMS),
            weights=packed,
            ragged=not packed and self.columns % tile.lanes != 0,
            listed=True,
            depth=self.depth * (self.depth <= MOST_UNROLLED),
        )
        self.epilogue.write_rows(self.counter, self.at, self.held, tile, self.columns)

    def _weights(self, panel: Size) -> tuple[str, int]:
        """A pointer to the panel's weights, and the distance between their rows."""
        source, tile, length = self.source, self.tile, self.taps * self.depth
        if not isinstance(self.w, Constant):
            return f"advance({self._view(self.w).name}, column)", self.groups * self.columns
        by_group = self.w.array.reshape(length, self.groups, self.columns).transpose(1, 0, 2)
        packed = source.pointer(tile.pack(by_group), "w")
        return f"advance({packed}, {self.index(panel * length * tile.lanes)})", tile.panel

    def list_addresses(self) -> None:
        """Goes along one line of the image at a time, where addresses are evenly spaced."""
        source, x, listing, zeros = self.source, self.x, self.listing, self.zeros
        source.line("pixel = low")
        with source.block("while pixel < high"):
            at = []
            for axis, index in enumerate(sizes.unravel(self.counter("pixel"), self.pixels)):
                source.line(f"at{axis} = {self.index(index)}")
                at.append(self.counter(f"at{axis}"))
            along = f"at{len(at) - 1}"
            with source.block(f"for tap in range({self.taps})"):
                taps = sizes.unravel(self.counter("tap"), tuple(w.taps for w in self.windows))
                places = [at[0], *map(Window.source, self.windows, at[1:], taps), 0]
                offset = render.access(self.image, x.dtype, places).args[0]
                renderer = LaneRenderer(
                    source, self.counter.names, self.counter.axis(along), LISTED, ""
                )
                base = f"address_of({self.image.name})"
                address = f"{base} + {renderer.value(offset * x.dtype.itemsize)}"
                for window, place, size in zip(self.windows, places[1:], x.shape[1:], strict=False):
                    if (window.before, window.after) != (0, 0):
                        inside = renderer.value(expr.index(place).within(size))
                        address = f"where({inside}, {address}, address_of({zeros}))"
                source.line(f"store({listing}, {PITCH} * tap + pixel - low, {address}, {LISTED})")
            source.line(f"pixel += minimum({source.size(self.pixels[-1])} - {along}, {LISTED})")
