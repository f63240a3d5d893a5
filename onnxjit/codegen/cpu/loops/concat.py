"""Copies the parts of a Concat that were not written in place."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from onnxjit.codegen.cpu.loops.writer import copy_launch
from onnxjit.codegen.cpu.source import Setting
from onnxjit.codegen.cpu.templates import Template
from onnxjit.codegen.kernel import Address, Launch
from onnxjit.codegen.placement import part_places
from onnxjit.ir.graph import Node, Value
from onnxjit.ir.types import INT64


def concat_launches(node: Node, setting: Setting) -> Iterator[Launch]:
    """Neighbouring columns go together, since alone each would touch every row's cache line."""
    places = setting.places

    def is_column(part: tuple[Value, Address]) -> bool:
        value, place = part
        return value not in places and value.shape == (*place.value.shape[:-1], 1)

    parts = zip(node.inputs, part_places(node, places), strict=True)
    for are_columns, (*run,) in itertools.groupby(parts, is_column):
        if are_columns and len(run) > 1:
            yield _interleave([value for value, _ in run], run[0][1])
        else:
            yield from (copy_launch(x, at, setting) for x, at in run if places.get(x) != at)


def _interleave(columns: Sequence[Value], place: Address) -> Launch:
    rows, count, pitch = columns[0].tensor.size, len(columns), place.value.shape[-1]
    template = Template(y=place, pitch=pitch, count=count, columns=np.empty(0, INT64))
    kernel, (*leading, _) = template.instantiate("columns", "interleave")
    kernel, arguments = dataclasses.replace(kernel, is_variadic=True), map(Address, columns)
    strategy = f"interleave {count} columns"
    return Launch(kernel, (*leading, *arguments), strategy, rows, 600 * rows * count, 16)
