"""Answers a lowering's questions about sizes and contents, and remembers what it assumed.

Before any call, a question gets its likely answer. During a call it gets the true one. Either way
the answer goes into the guard, and a call that fails the guard has the graph lowered again.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from onnxjit.ir import folding, sizes
from onnxjit.ir.graph import Constant, Literal, Sizes, Value, symbols
from onnxjit.ir.guard import Condition, Guard, at_least, equal, integers_of
from onnxjit.ir.sizes import Bindings, Poly, Size, Symbol
from onnxjit.ir.types import Array, Mismatch

_TYPICAL_SIZE = 1024


class NeedsCall(Exception):
    """The answer exists only once the graph has run this far. The argument names the question."""


class ShapeEnv:
    """What is known of symbolic sizes, and the guard that records what was assumed."""

    def __init__(
        self,
        serials: Iterator[int],
        inputs: Sequence[Value],
        bindings: Bindings | None = None,
        arrays: Mapping[Value, Any] | None = None,
    ) -> None:
        """`bindings` are a call's sizes, and `arrays` those inputs whose contents may be read."""
        self.serials = serials
        self._inputs = list(inputs)
        self._bindings = bindings
        self._arrays = arrays or {}
        # The symbols that a guard can test, oldest first.
        self._entry = [*(bindings or ()), *(s for v in inputs for s in sorted(symbols(v)))]
        self._conditions: list[Condition] = []
        self._elements: dict[int, tuple[Symbol, ...]] = {}
        self._values: dict[int, Array] = {}
        self.equalities: dict[Symbol, Size] = {}
        self.guessed = False
        self.asker = ""  # the label of the node that is being lowered
        self._askers: dict[Condition | int, str] = {}
        self.widened: dict[Value, Value] = {}  # the narrow value that each stands for

    def fresh(self, name: str = "size", signed: bool = False) -> Symbol:
        return Symbol(name, next(self.serials), signed)

    def guard(self) -> Guard:
        types = tuple(value.type for value in self._inputs)
        return Guard(types, self._elements, self._values, tuple(self._conditions), self._askers)

    def decide(self, condition: Condition, likely: bool) -> bool:
        settled = self._settled(condition)
        if settled is not None:
            return settled
        self.guessed |= self._bindings is None
        return self._assume(condition, likely)

    def guess(self, condition: Condition) -> bool:
        """`decide`, with what is likely taken from sizes that are all alike and large."""
        typical = dict.fromkeys(sizes.variables(condition.size), _TYPICAL_SIZE)
        return self.decide(condition, condition.holds(typical))  # type: ignore[arg-type]

    def require(self, condition: Condition, problem: str) -> None:
        settled = self._settled(condition)
        if not (self._assume(condition, True) if settled is None else settled):
            raise Mismatch(problem)

    def explain(self, values: Sequence[Value]) -> str:
        """The sizes that this call gave to the values' symbols, for an error."""
        bindings = self._bindings or {}
        found = sorted(symbols(*values).intersection(bindings))
        return ", ".join(f"{symbol} = {bindings[symbol]}" for symbol in found)

    def number(self, size: Size) -> int:
        """A size's value. Another value will need another lowering."""
        size = sizes.substitute(size, self.equalities)
        if isinstance(size, int):
            return size
        if self._bindings is None or not sizes.variables(size).issubset(self._entry):
            raise NeedsCall("a size")
        found = sizes.evaluate(size, self._bindings)
        self._assume(equal(size, found), True)
        return found

    def value(self, value: Value) -> Array:
        """A tensor's contents. Other contents will need another lowering."""
        if isinstance(value, Constant):
            return value.array
        if isinstance(value, Sizes):
            return np.array([*map(self.number, value.contents)], value.dtype)
        if value in self.widened:
            return self.value(self.widened[value]).astype(value.dtype)
        if value not in self._arrays:
            raise NeedsCall("the value of an operand")
        self._askers.setdefault(number := self._inputs.index(value), self.asker)
        return self._values.setdefault(number, self._arrays[value].copy())

    def elements(self, value: Value) -> list[Size]:
        """An integer tensor's contents as sizes, so that one lowering serves many."""
        if isinstance(value, Literal):
            return [sizes.substitute(s, self.equalities) for s in folding.contents(value).flat]
        return self._symbols_for(value)

    def fractions(self, value: Value) -> list[tuple[Size, Size]]:
        """A float tensor's contents as (top, bottom), so that one lowering serves many."""
        if isinstance(value, Sizes):
            return [(size, 1) for size in self.elements(value)]
        if value in self.widened:
            return self.fractions(self.widened[value])
        parts = (
            integers_of(value.array) if isinstance(value, Constant) else self._symbols_for(value)
        )
        return list(zip(parts[::2], parts[1::2], strict=True))

    def _symbols_for(self, value: Value) -> list[Size]:
        if value not in self._arrays or self._bindings is None:
            raise NeedsCall("the value of an operand")
        number, found = self._inputs.index(value), integers_of(self._arrays[value])
        if number not in self._elements:
            self._elements[number] = tuple(self.fresh("item", signed=item < 0) for item in found)
            self._entry += self._elements[number]
            self._bindings.update(zip(self._elements[number], found, strict=True))
            self._askers.setdefault(number, self.asker)
            for symbol in self._elements[number]:
                if not symbol.signed:
                    self._record(at_least(sizes.of(symbol), 0))
            self.decide(equal(value.tensor.size, self._arrays[value].size), True)
        return [sizes.of(symbol) for symbol in self._elements[number]]

    def _settled(self, condition: Condition) -> bool | None:
        truth = condition.truth(self.equalities)
        if truth is not None:
            return truth
        forms = [condition]
        if condition.relation != ">=":
            forms.append(condition._replace(size=-condition.size))
        for form in forms:
            if form in self._conditions or form.negated() in self._conditions:
                return form in self._conditions
        return None

    def _assume(self, condition: Condition, likely: bool) -> bool:
        if not sizes.variables(condition.size).issubset(self._entry):
            raise NeedsCall("a size that depends on data")
        answer = likely if self._bindings is None else condition.holds(self._bindings)
        assumed = condition if answer else condition.negated()
        equalities = self._solve(assumed)
        if equalities is not self.equalities and any(
            earlier.truth(equalities) is False for earlier in self._conditions
        ):
            answer, assumed, equalities = not answer, assumed.negated(), self.equalities
        self._record(assumed)
        self.equalities = equalities
        return answer

    def _record(self, condition: Condition) -> None:
        self._conditions.append(condition)
        self._askers.setdefault(condition, self.asker)

    def _solve(self, condition: Condition) -> dict[Symbol, Size]:
        """The equalities, with the newest symbol that `condition` determines eliminated."""
        size = sizes.substitute(condition.size, self.equalities)
        if condition.relation != "==" or not isinstance(size, Poly):
            return self.equalities
        for symbol in reversed(dict.fromkeys(self._entry)):
            factor = size.terms.get((symbol,), 0)
            solution = sizes.of(symbol) - size * factor
            if (
                abs(factor) == 1
                and symbol not in sizes.variables(solution)
                and (symbol.signed or sizes.is_nonnegative(solution))
            ):
                solved = {symbol: solution}
                return {s: sizes.substitute(v, solved) for s, v in self.equalities.items()} | solved
        return self.equalities
