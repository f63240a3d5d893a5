"""The strings that a compiled model looks its text up among."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from onnxjit.ir.graph import Primitive
from onnxjit.ir.text import Find, FindColumns, Split
from onnxjit.runtime.program import HostStage, Program, Specializer


class Vocabulary(NamedTuple):
    """The strings that a model knows, in all its inputs together."""

    categories: set[str]  # which whole strings are compared with
    tokens: set[str]  # which their pieces are


def vocabulary(specializer: Specializer) -> Vocabulary:
    found = Vocabulary(set(), set())
    for op in _host_steps(specializer.variants[-1][1]):
        if isinstance(op, Find):
            found.categories.update(op.places)
        elif isinstance(op, FindColumns):
            found.categories.update(*(find.places for find in op.finds))
        elif isinstance(op, Split) and op.find:
            found.tokens.update(op.find.places)
    return found


def _host_steps(program: Program) -> Iterator[Primitive]:
    for stage in program.stages:
        if isinstance(stage, HostStage):
            yield stage.node.op
            for region in stage.regions.values():
                yield from _host_steps(region)
