"""Primitives on Python's strings. They are not opaque calls, so passes can fuse them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, Protocol

import numpy as np

from onnxjit.ir import sizes
from onnxjit.ir.graph import Primitive
from onnxjit.ir.host.strings import CASES
from onnxjit.ir.sizes import Bindings, Symbol
from onnxjit.ir.types import INT64, STRING, Array, TensorType, Type


@dataclass(frozen=True, eq=False)
class Find(Primitive):
    """The number that `places` gives each string, or `absent`."""

    places: dict[str, int]
    absent: int

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (TensorType(INT64, inputs[0].shape),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        (strings,) = inputs
        return [self.codes(strings.ravel().tolist(), strings.size).reshape(strings.shape)]

    def codes(self, strings: Iterable[str], count: int) -> Array:
        return np.fromiter(map(self.places.get, strings, repeat(self.absent)), INT64, count)

    def describe(self) -> str:
        return f"among {len(self.places)} strings"


@dataclass(frozen=True)
class FindColumns(Primitive):
    """The codes of operands with one string a row, side by side. Each has its own Find."""

    finds: tuple[Find, ...]

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (TensorType(INT64, (inputs[0].size, len(inputs))),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        pairs = zip(self.finds, inputs, strict=True)
        return [np.stack([find.codes(x.flat, x.size) for find, x in pairs], axis=1)]

    def describe(self) -> str:
        return f"among {sum(len(find.places) for find in self.finds)} strings"


@dataclass(frozen=True)
class Recase(Primitive):
    """Each string in another case."""

    case: str  # one of CASES

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (inputs[0],)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        (strings,) = inputs
        return [np.fromiter(map(CASES[self.case], strings.flat), STRING).reshape(strings.shape)]

    def describe(self) -> str:
        return self.case


class Rule(Protocol):
    """A record that says how to cut a text."""

    def cutter(self) -> Callable[[str], Sequence[str]]: ...


@dataclass(frozen=True)
class Split(Primitive):
    """A row of pieces for each string, padded to the `longest`. With `find`, the pieces' codes."""

    rule: Rule
    pad: str | int  # a code, with `find`
    longest: Symbol
    cases: tuple[str, ...] = ()  # that a text takes in turn, before it is cut
    find: Find | None = None

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        shape = inputs[0].size, sizes.of(self.longest)
        return (TensorType(INT64 if self.find else STRING, shape),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        texts: Iterable[str] = inputs[0].flat
        for case in self.cases:
            texts = map(CASES[case], texts)
        rows = list(map(self.rule.cutter(), texts))
        if len(rows) == 1:
            return [self._array(rows[0], len(rows[0]))[None]]
        counts = np.fromiter(map(len, rows), INT64)
        filled = np.arange(counts.max(initial=0)) < counts[:, None]
        pieces = self._array(chain.from_iterable(rows), counts.sum())
        result = np.empty(filled.shape, pieces.dtype)
        result.fill(self.pad)
        result[filled] = pieces
        return [result]

    def _array(self, pieces: Iterable[str], count: Any) -> Array:
        return self.find.codes(pieces, count) if self.find else np.fromiter(pieces, STRING, count)

    def binds(self) -> tuple[Symbol, ...]:
        return (self.longest,)

    def describe(self) -> str:
        return f"and find {self.find.describe()}" if self.find else ""
