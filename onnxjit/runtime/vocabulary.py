"""The strings that a compiled model looks its text up among."""

from __future__ import annotations

from typing import NamedTuple

from onnxjit.ir.text import Find, FindColumns, Split
from onnxjit.runtime.program import HostStage, Variants


class Vocabulary(NamedTuple):
    """The strings that a model knows, in all its inputs together."""

    categories: set[str]  # which whole strings are compared with
    tokens: set[str]  # which their pieces are


def vocabulary(variants: Variants) -> Vocabulary:
    found = Vocabulary(set(), set())
    stages = variants.known[-1].program.walk()
    for op in (stage.step.op for stage in stages if isinstance(stage, HostStage)):
        if isinstance(op, Find):
            found.categories.update(op.places)
        elif isinstance(op, FindColumns):
            found.categories.update(*(find.places for find in op.finds))
        elif isinstance(op, Split) and op.find:
            found.tokens.update(op.find.places)
    return found
