"""Writes the kernels of Map, Reduce, Rows and Concat.

for i0 in range(start, stop):
    total0 = splat(float32(0.0), 64)
    for i1 in range(0, 50, 64):
        active0 = first(50 - i1, 64)
        v0 = load(x0, 50 * i0 + i1, active0)
        total0 = where(active0, total0 + v0, total0)
    store(y0, i0, add_lanes(total0))
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from onnxjit.codegen import render
from onnxjit.codegen.cpu.lanes import VOCABULARY, LaneRenderer
from onnxjit.codegen.cpu.matmul import BLOCK_ROWS, ProductWriter
from onnxjit.codegen.cpu.nests import Nest, arrange, vectorize
from onnxjit.codegen.kernel import ALIGNMENT, Address, Launch
from onnxjit.codegen.source import Source
from onnxjit.ir import scalars, sizes
from onnxjit.ir.builder import read, reopen
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.loops import Map, Reduce, Rows
from onnxjit.ir.matmul import MatMul
from onnxjit.ir.sizes import Axis, Size
from onnxjit.ir.types import FLOAT32, FLOAT64
from onnxjit.ir.views import Concat

BLOCK_BYTES = 1 << 14  # of intermediate values, to stay in the first-level cache
LONGEST_FLOAT32_SUM = 64  # additions in one lane; longer sums are carried in float64
PICOSECONDS = 120  # for one instruction


def loop_launch(node: Node) -> Launch:
    source = Source(VOCABULARY)
    target = source.pointer(Address(node.output), "y")
    nest = _nest(node, target, lambda value: source.pointer(Address(value), "x"))
    return _alone(source, nest, type(node.op).__name__.lower())


def concat_launches(node: Node) -> Iterator[Launch]:
    """A copy for each part. Its place is in the pointer, so parts of one shape share a kernel."""
    assert isinstance(node.op, Concat)
    whole = node.output
    start: Size = 0
    for part in node.inputs:
        source, at = Source(VOCABULARY), sizes.axes(len(whole.shape))
        corner = Address(whole, start * sizes.row_major_strides(whole.shape)[node.op.axis])
        target = render.access(source.pointer(corner, "y"), whole.dtype, at, whole.shape)
        body = render.access(source.pointer(Address(part), "x"), part.dtype, at, part.shape)
        yield _alone(source, Nest(part.shape, len(at), target, body, None), "copy")
        start += part.shape[node.op.axis]


def rows_launch(node: Node) -> Launch:
    assert isinstance(node.op, Rows)
    rank, stages, source = node.op.rank, node.op.stages, Source(VOCABULARY)
    outer = dict(zip(stages.inputs + stages.outputs, node.inputs + node.outputs, strict=True))
    inner = [stage.output for stage in stages.nodes if stage.output not in outer]
    row_bytes = {v: sizes.product(v.shape[rank:]) * v.dtype.itemsize for v in inner}
    total = sum(row_bytes.values())
    fitting = min(BLOCK_BYTES // max(total, 1), 256) if isinstance(total, int) else 4
    block = 1 << max(fitting.bit_length() - 1, 0)
    if any(isinstance(stage.op, MatMul) for stage in stages.nodes):
        block = grain = BLOCK_ROWS
    else:
        grain = min(block, 16)

    names: dict[Value, str] = {}
    scratch: Size = 0
    cost: Size = 0

    def pointer(value: Value) -> str:
        stem = "y" if value in stages.outputs else "x"
        return names.get(value) or source.pointer(Address(outer.get(value, value)), stem)

    with source.block(f"for low in range(start, stop, {block})"):
        source.line(f"high = minimum(low + {block}, stop)")
        for value, size in row_bytes.items():
            # Shifted back by the rows above, so that it is indexed like the whole tensor.
            place = f"{source.size(scratch)} - low * {source.size(size)}"
            names[value] = source.let(
                "t", f"carve(scratch, {place}, {render.constant(0, value.dtype)})"
            )
            scratch += sizes.ceil_divide(block * size, ALIGNMENT) * ALIGNMENT
        for stage in stages.nodes:
            if isinstance(stage.op, MatMul):
                product = ProductWriter(stage, source, pointer)
                product.write_all_panels()
                cost += product.cost
                continue
            nest = vectorize(arrange(_nest(stage, pointer(stage.output), pointer), rank), block)
            _NestWriter(source, nest, "low", "high").write()
            cost += _time(nest)
    rows = sizes.product(node.outputs[0].shape[:rank])
    strategy = f"{len(stages.nodes)} loops over blocks of {block} rows"
    return Launch(*source.finish(), strategy, rows, cost, grain, scratch)


def _nest(node: Node, target: str, pointer: Callable[[Value], str]) -> Nest:
    op = node.op
    assert isinstance(op, Map | Reduce)
    place = render.flatten(read(node.output, sizes.axes(len(op.shape))), lambda _: target)
    body = render.flatten(reopen(op.body, node.inputs), pointer)
    return Nest(
        op.space, len(op.shape), place, body, op.operation if isinstance(op, Reduce) else None
    )


def _alone(source: Source, nest: Nest, name: str) -> Launch:
    nest = vectorize(arrange(nest))
    _NestWriter(source, nest, "start", "stop").write()
    strategy = name if nest.vector is None else f"{name} in {nest.lanes} lanes"
    grain = nest.lanes if nest.vector == 0 else 1
    return Launch(*source.finish(), strategy, nest.extents[0], _time(nest), grain)


def _time(nest: Nest) -> Size:
    points = sizes.product(nest.extents) + sizes.product(nest.extents[: nest.kept])
    return points * max(int(nest.cost * PICOSECONDS), 20)


class _NestWriter:
    def __init__(self, source: Source, nest: Nest, start: str, stop: str) -> None:
        self.source, self.nest = source, nest
        self.rows = start, stop
        self.counters: dict[Axis, str] = {}
        self.active = ""

    def write(self) -> None:
        nest = self.nest
        with self._loops(range(nest.kept)):
            value = self._reduction(nest.operation) if nest.operation else None
            renderer = self._renderer()
            value = value or renderer.value(nest.body)
            if isinstance(renderer, LaneRenderer):
                renderer.store(nest.target, value)
            else:
                self.source.line(
                    f"store({nest.target.detail}, {renderer.offset(nest.target)}, {value})"
                )

    def _reduction(self, operation: str) -> str:
        nest, source = self.nest, self.source
        across = nest.vector is not None and nest.vector >= nest.kept
        length = sizes.product(nest.extents[nest.kept :])
        short = isinstance(length, int) and length <= LONGEST_FLOAT32_SUM * (
            nest.lanes if across else 1
        )
        widen = operation == "add" and nest.body.dtype == FLOAT32 and not short
        body = nest.body.cast(FLOAT64) if widen else nest.body

        start = render.constant(scalars.identity(operation, body.dtype).item(), body.dtype)
        total = source.let(
            "total", start if nest.vector is None else f"splat({start}, {nest.lanes})"
        )
        with self._loops(range(nest.kept, len(nest.extents))):
            combined = render.operation(
                operation, body.dtype, [total, self._renderer().value(body)]
            )
            masked = across and not self.active.isdigit()
            source.line(
                f"{total} = "
                + (f"where({self.active}, {combined}, {total})" if masked else combined)
            )
        return f"{operation}_lanes({total})" if across else total

    @contextmanager
    def _loops(self, loops: range) -> Iterator[None]:
        nest, source = self.nest, self.source
        with ExitStack() as stack:
            for loop in loops:
                extent = nest.extents[loop]
                counter = self.counters[Axis(loop)] = source.name("i")
                start, stop = self.rows if loop == 0 else ("0", source.size(extent))
                stride = f", {nest.lanes}" * (loop == nest.vector)
                stack.enter_context(
                    source.block(f"for {counter} in range({start}, {stop}{stride})")
                )
                if loop == nest.vector:
                    whole = loop != 0 and extent % nest.lanes == 0
                    mask = f"first({stop} - {counter}, {nest.lanes})"
                    self.active = str(nest.lanes) if whole else source.let("active", mask)
            yield
        for loop in loops:
            del self.counters[Axis(loop)]

    def _renderer(self) -> render.Renderer:
        vector = self.nest.vector
        if vector is None or Axis(vector) not in self.counters:
            return render.Renderer(self.source, self.counters)
        return LaneRenderer(self.source, self.counters, Axis(vector), self.nest.lanes, self.active)
