"""Writes the GPU kernel of MatMul and Conv.

A block takes a tile of the result, and each thread keeps a few quads of it in registers. Slabs of
both operands pass through shared memory, the left one transposed. There are two of each, so one
barrier a step is enough, and the next slab is on its way while this one is multiplied.

    while step0 < 65:
        a0 = load_if(within(row, n0) & within(k, 512), x0, 512 * row + k, 4) ...
        if step0 > 0:
            while term0 < 8:
                total0 = add_outer(total0, load(left0, ..., 4), load(right0, ..., 4))
        store(left0, ..., lane(a0, 0)) ...
        barrier()
"""

from __future__ import annotations

from collections.abc import Callable

from onnxjit.codegen import render
from onnxjit.codegen.cuda.loops import Loop, LoopWriter, by_threads, loop_launches
from onnxjit.codegen.cuda.operands import Element, Matrices, PlainMatrices, WindowMatrices
from onnxjit.codegen.cuda.source import LANE, QUAD, GpuSource, Launch, Renderer, Setting
from onnxjit.codegen.cuda.tilings import Tiling, choose
from onnxjit.codegen.placement import place_of
from onnxjit.ir import sizes
from onnxjit.ir.builder import read
from onnxjit.ir.conv import Conv
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.matmul import no_epilogue
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import TensorType

MIN_COLUMNS = 8  # of a group that is worth a tile


def product_launches(node: Node, setting: Setting) -> list[Launch]:
    op, number = node.op, setting.number
    m = WindowMatrices(node, op) if isinstance(op, Conv) else PlainMatrices(node)
    batches, rows, depth, columns = map(number, (m.batches, m.rows, m.depth, m.columns))
    is_narrow = batches > 1 and columns < MIN_COLUMNS
    # A loop reads a clamped place, so there must be one.
    if isinstance(m, WindowMatrices) and is_narrow and number(m.a.tensor.size):
        place = place_of(node.output, setting.places)
        return [by_threads(m.as_loop(), place, setting, "depthwise")]
    tiling, shares = choose(batches, rows, depth, columns, m.a.dtype, setting.card)
    name = "convolution" if isinstance(op, Conv) else "product"
    return tiled(m, node.output, tiling, shares, setting, name)


def tiled(
    m: Matrices, result: Value, tiling: Tiling, shares: int, setting: Setting, name: str
) -> list[Launch]:
    name += f" in {tiling.rows} x {tiling.columns} tiles"
    if shares == 1:
        return [_TileWriter(m, tiling, 1, setting).write(result, name)]
    rank, split = len(m.shape), setting.parameter(shares)
    parts = Value(TensorType(m.a.dtype, (split, *m.shape)))
    *at, share = sizes.axes(rank + 1)
    adding = Loop(m.shape, read(parts, (share, *at)), (split,), "add", m.epilogue)
    first = _TileWriter(m, tiling, split, setting).write(parts, f"{name}, split")
    return [first, *loop_launches(adding, result, setting)]


