"""Estimates the memory that a call needs, so that a caller can choose its number of rows."""

from __future__ import annotations

from collections.abc import Sequence

from onnxjit.ir import sizes
from onnxjit.ir.graph import Value
from onnxjit.ir.sizes import Bindings, Symbol
from onnxjit.ir.types import TensorType
from onnxjit.runtime.program import LoadedProgram, Variants, inner_programs
from onnxjit.runtime.stage import KernelStage

OPEN_SIZE = 256  # taken for an input's open size that the caller does not know


def footprint(variants: Variants, rows: int, row_shape: Sequence[int] = ()) -> int:
    """The most bytes alive at once in a call on so many rows: inputs, outputs and all between.

    It is of the program that was compiled last. What follows a graph break counts only once a call
    has reached it. A size that depends on the data is taken to be the number of rows.
    """
    program = variants.known[-1].program
    bindings: Bindings = {}
    for value in program.inputs:
        if isinstance(value.type, TensorType):
            given = [rows, *row_shape, *[OPEN_SIZE] * len(value.shape)]
            for size, number in zip(value.shape, given, strict=False):
                if isinstance(symbol := sizes.as_atom(size), Symbol):
                    bindings.setdefault(symbol, number)
    inputs = sum(_bytes(value, bindings, rows) for value in program.inputs)
    return inputs + _peak(program, bindings, rows)


def _peak(program: LoadedProgram, bindings: Bindings, rows: int) -> int:
    """Without its inputs. A program holds what every stage gives until it ends."""
    held = peak = 0
    for stage in program.stages:
        if isinstance(stage, KernelStage):
            within = stage.workspace_bytes(dict.fromkeys(stage.needs, rows) | bindings)
        else:
            within = max((_peak(p, bindings, rows) for _, p in inner_programs(stage)), default=0)
        held += sum(_bytes(value, bindings, rows) for value in stage.outputs)
        peak = max(peak, held + within)
    return peak


def _bytes(value: Value, bindings: Bindings, rows: int) -> int:
    if not isinstance(value.type, TensorType):
        return 0
    size = value.type.nbytes
    open_ = {symbol: rows for symbol in sizes.variables(size) if isinstance(symbol, Symbol)}
    return max(sizes.evaluate(size, open_ | bindings), 0)
