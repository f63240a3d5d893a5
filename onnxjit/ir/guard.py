"""What a lowered graph assumed about its inputs, and so what a call must satisfy to use it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from onnxjit.ir import sizes
from onnxjit.ir.graph import Graph
from onnxjit.ir.sizes import Bindings, Size, Symbol
from onnxjit.ir.types import FLOAT64, UNKNOWN, Array, TensorType, Type, opaque_type

MAX_DENOMINATOR = 4096  # of the fraction that a float32 is taken to stand for

_RELATIONS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}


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

    def holds(self, bindings: Bindings) -> bool:
        """`truth` for when every symbol is bound."""
        return _RELATIONS[self.relation](sizes.evaluate(self.size, bindings), 0)

    def __str__(self) -> str:
        left = sizes.from_terms(term for term in sizes.terms(self.size).items() if term[1] > 0)
        return f"{left} {self.relation} {left - self.size}"


def equal(a: Size, b: Size) -> Condition:
    return Condition(a - b, "==")


def at_least(a: Size, b: Size) -> Condition:
    return Condition(a - b, ">=")


def integers_of(array: Array) -> list[int]:
    """The elements. A float is two: the top and the bottom of a fraction."""
    if array.dtype.kind in "biu":
        return array.ravel().tolist()
    return [n for x in array.astype(FLOAT64).ravel().tolist() for n in _fraction(x)]


@functools.lru_cache(256)
def _fraction(x: float) -> tuple[int, int]:
    """float32 holds a third a little high and 0.7 a little low, and the simple fraction is meant.

    A number that is not finite, or is too large for a size, is 0 / 0.
    """
    if not abs(x) < 2**31:
        return 0, 0
    if (ratio := x.as_integer_ratio())[1] <= MAX_DENOMINATOR:
        return ratio
    meant = Fraction(x).limit_denominator(MAX_DENOMINATOR)
    is_meant = float(np.float32(meant)) == x
    return (meant if is_meant else Fraction(x).limit_denominator(2**40)).as_integer_ratio()


@dataclass(frozen=True)
class Guard:
    """The types, contents and conditions that a call must have."""

    types: tuple[Type, ...]
    elements: Mapping[int, tuple[Symbol, ...]]  # inputs whose `integers_of` became symbols
    values: Mapping[int, Array]  # inputs that became constants
    conditions: tuple[Condition, ...]
    askers: Mapping[Condition | int, str]  # the node behind each condition, or input's contents

    def bind(self, inputs: Sequence[Any], outer: Bindings) -> Bindings | None:
        """The value of every symbol for these inputs, or None if they fail the guard."""
        bindings = dict(outer)
        passes = self._fits(inputs, bindings) and self._first_broken(inputs, bindings) is None
        return bindings if passes else None

    def objection(self, inputs: Sequence[Any], outer: Bindings) -> str:
        """Why inputs that fail the guard do so."""
        bindings = dict(outer)
        if not self._fits(inputs, bindings):
            return f"a call had inputs {sizes.show(map(_type_of, inputs))}"
        broken = self._first_broken(inputs, bindings)
        assert broken is not None
        if isinstance(broken, int):
            return f"{self.askers[broken]} depends on an operand, and a call had {inputs[broken]}"
        had = (f"{s} = {n}" for s, n in bindings.items() if s in sizes.variables(broken.size))
        return f"{self.askers[broken]} assumed {broken}, and a call had {', '.join(had)}"

    def _fits(self, inputs: Sequence[Any], bindings: Bindings) -> bool:
        if len(inputs) != len(self.types):  # optional inputs at the end may be left out
            return False
        for kind, shape, x in zip(self.types, self._shapes, inputs, strict=True):
            if not isinstance(kind, TensorType):
                if kind != UNKNOWN and str(kind) != str(opaque_type(x)):
                    return False
                continue
            if not isinstance(x, np.ndarray) or x.dtype != kind.dtype or x.ndim != len(shape):
                return False
            for size, found in zip(shape, x.shape, strict=True):
                if isinstance(size, Symbol):
                    size = bindings.setdefault(size, found)
                if size != found and sizes.evaluate(size, bindings) != found:
                    return False
        return True

    def _first_broken(self, inputs: Sequence[Any], bindings: Bindings) -> Condition | int | None:
        """A condition, or the number of an input whose contents differ."""
        for number, symbols in self.elements.items():
            if len(found := integers_of(inputs[number])) != len(symbols):
                return number
            bindings.update(zip(symbols, found, strict=True))
        for number, value in self.values.items():
            if inputs[number].tobytes() != value.tobytes():
                return number
        for condition in self.conditions:
            if not condition.holds(bindings):
                return condition
        return None

    @functools.cached_property
    def _shapes(self) -> list[list[Symbol | Size]]:
        """With each size that is a lone symbol as that symbol, since every new size asks."""
        return [
            [atom if isinstance(atom := sizes.as_atom(size), Symbol) else size for size in shape]
            for shape in (kind.shape if isinstance(kind, TensorType) else () for kind in self.types)
        ]


def _type_of(x: Any) -> Type:
    return TensorType(x.dtype, x.shape) if isinstance(x, np.ndarray) else opaque_type(x)


class Variant(NamedTuple):
    """A graph that is right for every call that passes its guard."""

    graph: Graph
    guard: Guard
