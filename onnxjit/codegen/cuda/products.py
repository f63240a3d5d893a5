"""Writes the GPU kernel of MatMul and Conv.

A block takes a tile of the result, and each thread keeps a few quads of it in registers. Slabs of
both operands pass through shared memory, the left one transposed. There are two of each, so one
barrier a step is enough, and the next slab is on its way while this one is multiplied.

    a0 = load_if(within(row, n0) & within(k, 512), x0, 512 * row + k, 4)
    while step0 < last0:
        store(left0, ..., lane(a0, 0)) ...
        barrier()
        a0 = load_if(...)
        total0 = add_outer(total0, load(left0, ..., 4), load(right0, ..., 4)) ...
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from onnxjit.codegen import render
from onnxjit.codegen.cuda.loops import Loop, LoopWriter, by_threads, loop_launches
from onnxjit.codegen.cuda.operands import Element, Matrices, PlainMatrices, WindowMatrices
from onnxjit.codegen.cuda.source import LANE, QUAD, GpuSource, Launch, Renderer, Setting
from onnxjit.codegen.cuda.tilings import Tiling, choose
from onnxjit.codegen.placement import place_of
from onnxjit.ir import sizes
from onnxjit.ir.builder import read
from onnxjit.ir.conv import Conv
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.matmul import no_epilogue
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import TensorType

LEAST_COLUMNS = 8  # of a group that is worth a tile


def product_launches(node: Node, setting: Setting) -> list[Launch]:
    op, number = node.op, setting.number
    m = WindowMatrices(node, op) if isinstance(op, Conv) else PlainMatrices(node)
    batches, rows, depth, columns = map(number, (m.batches, m.rows, m.depth, m.columns))
    is_narrow = batches > 1 and columns < LEAST_COLUMNS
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
    def __init__(self, m: Matrices, tiling: Tiling, shares: Size, setting: Setting) -> None:
        self.m, self.tiling, self.shares = m, tiling, shares
        self.source = source = GpuSource(setting, tiling.threads)
        self.pitch = tiling.rows + QUAD  # so that the transposing stores miss each other's banks
        self.left = source.reserve("left", 2 * tiling.depth * self.pitch, m.a.dtype)
        self.right = source.reserve("right", 2 * tiling.depth * tiling.columns, m.a.dtype)

        tiles = sizes.ceil_divide(m.rows, tiling.rows), sizes.ceil_divide(m.columns, tiling.columns)
        grid = shares, m.batches, *tiles
        self.blocks = sizes.product(grid)
        block = source.counter("block", self.blocks, "block_number()")
        self.share, self.batch, down, across = (
            0 if count == 1 else self._named(stem, index, count)
            for stem, index, count in zip(
                ("share", "batch", "down", "across"), sizes.unravel(block, grid), grid, strict=True
            )
        )
        self.top, self.edge = down * tiling.rows, across * tiling.columns
        # A thread's quads lie half a tile apart, so that a warp reads adjacent ones.
        self.teams = tiling.rows // tiling.own_rows, tiling.columns // tiling.own_columns
        self.y, self.x = self._spread(source.thread, *self.teams)

    def write(self, result: Value, strategy: str) -> Launch:
        source, tiling = self.source, self.tiling
        steps = sizes.ceil_divide(sizes.ceil_divide(self.m.depth, tiling.depth), self.shares)
        first = self.share * steps
        zero, size = render.constant(0, self.m.a.dtype), tiling.own_rows * tiling.own_columns
        total = source.let("total", f"splat({zero}, {size})")
        fixed, fetches = Renderer(source), list(self._fetches())
        for _, _, fetch in fetches:
            fixed.prepare(fetch(0, 0).indices)

        def fetch_all(step: Size) -> None:
            renderer = fixed.inner()
            for name, run, fetch in fetches:
                source.line(f"{name} = {self._quad(renderer, partial(fetch, step), run)}")

        fetch_all(first)
        with source.loop("step", steps) as step:
            side = source.counter("side", 2, f"{source.index(step)} & 1")
            self._put_away([name for name, _, _ in fetches], side)
            source.line("barrier()")
            fetch_all(first + step + 1)
            for k in range(tiling.depth):
                line = side * tiling.depth + k
                a = self._own(self.left, line * self.pitch, self.y, tiling.rows, self.teams[0])
                b = self._own(
                    self.right, line * tiling.columns, self.x, tiling.columns, self.teams[1]
                )
                source.line(f"{total} = add_outer({total}, {a}, {b})")
        self._finish(total, result)
        return source.launch(strategy, self.blocks)

    def _named(self, stem: str, index: Size, limit: Size) -> Size:
        return self.source.counter(stem, limit, self.source.index(index))

    def _spread(self, number: Size, lines: int, across: int) -> tuple[Size, Size]:
        return self._named("y", number // across, lines), self._named("x", number % across, across)

    def _fetches(self) -> Iterator[tuple[str, Size, Callable[[Size, int], Element]]]:
        """For each quad that a thread fetches: its variable, its run, and its elements by step."""
        m, tiling, source = self.m, self.tiling, self.source
        across = tiling.depth // QUAD
        line, quad = self._spread(source.thread, tiling.threads // across, across)
        self.left_places = [
            (line + n, QUAD * quad) for n in range(0, tiling.rows, tiling.threads // across)
        ]
        across = tiling.columns // QUAD
        line, quad = self._spread(source.thread, tiling.threads // across, across)
        self.right_places = [
            (line + n, QUAD * quad) for n in range(0, tiling.depth, tiling.threads // across)
        ]

        def left(row: Size, k: Size, step: Size, lane: int) -> Element:
            k += step * tiling.depth + lane
            found = m.left(self.batch, row, k)
            return found._replace(bounds=((row, m.rows), (k, m.depth), *found.bounds))

        def right(k: Size, column: Size, step: Size, lane: int) -> Element:
            k, column = k + step * tiling.depth, column + lane
            bounds = (k, m.depth), (column, m.columns)
            return m.right(self.batch, k, column)._replace(bounds=bounds)

        for row, k in self.left_places:
            yield source.name("a"), m.run, partial(left, self.top + row, k)
        for k, column in self.right_places:
            yield source.name("b"), m.columns, partial(right, k, self.edge + column)

    def _quad(self, renderer: Renderer, element: Callable[[int], Element], run: Size) -> str:
        source = self.source

        def fetch(lane: int, lanes: str = "") -> str:
            value, indices, bounds = element(lane)
            access = render.access(source.view(value), value.dtype, indices)
            tests = (f"within({renderer.index(at)}, {source.size(limit)})" for at, limit in bounds)
            return (
                f"load_if({' & '.join(tests)}, {access.detail}, {renderer.offset(access)}{lanes})"
            )

        value, indices, _ = element(0)
        view = source.view(value)
        aligned = source.is_aligned(render.access(view, value.dtype, indices))
        if source.number(run) % QUAD == 0 and aligned:
            return fetch(0, ", 4")
        return f"pack({', '.join(source.let('v', fetch(lane)) for lane in range(QUAD))})"

    def _put_away(self, names: list[str], side: Size) -> None:
        source, tiling = self.source, self.tiling
        for name, (row, k) in zip(names, self.left_places, strict=False):
            for lane in range(QUAD):
                at = source.index((side * tiling.depth + k + lane) * self.pitch + row)
                source.line(f"store({self.left}, {at}, lane({name}, {lane}))")
        for name, (k, column) in zip(
            names[len(self.left_places) :], self.right_places, strict=True
        ):
            at = source.index((side * tiling.depth + k) * tiling.columns + column)
            source.line(f"store({self.right}, {at}, {name}, 4)")

    def _own(self, slab: str, start: Size, member: Size, width: int, team: int) -> str:
        places = (
            self.source.index(start + QUAD * member + n) for n in range(0, width, QUAD * team)
        )
        quads = [f"load({slab}, {at}, 4)" for at in places]
        return quads[0] if len(quads) == 1 else f"join({', '.join(quads)})"

    def _finish(self, total: str, result: Value) -> None:
        source, m, tiling = self.source, self.m, self.tiling
        split = self.shares != 1
        body = no_epilogue(m.a.dtype, len(result.shape))
        loop = Loop(result.shape, body, epilogue=None if split else m.epilogue)
        writer = LoopWriter(source, loop, source.view, [source.view(result, "y")])

        def finish(row: Size, column: Size, value: str, lane: Size) -> None:
            tests = (
                f"within({source.index(i)}, {source.size(n)})"
                for i, n in ((row, m.rows), (column, m.columns))
            )
            with source.block(f"if {' & '.join(tests)}"):
                at = (*[self.share] * split, *m.result(self.batch, row, column + lane))
                writer.finish(at, value, Renderer(source))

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