class _TileWriter:
    """Writes a product that goes through shared memory, a tile for each block."""

    def __init__(self, m: Matrices, tiling: Tiling, shares: Size, setting: Setting) -> None:
        self.m, self.tiling, self.shares = m, tiling, shares
        self.source = source = GpuSource(setting, tiling.threads)
        self.pitch = tiling.rows + QUAD  # so that the transposing stores miss each other's banks
        self.left = source.reserve("left", 2 * tiling.depth * self.pitch, m.a.dtype)
        self.right = source.reserve("right", 2 * tiling.depth * tiling.columns, m.a.dtype)

        tiles = sizes.ceil_divide(m.rows, tiling.rows), sizes.ceil_divide(m.columns, tiling.columns)
        grid = shares, m.batches, *tiles
        self.blocks = sizes.product(grid)
        place = sizes.unravel(source.counter("block", self.blocks, "block_number()"), grid)
        stems = "share", "batch", "down", "across"
        self.share, self.batch, down, across = map(self._named, stems, place, grid)
        self.top, self.edge = down * tiling.rows, across * tiling.columns
        # A thread's quads are spread over the tile, so that a warp reads adjacent ones.
        self.teams = tiling.rows // tiling.own_rows, tiling.columns // tiling.own_columns
        self.y, self.x = self._spread(self.teams[1])
        self.left_quads = self._quads(tiling.rows, tiling.depth)
        self.right_quads = self._quads(tiling.depth, tiling.columns)

    def write(self, result: Value, strategy: str) -> Launch:
        source, tiling = self.source, self.tiling
        steps = sizes.ceil_divide(sizes.ceil_divide(self.m.depth, tiling.depth), self.shares)
        zero, size = render.constant(0, self.m.a.dtype), tiling.own_rows * tiling.own_columns
        total = source.let("total", f"splat({zero}, {size})")
        with source.loop("step", steps + 1) as step:
            lefts, rights = self._fetch((self.share * steps + step) * tiling.depth)
            with source.block(f"if {source.index(step)} > 0"):
                self._multiply(total, self._side(step - 1))
            self._put_away(lefts, rights, self._side(step))
            source.line("barrier()")
        self._finish(total, result)
        return source.launch(strategy, self.blocks)

    def _named(self, stem: str, index: Size, limit: Size) -> Size:
        return 0 if limit == 1 else self.source.counter(stem, limit, self.source.index(index))

    def _spread(self, across: int) -> tuple[Size, Size]:
        """A thread's place, when they stand in lines of this many."""
        thread, lines = self.source.thread, self.tiling.threads // across
        return self._named("i", thread // across, lines), self._named("j", thread % across, across)

    def _quads(self, height: int, width: int) -> list[tuple[Size, Size]]:
        """Where those that a thread fetches begin, in a slab of this shape."""
        line, quad = self._spread(width // QUAD)
        return [
            (line + n, QUAD * quad) for n in range(0, height, QUAD * self.tiling.threads // width)
        ]

    def _side(self, step: Size) -> Size:
        """The first term of the step's slabs in shared memory."""
        side = self.source.counter("side", 2, f"({self.source.index(step)}) & 1")
        return side * self.tiling.depth

    def _fetch(self, first: Size) -> tuple[list[str], list[str]]:
        m, renderer = self.m, Renderer(self.source)

        def left(row: Size, k: Size) -> Element:
            found = m.left(self.batch, row, k)
            return found._replace(bounds=((row, m.rows), (k, m.depth), *found.bounds))

        def right(k: Size, column: Size) -> Element:
            bounds = (k, m.depth), (column, m.columns)
            return m.right(self.batch, k, column)._replace(bounds=bounds)

        def quad(element: Callable[[Size, Size], Element], i: Size, j: Size, run: Size) -> str:
            return self._quad(renderer, [element(i, j + lane) for lane in range(QUAD)], run)

        return (
            [quad(left, self.top + row, first + k, m.run) for row, k in self.left_quads],
            [quad(right, first + k, self.edge + j, m.columns) for k, j in self.right_quads],
        )

    def _quad(self, renderer: Renderer, elements: list[Element], run: Size) -> str:
        source = self.source

        def access(element: Element) -> Expr:
            return render.access(source.view(element.value), element.value.dtype, element.indices)

        def fetch(element: Element, *lanes: str) -> str:
            inside = " & ".join(renderer.within(*bound) for bound in element.bounds)
            operands = inside, access(element).detail, renderer.offset(access(element)), *lanes
            return source.let("v", f"load_if({', '.join(operands)})")

        if source.number(run) % QUAD == 0 and source.is_aligned(access(elements[0])):
            return fetch(elements[0], "4")
        return source.let("v", f"pack({', '.join(map(fetch, elements))})")

    def _put_away(self, lefts: list[str], rights: list[str], side: Size) -> None:
        source, columns = self.source, self.tiling.columns
        for name, (row, k) in zip(lefts, self.left_quads, strict=True):
            at = source.let("at", source.index((side + k) * self.pitch + row))
            for lane in range(QUAD):
                source.line(f"store({self.left}, {at} + {lane * self.pitch}, lane({name}, {lane}))")
        for name, (k, j) in zip(rights, self.right_quads, strict=True):
            source.line(f"store({self.right}, {source.index((side + k) * columns + j)}, {name}, 4)")

    def _multiply(self, total: str, side: Size) -> None:
        source, tiling = self.source, self.tiling

        def own(slab: str, start: Size, width: int, team: int) -> str:
            places = (source.index(start + n) for n in range(0, width, QUAD * team))
            quads = [f"load({slab}, {at}, 4)" for at in places]
            return source.let("v", quads[0] if len(quads) == 1 else f"join({', '.join(quads)})")

        with source.loop("term", tiling.depth) as term:
            k = side + term
            a = own(self.left, k * self.pitch + QUAD * self.y, tiling.rows, self.teams[0])
            b = own(self.right, k * tiling.columns + QUAD * self.x, tiling.columns, self.teams[1])
            source.line(f"{total} = add_outer({total}, {a}, {b})")

    def _finish(self, total: str, result: Value) -> None:
        source, m, tiling = self.source, self.m, self.tiling
        split = self.shares != 1
        body = no_epilogue(m.a.dtype, len(result.shape))
        loop = Loop(result.shape, body, epilogue=None if split else m.epilogue)
        writer = LoopWriter(source, loop, source.view, [source.view(result, "y")])

        def finish(row: Size, column: Size, value: str, lane: Size) -> None:
            renderer = Renderer(source)
            with source.block(
                f"if {renderer.within(row, m.rows)} & {renderer.within(column, m.columns)}"
            ):
                at = (*[self.share] * split, *m.result(self.batch, row, column + lane))
                writer.finish(at, value, renderer)

        with source.loop("own", tiling.own_rows) as own:
            line = QUAD * (self.y + own // QUAD * self.teams[0]) + own % QUAD
            row = self.top + self._named("line", line, tiling.rows)
            for start in range(0, tiling.columns, QUAD * self.teams[1]):
                column, quad = (
                    self.edge + start + QUAD * self.x,
                    source.let("sums", f"front({total}, 4)"),
                )
                source.line(f"{total} = rotated({total}, 4)")
                if source.number(m.columns) % QUAD == 0:
                    finish(row, column, quad, sizes.of(LANE))
                    continue
                with source.loop("one", QUAD) as one:
                    finish(row, column + one, source.let("sum", f"lane({quad}, 0)"), 0)
                    source.line(f"{quad} = rotated({quad}, 1)")
