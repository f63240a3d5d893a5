"""Launches the hand-written kernels of small primitives. Costs are in picoseconds."""

from __future__ import annotations

import numpy as np

from onnxjit.codegen.cpu.templates import Template
from onnxjit.codegen.kernel import Address, Argument, Launch
from onnxjit.executable.target import Target
from onnxjit.ir import sizes
from onnxjit.ir.graph import Node
from onnxjit.ir.jumps import Jump
from onnxjit.ir.sizes import Size

_FUNCTIONS = {"add": "add", "mul": "mul", "max": "maximum", "min": "minimum", None: "add"}


def indices_launch(node: Node, name: str, **arguments: Argument) -> Launch:
    size = node.inputs[0].tensor.size
    return Launch(*Template(**arguments).instantiate("indices", name), name, size, 400 * size, size)


def move_launch(node: Node) -> Launch:
    (source, row), size = map(Address, node.inputs), node.inputs[0].tensor.size
    template = Template(source=source, target=Address(node.output), row=row, size=size)
    return Launch(*template.instantiate("control", "move"), "move", size, 100 * size, 16)


def jump_launch(node: Node, op: Jump) -> Launch:
    trip, trips, going = map(Address, node.inputs)
    template = Template(trip=trip, trips=trips, going=going, when=int(op.when), step=op.step)
    return Launch(*template.instantiate("control", "jump"), "repeat" if op.when else "skip", 1, 0)


def accumulate_launch(node: Node, operation: str, target: Target) -> Launch:
    count, rows, width = node.output.shape
    template = _combining(node, operation, width, target).and_(rows=rows)
    cost = 1000 * count * rows * sizes.ceil_divide(width, target.lanes)
    return Launch(*template.instantiate("combining", "accumulate"), "accumulate", count, cost)


def scatter_launch(node: Node, operation: str | None, target: Target) -> Launch:
    count, width = node.inputs[2].shape
    template = _combining(node, operation, width, target).and_(rows=Address(node.inputs[1]))
    cost = 2000 * count * sizes.ceil_divide(width, target.lanes)
    return Launch(*template.instantiate("combining", "scatter"), "scatter", count, cost, count)


def _combining(node: Node, operation: str | None, width: Size, target: Target) -> Template:
    return Template(
        COMBINE=_FUNCTIONS[operation],
        REPLACE=operation is None,
        LANES=1 if width == 1 else target.lanes,
        x=Address(node.inputs[-1]),
        y=Address(node.output),
        width=width,
    )


def sort_launch(node: Node) -> Launch:
    (*leading, length), count = node.inputs[0].shape, node.output.shape[-1]
    x, y, rows = Address(node.inputs[0]), Address(node.output), sizes.product(leading)
    kernel = Template(x=x, y=y, length=length, count=count).instantiate("heaps", "sort")
    return Launch(*kernel, "heap sort", rows, rows * (1000 * length + 50_000 * count))


def suppress_launch(node: Node) -> Launch:
    images, classes, length = node.inputs[0].shape
    names = "x", "corners", "most_overlap", "most", "y"
    template = Template(
        **dict(zip(names, map(Address, (*node.inputs, node.output)), strict=True)),
        LATEST_ON_TOP=False,
        classes=classes,
        length=length,
        room=node.output.shape[2],
        ruled_out=np.iinfo(node.inputs[0].dtype).max,
    )
    kernel, rows = template.instantiate("heaps", "suppress"), images * classes
    return Launch(*kernel, "suppression", rows, 2000 * rows * length, 1, 8 * length)
