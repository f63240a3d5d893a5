"""Estimates the memory that a call needs, so that a caller can choose its number of rows."""

from __future__ import annotations

from collections.abc import Sequence

from onnxjit.ir import sizes
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.sizes import Bindings, Symbol
from onnxjit.ir.types import TensorType
from onnxjit.runtime.program import HostStage, KernelStage, Program, Specializer

OPEN_SIZE = 256  # taken for an input's open size that the caller does not know


def footprint(specializer: Specializer, rows: int, row_shape: Sequence[int] = ()) -> int:
    """The most bytes alive at once in a call on so many rows: inputs, outputs and all between.

    It is of the program that was compiled last. What follows a graph break counts only once a call
    has reached it. A size that depends on the data is taken to be the number of rows.
    """
    program = specializer.variants[-1][1]
    bindings: Bindings = {}
    for value in program.inputs:
        if isinstance(value.type, TensorType):
            given = [rows, *row_shape, *[OPEN_SIZE] * len(value.shape)]
            for size, number in zip(value.shape, given, strict=False):
                if isinstance(symbol := sizes.as_atom(size), Symbol):
                    bindings.setdefault(symbol, number)
    inputs = sum(_bytes(value, bindings, rows) for value in program.inputs)
    return inputs + _peak(program, bindings, rows)


def _peak(program: Program, bindings: Bindings, rows: int) -> int:
    """Without its inputs. A program holds what every stage gives until it ends."""
    held = peak = 0
    for stage in program.stages:
        if isinstance(stage, KernelStage):
            within = _workspace(stage.nodes, stage.outputs, bindings, rows)
        else:
            assert isinstance(stage, HostStage)
            rests = [rest for _, rest in stage.rest.variants] if stage.rest else []
            inner = [*stage.regions.values(), *rests]
            within = max((_peak(each, bindings, rows) for each in inner), default=0)
        held += sum(_bytes(value, bindings, rows) for value in stage.outputs)
        peak = max(peak, held + within)
    return peak


def _workspace(
    nodes: Sequence[Node], outputs: Sequence[Value], bindings: Bindings, rows: int
) -> int:
    """The values between nodes, each alive until its last reader."""
    last_reader = {value: node for node in nodes for value in node.inputs}
    alive: dict[Value, int] = {}
    peak = 0
    for node in nodes:
        alive |= {v: _bytes(v, bindings, rows) for v in node.outputs if v not in outputs}
        regions = node.op.regions().values()
        within = max((_workspace(g.nodes, (), bindings, rows) for g in regions), default=0)
        peak = max(peak, sum(alive.values()) + within)
        alive = {v: size for v, size in alive.items() if last_reader.get(v, node) is not node}
    return peak


def _bytes(value: Value, bindings: Bindings, rows: int) -> int:
    if not isinstance(value.type, TensorType):
        return 0
    size = value.type.nbytes
    open_ = {symbol: rows for symbol in sizes.variables(size) if isinstance(symbol, Symbol)}
    return max(sizes.evaluate(size, open_ | bindings), 0)
