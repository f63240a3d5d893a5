"""The kernels that each primitive takes on the CPU."""

from __future__ import annotations

from onnxjit.codegen.cpu.forests import forest_step
from onnxjit.codegen.cpu.loops import concat_launches, loop_launch, rows_launch
from onnxjit.codegen.cpu.matmul import matmul_launch
from onnxjit.codegen.cpu.templates import Template
from onnxjit.codegen.kernel import Address, Argument, Launch, Step
from onnxjit.ir.forest import Forest
from onnxjit.ir.graph import Node
from onnxjit.ir.loops import Compact, Map, Reduce, Rows
from onnxjit.ir.matmul import MatMul
from onnxjit.ir.views import Check, Concat, Reshape


def steps(node: Node) -> list[Step]:
    match node.op:
        case Map() | Reduce():
            return [(loop_launch(node),)]
        case Rows():
            return [(rows_launch(node),)]
        case Concat():
            return [(launch,) for launch in concat_launches(node)]
        case MatMul():
            return [(matmul_launch(node),)]
        case Forest():
            return [forest_step(node)]
        case Check(limit):
            return [_serial(node, "check", indices=Address(node.inputs[0]), limit=limit)]
        case Compact(count):
            mask, positions = Address(node.inputs[0]), Address(node.output)
            return [_serial(node, "compact", mask=mask, positions=positions, count=count)]
        case Reshape():
            return []
    raise NotImplementedError(type(node.op).__name__)


def _serial(node: Node, name: str, **arguments: Argument) -> Step:
    size = node.inputs[0].tensor.size
    return (
        Launch(*Template(**arguments).instantiate("indices", name), name, size, 400 * size, size),
    )
