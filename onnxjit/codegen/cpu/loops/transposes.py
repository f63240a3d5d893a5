"""Writes the kernel of a copy that reads along one axis and writes along another.

It moves squares through registers, where a loop would load the lanes one by one.
"""

from __future__ import annotations

from onnxjit.codegen import render
from onnxjit.codegen.cpu.loops.nests import Nest, step
from onnxjit.codegen.cpu.source import CpuSource
from onnxjit.codegen.kernel import Launch
from onnxjit.executable.target import Target
from onnxjit.ir import expr, sizes
from onnxjit.ir.expr import Expr
from onnxjit.ir.sizes import Axis, Size, Variable
from onnxjit.ir.types import DType

MAX_SIDE = 8  # of a square; few axes would fill a wider one
PICOSECONDS = 200  # for one element


def square_side(target: Target, dtype: DType) -> int:
    return min(target.lanes_of(dtype), MAX_SIDE)


def transpose_launch(source: CpuSource, nest: Nest) -> Launch | None:
    """None if the nest is no such copy, or if either axis is known to be shorter than a square."""
    body, target = nest.body, nest.target
    if nest.operation or body.op != "load" or len(body.args) > 1 or body.dtype.itemsize < 4:
        return None
    side = square_side(source.target, body.dtype)
    long = [n for n, size in enumerate(nest.extents) if not isinstance(size, int) or size >= side]
    read, written = ([n for n in long if step(x, Axis(n)) == 1] for x in (body, target))
    if not read or not written or read[-1] == written[-1]:
        return None
    down, across = read[-1], written[-1]
    stride, pitch = step(body, Axis(across)), step(target, Axis(down))
    if not stride or not pitch:
        return None

    counter = render.Counters()
    bands = {down: sizes.ceil_divide(nest.extents[down], side), across: 1}
    grid = tuple(bands.get(n, size) for n, size in enumerate(nest.extents))
    at = list(sizes.unravel(counter("item"), grid))
    height, width = source.size(nest.extents[down]), source.size(nest.extents[across])

    def offset(access: Expr, row: str, column: str) -> str:
        places = {down: counter(row), across: counter(column)}
        change: dict[Variable, Size] = {Axis(n): places.get(n, i) for n, i in enumerate(at)}
        return render.Renderer(source, counter.names).offset(expr.substitute(access, change))

    with source.block("for item in range(start, stop)"):
        source.line(f"band = {render.Renderer(source, counter.names).index(at[down] * side)}")
        with source.block(f"if {height} < {side} or {width} < {side}"):
            with (
                source.block(f"for row in range(band, minimum(band + {side}, {height}))"),
                source.block(f"for column in range({width})"),
            ):
                element = f"load({body.detail}, {offset(body, 'row', 'column')})"
                source.line(f"store({target.detail}, {offset(target, 'row', 'column')}, {element})")
            source.line("continue")
        # The last squares move back over those before them.
        source.line(f"top = minimum(band, {height} - {side})")
        with source.block(f"for column in range(0, {width}, {side})"):
            source.line(f"left = minimum(column, {width} - {side})")
            x, y = (f"advance({a.detail}, {offset(a, 'top', 'left')})" for a in (body, target))
            apart = source.size(stride), source.size(pitch)
            source.line(f"transpose({x}, {apart[0]}, {side}, {side}, {y}, {apart[1]}, {side})")
    cost = PICOSECONDS * sizes.product(nest.extents)
    return source.launch(f"transpose in squares of {side}", sizes.product(grid), cost)
