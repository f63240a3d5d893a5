"""Writes the stages between attention's two products with a query in each lane.

A block's scores are made transposed, a row for each key. The softmax then runs down the rows, and
needs no mask and no sum across lanes, however few the keys.

    queries0 = the block's queries, transposed
    scores0 = keys @ queries0
    for key in range(n):  # a pass for each reduction that later stages wait for
        total0 = maximum(total0, load(scores0, 16 * key, 16))
    ...
    result = transposed(scores0) @ values
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from onnxjit.codegen import render
from onnxjit.codegen.cpu.loops.lanes import LaneRenderer
from onnxjit.codegen.cpu.loops.nests import step
from onnxjit.codegen.cpu.loops.transposes import square_side
from onnxjit.codegen.cpu.products.matmul import MatMulWriter
from onnxjit.codegen.cpu.products.microkernel import PICOSECONDS, WEIGHT_ROWS, Microkernel
from onnxjit.codegen.cpu.source import CpuSource
from onnxjit.codegen.cpu.templates.records import Extent, Matrix, Operands, Rows
from onnxjit.codegen.source import View
from onnxjit.executable.target import Target
from onnxjit.ir import expr, sizes
from onnxjit.ir.builder import reopen
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Constant, Graph, Node, Value
from onnxjit.ir.loops import Map, Reduce
from onnxjit.ir.matmul import PRODUCT, MatMul
from onnxjit.ir.sizes import Axis, Size, Variable
from onnxjit.ir.types import BOOL, FLOAT32

VECTORS = 2  # of queries in a block
STEPS = 24  # for one vector of scores through a softmax


class Attention(NamedTuple):
    """The stages from one product to the other."""

    stages: Sequence[Node]
    passes: Sequence[
        Sequence[Node]
    ]  # all but the last stage, by the loop over keys that they share

    @staticmethod
    def within(fusion: Graph) -> Attention | None:
        places = [n for n, stage in enumerate(fusion.nodes) if isinstance(stage.op, MatMul)]
        spans = (fusion.nodes[a : b + 1] for a, b in itertools.pairwise(places))
        return next(filter(None, (Attention._of(stages, fusion) for stages in spans)), None)

    @staticmethod
    def _of(stages: Sequence[Node], fusion: Graph) -> Attention | None:
        first, *loops, last = stages
        inner, users = {stage.output for stage in stages[:-1]}, fusion.users()
        is_private = all(set(users[v]) <= set(stages) and v not in fusion.outputs for v in inner)
        if not is_private or inner.intersection(last.inputs[1:]) or last.inputs[0] not in inner:
            return None
        if any(
            isinstance(x.inputs[1], Constant) or x.inputs[1].dtype != FLOAT32 for x in (first, last)
        ):
            return None
        if not all(_runs_along_keys(loop, first.output, inner) for loop in loops):
            return None
        found = Attention(stages, list(_passes(stages[:-1])))
        fits = all(len(kept) == 1 and kept[0].dtype == FLOAT32 for kept in found.kept())
        return found if fits and last.inputs[0].shape == first.output.shape else None

    def kept(self) -> Iterator[list[Value]]:
        """After each pass, the values for every key that are still needed. One fits the buffer."""
        done: list[Node] = []
        for stages in self.passes:
            done += stages
            read = {value for stage in self.stages if stage not in done for value in stage.inputs}
            yield [stage.output for stage in done if stage.output in read and _is_wide(stage)]


def _is_wide(stage: Node) -> bool:
    return stage.output.shape[-1] != 1


def _runs_along_keys(loop: Node, scores: Value, inner: set[Value]) -> bool:
    """Whether a loop makes a value for each score or each query, from others in the same place."""
    assert isinstance(loop.op, Map | Reduce)
    *rows, keys = scores.shape
    spaces = [(*rows, 1, keys)] if isinstance(loop.op, Reduce) else [(*rows, 1), (*rows, keys)]
    key = expr.index(sizes.axes(len(loop.op.space))[-1])
    accesses = (a for a in expr.loads(reopen(loop.op.body, loop.inputs)) if a.detail in inner)
    in_place = (
        a.detail.shape[-1] == 1 or (a.args[-1] is key and loop.op.space[-1] == keys)
        for a in accesses
    )
    return (
        keys != 1
        and loop.op.space in spaces
        and loop.output.shape[:-1] == tuple(rows)
        and all(in_place)
    )


def _passes(stages: Sequence[Node]) -> Iterator[list[Node]]:
    current: list[Node] = []
    for stage in stages:
        if any(isinstance(s.op, Reduce) and s.output in stage.inputs for s in current):
            yield current
            current = []
        current.append(stage)
    yield current


def block_rows(target: Target) -> int:
    return VECTORS * target.lanes


class AttentionWriter:
    """Writes the queries from `low` to `high`, which lie in one matrix and fit the lanes."""

    def __init__(
        self, attention: Attention, source: CpuSource, view: Callable[[Value], View]
    ) -> None:
        self._attention, self._source, self._view = attention, source, view
        first, *_, last = attention.stages
        self._lanes, self._keys = block_rows(source.target), first.output.shape[-1]
        self._scores = source.reserve("scores", self._keys * self._lanes, FLOAT32)
        self._first = MatMulWriter(first, source, view, View(self._scores, ()))
        self._last = MatMulWriter(last, source, view, view(last.output))
        self._last.read_transposed(Rows(self._scores, 0, self._lanes, 0))
        self._totals: dict[Expr, str] = {}  # the vectors that hold a value for each query

    @property
    def cost(self) -> Size:
        first = self._first
        blocks = first.batches * sizes.ceil_divide(first.rows, self._lanes)
        steps = (self._keys + WEIGHT_ROWS) * (first.depth + STEPS)
        return blocks * steps * VECTORS * PICOSECONDS + self._last.cost

    def write(self) -> None:
        self._write_scores()
        self._active = self._source.let("active", f"first(high - low, {self._lanes})")
        held = None  # what the buffer holds, unless that is the plain product
        for stages, (kept,) in zip(self._attention.passes, self._attention.kept(), strict=True):
            self._write_pass(stages, held, kept)
            held = kept
        self._last.write_all_panels()

    def _transposed(self, start: str, stride: Size, length: Size) -> str:
        """A buffer with the block's rows side by side. Idle lanes repeat one of them."""
        source, lanes, side = self._source, self._lanes, square_side(self._source.target, FLOAT32)
        buffer = source.reserve("sideways", (length + side) * lanes, FLOAT32)
        apart, count = source.size(stride), source.size(length)
        with (
            source.block(f"for lane in range(0, {lanes}, {side})"),
            source.block(f"for k in range(0, {count}, {side})"),
        ):
            source.line("top = minimum(lane, high - low - 1)")
            square = f"advance({start}, top * {apart} + k), {apart}, high - low - top, {count} - k"
            source.line(
                f"transpose({square}, advance({buffer}, {lanes} * k + lane), {lanes}, {side})"
            )
        return buffer

    def _write_scores(self) -> None:
        source, lanes, depth = self._source, self._lanes, self._first.depth
        q, _, pitch, offset = self._first.rows_of_a()
        queries = self._transposed(f"advance({q}, {offset})", pitch, depth)
        keys, stride = self._first.matrix_b()
        microkernel = Microkernel.choose(source.target, lanes, FLOAT32, 0)
        operands = Operands(
            Extent(self._keys, 1, depth),
            Rows(keys, 0, stride, 0),
            Matrix(queries, lanes),
            Matrix(self._scores, lanes),
        )
        with source.block(f"if {source.size(self._keys)} > 0"):
            replace(microkernel, is_transposed=True).write_call(source, operands)

    def _write_pass(self, stages: Sequence[Node], held: Value | None, kept: Value) -> None:
        source, lanes, bodies = self._source, self._lanes, {}
        for stage in stages:
            if isinstance(stage.op, Reduce):
                # The values are summed in float32 too, so a wider total would gain nothing.
                start = render.identity(stage.op.operation, stage.output.dtype)
                self._totals[_stand_in(stage.output)] = source.let(
                    "total", f"splat({start}, {lanes})"
                )
            if isinstance(stage.op, Reduce) or _is_wide(stage):
                bodies[stage] = self._body(stage)
            else:
                self._totals[_stand_in(stage.output)] = self._value(self._body(stage), self._totals)
        masks = dict(self._masks(bodies.values()))
        with source.block(f"for key in range({source.size(self._keys)})"):
            stored = source.let("v", f"load({self._scores}, {lanes} * key, {lanes})")
            names = {_stand_in(held): stored, **self._totals}
            for access, buffer in masks.items():
                vector = f"load({buffer}, {lanes} * key, {lanes})"
                names[access] = source.let("v", vector + " != 0" * (access.dtype == BOOL))
            for stage, body in bodies.items():
                value, result = self._value(body, names), _stand_in(stage.output)
                if isinstance(stage.op, Reduce):
                    operands = [names[result], value]
                    combined = render.operation(stage.op.operation, body.dtype, operands)
                    source.line(f"{names[result]} = {combined}")
                else:
                    names[result] = value
            if (last := names[_stand_in(kept)]) != stored:
                source.line(f"store({self._scores}, {lanes} * key, {last}, {lanes})")

    def _body(self, stage: Node) -> Expr:
        """At `key`, flattened, with a stand-in for each value that another stage makes."""
        op, first = stage.op, self._first
        assert isinstance(op, Map | Reduce | MatMul)
        key, inner = first.counter("key"), {stage.output for stage in self._attention.stages}
        places = (0, key) if isinstance(op, Reduce) else (key if _is_wide(stage) else 0,)
        at: dict[Variable, Size] = {Axis(n): i for n, i in enumerate((*first.at, *places))}

        def held(part: Expr) -> Expr:
            if part.op == "load" and part.detail == PRODUCT:
                return _stand_in(None)
            return _stand_in(part.detail) if part.op == "load" and part.detail in inner else part

        body = reopen(op.epilogue if isinstance(op, MatMul) else op.body, stage.inputs)
        return render.flatten(expr.substitute(expr.rewrite(body, held), at), self._view)

    def _masks(self, bodies: Iterable[Expr]) -> Iterator[tuple[Expr, str]]:
        """Transposes each operand that has a row for each query, which lanes would else gather."""
        row, key = map(self._first.counter.axis, ("row", "key"))
        for access in dict.fromkeys(a for body in bodies for a in expr.loads(body) if a.args):
            if (
                access.dtype in (BOOL, FLOAT32)
                and step(access, key) == 1
                and (stride := step(access, row))
            ):
                offset = render.Renderer(self._source, self._counters).offset(
                    expr.substitute(access, {key: 0})
                )
                yield (
                    access,
                    self._transposed(f"advance({access.detail}, {offset})", stride, self._keys),
                )

    def _value(self, body: Expr, names: Mapping[Expr, str]) -> str:
        row = self._first.counter.axis("row")
        renderer = LaneRenderer(self._source, self._counters, row, self._lanes, self._active)
        for part, name in names.items():
            renderer.provide(part, name)
        return renderer.value(body)

    @property
    def _counters(self) -> dict[Axis, str]:
        """The first lane has the row `low`."""
        return {**self._first.counter.names, self._first.counter.axis("row"): "low"}


def _stand_in(value: Value | None) -> Expr:
    """What bodies read for a stage's value, or with None for the plain product."""
    return expr.load((value,), value.dtype if value else FLOAT32, ())
