"""Writes the GPU kernels of Map and Reduce. Neighbouring threads take neighbouring results.

    item0 = thread0 + 256 * block0
    while item0 < n0:
        v0 = load(x0, 4 * item0, 4)
        store(y0, 4 * item0, maximum(v0, float32(0.0)), 4)
        item0 += stride0

A long reduction gets a block for each result, and a very long one is done in two rounds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from onnxjit.codegen import render
from onnxjit.codegen.cuda.source import LANE, QUAD, WARP, GpuSource, Launch, Renderer, Setting
from onnxjit.codegen.kernel import Address
from onnxjit.codegen.placement import place_of
from onnxjit.codegen.source import View
from onnxjit.ir import expr, scalars, sizes
from onnxjit.ir.builder import read, reopen
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.loops import Map, Reduce
from onnxjit.ir.matmul import PRODUCT
from onnxjit.ir.sizes import Axis, Shape, Size
from onnxjit.ir.types import TensorType

THREADS = 256
LONGEST_SERIAL = 4096  # terms that one thread adds, which bounds the rounding of a float32 sum
LONGEST_ROUND = 1 << 16  # terms that one block adds


class Loop(NamedTuple):
    """Like a Reduce, with loads that name values. With no `operation` it is a Map."""

    shape: Shape
    body: Expr
    extents: Shape = ()
    operation: str | None = None
    epilogue: Expr | None = None  # which finds the total as PRODUCT

    @staticmethod
    def of(node: Node) -> Loop:
        op = node.op
        assert isinstance(op, Map | Reduce)
        loop = Loop(op.shape, reopen(op.body, node.inputs))
        if isinstance(op, Reduce):
            return loop._replace(extents=op.extents, operation=op.operation)
        return loop


def loop_launches(loop: Loop, result: Value, setting: Setting) -> list[Launch]:
    place = place_of(result, setting.places)
    results, terms = (setting.number(sizes.product(s)) for s in (loop.shape, loop.extents))
    if terms > LONGEST_ROUND and results * terms > 0:
        first, second, partial = _in_two_rounds(loop, setting)
        return [
            _by_blocks(first, Address(partial), setting),
            *loop_launches(second, result, setting),
        ]
    fills_card = results >= 4 * THREADS * setting.card.processors and not _reads_along(loop)
    if terms <= 2 * WARP or (fills_card and terms <= LONGEST_SERIAL):
        return [by_threads(loop, place, setting, "reduce" if loop.operation else "map")]
    return [_by_blocks(loop, place, setting)]


def by_threads(loop: Loop, place: Address, setting: Setting, name: str) -> Launch:
    source, card = GpuSource(setting, THREADS), setting.card
    writer = LoopWriter(source, loop, source.view, [source.view_at(place, "y")])
    count = sizes.product(loop.shape)
    busy = not loop.operation or source.number(count) >= QUAD * THREADS * card.processors
    in_quads = busy and writer.takes_quads()
    count //= QUAD if in_quads else 1
    blocks = min(-(-source.number(count) // THREADS), card.max_blocks)
    first = source.thread + THREADS * source.counter("block", blocks, "block_number()")
    stride = source.let("stride", f"{THREADS} * block_count()")
    with source.loop("item", count, first, stride) as item:
        writer.write_by_thread(writer.quad(item) if in_quads else sizes.unravel(item, loop.shape))
    return source.launch(f"{name}, {'4 results' if in_quads else 'a result'} a thread", blocks)


def _by_blocks(loop: Loop, place: Address, setting: Setting) -> Launch:
    source = GpuSource(setting, team(setting.number(sizes.product(loop.extents))))
    writer = LoopWriter(source, loop, source.view, [source.view_at(place, "y")])
    count = sizes.product(loop.shape)
    writer.write_by_block(
        sizes.unravel(source.counter("block", count, "block_number()"), loop.shape)
    )
    return source.launch(f"reduce, {source.threads} threads a result", count)


def team(elements: int) -> int:
    """The threads of a block that shares this many elements."""
    return WARP if elements <= 256 else 128 if elements <= 2048 else THREADS


def _reads_along(loop: Loop) -> bool:
    """Whether successive terms are adjacent, so that a thread for each result would scatter."""
    reduced = {Axis(len(loop.shape) + n) for n, size in enumerate(loop.extents) if size != 1}
    last = (index for access in expr.loads(loop.body) for index in access.args[-1:])
    return any(reduced & expr.variables(index) for index in last)


def _in_two_rounds(loop: Loop, setting: Setting) -> tuple[Loop, Loop, Value]:
    assert loop.operation
    rank, terms, share = len(loop.shape), sizes.product(loop.extents), LONGEST_ROUND // 8
    parts = sizes.ceil_divide(terms, share)
    part, step = sizes.axes(2, first=rank)
    term = part * share + step
    # The last part goes round to the first terms, and ignores them.
    indices = enumerate(sizes.unravel(term % terms, loop.extents), rank)
    body = expr.substitute(loop.body, {Axis(n): index for n, index in indices})
    nothing = expr.const(scalars.identity(loop.operation, body.dtype), body.dtype)
    body = expr.where(expr.index(term) < terms, body, nothing)
    partial = Value(TensorType(body.dtype, (*loop.shape, parts)))
    second = loop._replace(body=read(partial, sizes.axes(rank + 1)), extents=(parts,))
    return Loop(partial.shape, body, (share,), loop.operation), second, partial


class LoopWriter:
    """Writes a map or a reduction, with a thread or a block for each result."""

    def __init__(
        self, source: GpuSource, loop: Loop, view: Callable[[Value], View], targets: Sequence[View]
    ) -> None:
        self.source, self.loop = source, loop
        self.body = render.flatten(loop.body, view)
        self.epilogue = loop.epilogue and render.flatten(loop.epilogue, view)
        dtype, at = (self.epilogue or self.body).dtype, sizes.axes(len(loop.shape))
        self.targets = [render.access(target, dtype, at) for target in targets]

    def quad(self, item: Size) -> Shape:
        """The indices of four results in a row."""
        at = list(sizes.unravel(QUAD * item, self.loop.shape))
        at[self._last_axis()] += sizes.of(LANE)
        return tuple(at)

    def takes_quads(self) -> bool:
        """A quad must stay within the last axis, unless everything is read as one flat row."""
        shape, number = self.loop.shape, self.source.number
        if all(size == 1 for size in shape) or number(sizes.product(shape)) % QUAD:
            return False
        if number(shape[self._last_axis()]) % QUAD == 0:
            return True
        position, roots = Axis(-1), filter(None, (self.body, self.epilogue, *self.targets))
        at = sizes.unravel(sizes.of(position), shape)
        indices = (self._at(e, at).detail for r in roots for e in expr.walk(r) if e.op == "index")
        return all(sizes.stride(index, position) in (0, 1) for index in indices)

    def write_by_thread(self, at: Shape) -> None:
        source, operation = self.source, self.loop.operation
        if not operation:
            renderer = Renderer(source)
            return self.finish(at, renderer.value(self._at(self.body, at)), renderer)
        in_quads = any(LANE in sizes.variables(index) for index in at)
        total = source.let("total", f"splat({self._start()}, 4)" if in_quads else self._start())
        renderer = Renderer(source)
        renderer.prepare(at)
        with ExitStack() as loops:
            inner = [
                0 if size == 1 else loops.enter_context(source.loop("k", size))
                for size in self.loop.extents
            ]
            self._combine(total, renderer.inner().value(self._at(self.body, (*at, *inner))))
        return self.finish(at, total, renderer)

    def write_by_block(self, at: Shape) -> None:
        source, extents, renderer = self.source, self.loop.extents, Renderer(self.source)
        total, thread = source.let("total", self._start()), source.index(source.thread)
        renderer.prepare(at)
        with source.loop("k", sizes.product(extents), source.thread, source.threads) as k:
            term = self._at(self.body, (*at, *sizes.unravel(k, extents)))
            self._combine(total, renderer.inner().value(term))
        source.line(f"{total} = warp_{self.loop.operation}({total})")
        warps = source.threads // WARP
        if warps > 1:
            partial = source.reserve("partial", warps, self.body.dtype)
            with source.block(f"if {thread} & {WARP - 1} == 0"):
                source.line(f"store({partial}, {thread} >> 5, {total})")
            source.line("barrier()")
        with source.block(f"if {thread} == 0"):
            for warp in range(1, warps):
                self._combine(total, f"load({partial}, {warp})")
            self.finish(at, total, renderer)

    def finish(self, at: Shape, value: str, renderer: Renderer) -> None:
        if self.epilogue:
            epilogue = self._at(self.epilogue, at)
            for access in expr.loads(epilogue):
                if access.detail == PRODUCT:
                    renderer.provide(access, value)
            value = renderer.value(epilogue)
        for target in self.targets:
            renderer.store(self._at(target, at), value)

    def _at(self, part: Expr, at: Shape) -> Expr:
        return expr.substitute(part, {Axis(n): index for n, index in enumerate(at)})

    def _last_axis(self) -> int:
        return max(axis for axis, size in enumerate(self.loop.shape) if size != 1)

    def _start(self) -> str:
        assert self.loop.operation
        dtype = self.body.dtype
        return render.identity(self.loop.operation, dtype)

    def _combine(self, total: str, term: str) -> None:
        assert self.loop.operation
        combined = render.operation(self.loop.operation, self.body.dtype, [total, term])
        self.source.line(f"{total} = {combined}")
