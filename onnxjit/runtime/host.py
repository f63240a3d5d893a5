"""Runs the steps that need Python."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from onnxjit.executable.code import ObjectCode
from onnxjit.executable.program import HostStep
from onnxjit.ir import sizes
from onnxjit.ir.graph import symbols
from onnxjit.ir.host import Host
from onnxjit.ir.host.custom import Custom, Definitions
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.structure import BindSize, Control, Region
from onnxjit.ir.text import Find, FindColumns, Recase, Split
from onnxjit.ir.types import INT64, Array, TensorType
from onnxjit.runtime.cpu.loader import address
from onnxjit.runtime.cpu.methods import builtin_method
from onnxjit.runtime.stage import Runner
from onnxjit.support import limits


def host_runner(
    step: HostStep, regions: Mapping[str, Region], definitions: Definitions
) -> Callable[[Bindings], Runner]:
    """The function from a call's sizes to the step's runner."""
    evaluate = _evaluator(step, regions, definitions)
    needed = sum(
        value.tensor.nbytes
        for value in step.outputs
        if isinstance(value.type, TensorType) and symbols(value).isdisjoint(step.op.binds())
    )

    def runner(bindings: Bindings) -> Runner:
        limits.check_memory(sizes.evaluate(needed, bindings))
        return partial(evaluate, bindings)

    return runner


def shares_sizes(step: HostStep) -> bool:
    """Whether it must see all the call's own sizes, or add to them."""
    return isinstance(step.op, Control | BindSize)


def _evaluator(step: HostStep, regions: Mapping[str, Region], definitions: Definitions) -> Region:
    match op := step.op:
        case Control():
            return partial(op.run, regions)
        case Custom():
            return partial(op.run, definitions)
        case Host():
            function = op.load()
            return lambda bindings, *inputs: function(*inputs)
        case Find() | FindColumns() if step.lookup:
            return _finder(op, step.lookup)
        case Recase() | Split():
            return op.evaluate
    # NumPy may answer with a view of an operand, or in another order.
    return lambda *arguments: [np.array(y, order="C") for y in op.evaluate(*arguments)]


def _finder(op: Find | FindColumns, lookup: ObjectCode) -> Region:
    finds = op.finds if isinstance(op, FindColumns) else (op,)
    tables, count = tuple(x for own in finds for x in (own.places, own.absent)), len(finds)
    find, is_lone = builtin_method(address(lookup), 0), isinstance(op, Find)

    def evaluate(bindings: Bindings, *columns: Array) -> Sequence[Any]:
        rows = columns[0].size
        codes = np.empty(columns[0].shape if is_lone else (rows, count), INT64)
        find(tables, (codes, *map(np.ascontiguousarray, columns)), rows, count)
        return [codes]

    return evaluate
