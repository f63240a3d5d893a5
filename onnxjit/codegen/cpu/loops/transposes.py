"""Writes the kernel of a light loop that reads along one axis and writes along another.

It moves squares through registers, where a loop would load the lanes one by one.
"""

from __future__ import annotations

from onnxjit.codegen import render
from onnxjit.codegen.cpu.loops.lanes import LaneRenderer
from onnxjit.codegen.cpu.loops.nests import Nest, step
from onnxjit.codegen.cpu.source import CpuSource
from onnxjit.codegen.kernel import Launch
from onnxjit.executable.target import Target
from onnxjit.ir import expr, sizes
from onnxjit.ir.expr import Expr
from onnxjit.ir.sizes import Axis, Size, Variable
from onnxjit.ir.types import DType

MAX_SIDE = 8  # of a square; few axes would fill a wider one
MAX_PARTS = 10  # of a body, such as a scale, which short axes leave to scalar code
PICOSECONDS = 200  # for one element


def square_side(target: Target, dtype: DType) -> int:
    return min(target.lanes_of(dtype), MAX_SIDE)


def transpose_launch(source: CpuSource, nest: Nest) -> Launch | None:
    """None if the nest is no such loop, or if either axis is known to be shorter than a square."""
    moving = [access for access in expr.loads(nest.body) if _loops_of(access)]
    if nest.operation or len(moving) != 1 or len(expr.walk(nest.body)) > MAX_PARTS:
        return None
    (access,), target = moving, nest.target
    if len(access.args) > 1 or access.dtype.itemsize < 4:
        return None
    side = square_side(source.target, access.dtype)
    long = [n for n, size in enumerate(nest.extents) if not isinstance(size, int) or size >= side]
    read, written = ([n for n in long if step(x, Axis(n)) == 1] for x in (access, target))
    if not read or not written or read[-1] == written[-1]:
        return None
    down, across = read[-1], written[-1]
    if not (stride := step(access, Axis(across))):
        return None

    counter = render.Counters()
    bands = {down: sizes.ceil_divide(nest.extents[down], side), across: 1}
    grid = tuple(bands.get(n, size) for n, size in enumerate(nest.extents))
    at = list(sizes.unravel(counter("item"), grid))
    height, width = source.size(nest.extents[down]), source.size(nest.extents[across])

    def placed(part: Expr, row: str, column: str) -> Expr:
        places = {down: counter(row), across: counter(column)}
        change: dict[Variable, Size] = {Axis(n): places.get(n, i) for n, i in enumerate(at)}
        return expr.substitute(part, change)

    def write_singly() -> None:
        with (
            source.block(f"for row in range(band, minimum(band + {side}, {height}))"),
            source.block(f"for column in range({width})"),
        ):
            renderer = render.Renderer(source, counter.names)
            y, value = (placed(part, "row", "column") for part in (target, nest.body))
            source.line(f"store({y.detail}, {renderer.offset(y)}, {renderer.value(value)})")

    def write_square() -> None:
        corner = placed(access, "top", "left")
        start = f"advance({access.detail}, {render.Renderer(source, counter.names).offset(corner)})"
        source.line(
            f"transpose({start}, {source.size(stride)}, {side}, {side}, square, {side}, {side})"
        )
        with source.block(f"for line in range({side})"):
            source.line("row = top + line")
            x, y, value = (placed(part, "row", "left") for part in (access, target, nest.body))
            renderer = LaneRenderer(source, counter.names, counter.axis("left"), side, str(side))
            renderer.provide(x, source.let("v", f"load(square, {side} * line, {side})"))
            renderer.store(y, renderer.value(value))

    source.line(f"square = local({side * side}, {access.detail})")
    with source.block("for item in range(start, stop)"):
        source.line(f"band = {render.Renderer(source, counter.names).index(at[down] * side)}")
        with source.block(f"if {height} < {side} or {width} < {side}"):
            write_singly()
            source.line("continue")
        # The last squares move back over those before them.
        source.line(f"top = minimum(band, {height} - {side})")
        with source.block(f"for column in range(0, {width}, {side})"):
            source.line(f"left = minimum(column, {width} - {side})")
            write_square()
    cost = PICOSECONDS * sizes.product(nest.extents)
    return source.launch(f"transpose in squares of {side}", sizes.product(grid), cost)


def _loops_of(access: Expr) -> set[Axis]:
    return {variable for variable in expr.variables(access) if isinstance(variable, Axis)}
