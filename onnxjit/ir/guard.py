"""What a lowered graph assumed about its inputs, and so what a call must satisfy to use it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from onnxjit.ir import sizes
from onnxjit.ir.graph import Graph
from onnxjit.ir.sizes import Bindings, Size, Symbol
from onnxjit.ir.types import UNKNOWN, Array, TensorType, Type, opaque_type


class Condition(NamedTuple):
    """`size` in some relation to zero."""

    size: Size
    relation: Literal["==", "!=", ">="]

    def negated(self) -> Condition:
        if self.relation == ">=":
            return Condition(-self.size - 1, ">=")
        return Condition(self.size, "==" if self.relation == "!=" else "!=")

    def truth(self, known: Mapping[Symbol, Size]) -> bool | None:
        """Whether this holds, if `known` and the form of what remains settle it."""
        size = sizes.substitute(self.size, known)
        if sizes.is_nonnegative(size - 1):
            return self.relation != "=="
        if sizes.is_nonnegative(-size - 1):
            return self.relation == "!="
        if size == 0:
            return self.relation != "!="
        return True if self.relation == ">=" and sizes.is_nonnegative(size) else None


def equal(a: Size, b: Size) -> Condition:
    return Condition(a - b, "==")


def at_least(a: Size, b: Size) -> Condition:
    return Condition(a - b, ">=")


@dataclass(frozen=True)
class Guard:
    """The types, contents and conditions that a call must have."""

    types: tuple[Type, ...]
    elements: Mapping[int, tuple[Symbol, ...]]  # inputs whose elements became symbols
    values: Mapping[int, Array]  # inputs that became constants
    conditions: tuple[Condition, ...]

    def bind(self, inputs: Sequence[Any], outer: Bindings) -> Bindings | None:
        """The value of every symbol for these inputs, or None if they fail the guard."""
        if len(inputs) != len(self.types):  # optional inputs at the end may be left out
            return None
        bindings = dict(outer)
        for kind, array in zip(self.types, inputs, strict=True):
            if not _fits(kind, array, bindings):
                return None
        for number, symbols in self.elements.items():
            if inputs[number].size != len(symbols):
                return None
            bindings.update(zip(symbols, inputs[number].ravel().tolist(), strict=True))
        if any(inputs[n].tobytes() != value.tobytes() for n, value in self.values.items()):
            return None
        return bindings if all(c.truth(bindings) for c in self.conditions) else None


def _fits(kind: Type, array: Any, bindings: Bindings) -> bool:
    if not isinstance(kind, TensorType):
        return kind == UNKNOWN or str(kind) == str(opaque_type(array))
    if not isinstance(array, np.ndarray):
        return False
    if array.dtype != kind.dtype or array.ndim != len(kind.shape):
        return False
    for size, found in zip(kind.shape, array.shape, strict=True):
        if isinstance(atom := sizes.as_atom(size), Symbol):
            bindings.setdefault(atom, found)
        if sizes.evaluate(size, bindings) != found:
            return False
    return True


class Variant(NamedTuple):
    """A graph that is right for every call that passes its guard."""

    graph: Graph
    guard: Guard
