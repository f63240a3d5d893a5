"""Writes the kernels of Map and Reduce.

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
from onnxjit.codegen.cpu.loops.lanes import LaneRenderer
from onnxjit.codegen.cpu.loops.nests import Nest, arrange, vectorize
from onnxjit.codegen.cpu.loops.transposes import transpose_launch
from onnxjit.codegen.cpu.source import CpuSource, Setting
from onnxjit.codegen.kernel import Address, Launch
from onnxjit.codegen.placement import with_offsets_in_places
from onnxjit.codegen.source import View
from onnxjit.ir import sizes
from onnxjit.ir.builder import reopen
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.loops import Map, Reduce
from onnxjit.ir.sizes import Axis, Size
from onnxjit.ir.types import FLOAT32, FLOAT64

LONGEST_FLOAT32_SUM = 64  # additions in one lane; longer sums are carried in float64
PICOSECONDS = 120  # for one instruction


def loop_launch(node: Node, setting: Setting) -> Launch:
    node, places = with_offsets_in_places(node, setting.places)
    source = CpuSource(setting._replace(places=places))
    nest = nest_of(node, source.view(node.output, "y"), source.view)
    return _alone(source, nest, node.op.mnemonic)


def copy_launch(value: Value, place: Address, setting: Setting) -> Launch:
    """The place is in the pointer, so the parts of a Concat that have one shape share a kernel."""
    source, at = CpuSource(setting), sizes.axes(len(value.shape))
    target = render.access(source.view_at(place, "y"), value.dtype, at)
    body = render.access(source.view(value), value.dtype, at)
    return _alone(source, Nest(value.shape, len(at), target, body, None), "copy")


def nest_of(node: Node, target: View, view: Callable[[Value], View]) -> Nest:
    op = node.op
    assert isinstance(op, Map | Reduce)
    place = render.access(target, node.output.dtype, sizes.axes(len(op.shape)))
    body = render.flatten(reopen(op.body, node.inputs), view)
    operation = op.operation if isinstance(op, Reduce) else None
    return Nest(op.space, len(op.shape), place, body, operation)


def _alone(source: CpuSource, nest: Nest, name: str) -> Launch:
    if launch := transpose_launch(source, nest):
        return launch
    nest = vectorize(arrange(nest), source.target)
    NestWriter(source, nest, "start", "stop").write()
    strategy = name if nest.vector is None else f"{name} in {nest.lanes} lanes"
    grain = nest.lanes if nest.vector == 0 else 1
    return source.launch(strategy, nest.extents[0], time(nest), grain)


def time(nest: Nest) -> Size:
    points = sizes.product(nest.extents) + sizes.product(nest.extents[: nest.kept])
    return points * max(int(nest.cost * PICOSECONDS), 20)


class NestWriter:
    """Writes the loops of a Nest, over the rows from `start` to `stop`."""

    def __init__(self, source: CpuSource, nest: Nest, start: str, stop: str) -> None:
        self.source, self.nest = source, nest
        self.rows = start, stop
        self.counters: dict[Axis, str] = {}
        self.active = ""  # a number of lanes, or the name of their mask
        self.fresh = ""  # the mask of those that no earlier vector had, unless that is all
        self.is_last = "True"  # whether that mask may leave any out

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

        start = render.identity(operation, body.dtype)
        total = source.let(
            "total", start if nest.vector is None else f"splat({start}, {nest.lanes})"
        )
        with self._loops(range(nest.kept, len(nest.extents))):
            term = self._renderer().value(body)
            if across and self.fresh:
                term = self._only_fresh(source.let("term", term), start)
            # A lone vector needs no combining with the identity, which fills its gaps.
            is_alone = across and isinstance(length, int) and length < nest.lanes
            combined = term if is_alone else render.operation(operation, body.dtype, [total, term])
            source.line(f"{total} = {combined}")
        return f"{operation}_lanes({total})" if across else total

    def _only_fresh(self, term: str, identity: str) -> str:
        with self.source.block(f"if {self.is_last}"):
            self.source.line(f"{term} = where({self.fresh}, {term}, {identity})")
        return term

    @contextmanager
    def _loops(self, loops: range) -> Iterator[None]:
        nest, source = self.nest, self.source
        with ExitStack() as stack:
            for loop in loops:
                counter = self.counters[Axis(loop)] = source.name("i")
                start, stop = self.rows if loop == 0 else ("0", source.size(nest.extents[loop]))
                stride = f", {nest.lanes}" * (loop == nest.vector)
                stack.enter_context(
                    source.block(f"for {counter} in range({start}, {stop}{stride})")
                )
                if loop == nest.vector:
                    self._fill_lanes(loop, start, stop)
            yield
        for loop in loops:
            del self.counters[Axis(loop)]

    def _fill_lanes(self, loop: int, start: str, stop: str) -> None:
        """Where masks are slow, the last vector moves back over the one before it."""
        source, lanes, extent = self.source, self.nest.lanes, self.nest.extents[loop]
        counter, is_fixed = self.counters[Axis(loop)], loop > 0 and isinstance(extent, int)
        self.active, self.fresh = str(lanes), ""
        if loop > 0 and extent % lanes == 0:
            return
        if source.target.has_avx512 or (is_fixed and extent // lanes == 0):
            self.active = self.fresh = source.let("active", f"first({stop} - {counter}, {lanes})")
            return
        back = source.let("i", f"minimum({counter}, maximum({stop} - {lanes}, {start}))")
        self.counters[Axis(loop)], self.is_last = back, f"{stop} - {counter} < {lanes}"
        self.fresh = f"between({counter} - {back}, {stop} - {back}, {lanes})"
        if not is_fixed:  # it is full unless there is less than a vector in all
            self.active = source.let("active", f"first({stop} - {start}, {lanes})")

    def _renderer(self) -> render.Renderer:
        vector = self.nest.vector
        if vector is None or Axis(vector) not in self.counters:
            return render.Renderer(self.source, self.counters)
        return LaneRenderer(self.source, self.counters, Axis(vector), self.nest.lanes, self.active)
