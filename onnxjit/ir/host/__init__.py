"""Steps that Python runs: work on strings, containers and images.

A step is data: the name of a function in one of these modules, and its attributes. The function
takes operands by position and attributes by keyword. One that keeps state is a class, which is
made from the attributes and then called with the operands.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from onnxjit.errors import InputError
from onnxjit.ir.graph import Primitive
from onnxjit.ir.sizes import Bindings, Symbol
from onnxjit.ir.types import Mismatch, Type


@dataclass(frozen=True, eq=False)
class Host(Primitive):
    """A call of a host function."""

    name: str  # such as "sequences.insert"
    attributes: Mapping[str, Any]
    types: tuple[Type, ...]
    fresh: tuple[Symbol, ...] = ()  # the sizes in `types` that the results reveal
    subject: str = ""  # the node that an error names

    def infer(self, *inputs: Type) -> tuple[Type, ...]:
        return self.types

    def evaluate(self, bindings: Bindings, /, *inputs: Any) -> Sequence[Any]:
        return self.load()(*inputs)

    def load(self) -> Callable[..., Sequence[Any]]:
        """The function from operands to results. Its module is imported only now."""
        module, _, name = self.name.partition(".")
        found, subject = (
            getattr(importlib.import_module(f"{__name__}.{module}"), name),
            self.subject,
        )
        is_class = isinstance(found, type)
        function = found(**self.attributes) if is_class else partial(found, **self.attributes)

        def run(*inputs: Any) -> Sequence[Any]:
            try:
                return (function(*inputs),)
            except InputError:
                raise
            except (Mismatch, ValueError) as error:
                raise InputError(f"{subject}: {error}.") from None

        return run

    def binds(self) -> tuple[Symbol, ...]:
        return self.fresh

    def describe(self) -> str:
        return self.name.partition(".")[2]


def name_of(function: Callable[..., Any]) -> str:
    package, _, module = function.__module__.rpartition(".")
    assert package == __name__, f"{function} is no host function"
    return f"{module}.{function.__name__}"
