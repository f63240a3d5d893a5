"""Turns symbolic sizes into the flat table of formulas that the planner evaluates.

    4 * N + 64    is    MULTIPLY  cell 3, N, four
                        ADD       cell 5, cell 3, sixty-four

What is fixed is worked out now, and nothing is worked out twice.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from onnxjit.executable import layout
from onnxjit.executable.code import ObjectCode
from onnxjit.executable.cpu import Link
from onnxjit.ir import sizes
from onnxjit.ir.sizes import Atom, Positive, Quotient, Size, Symbol
from onnxjit.ir.types import INT32, INT64, UINT64, Array, DType

_LARGEST = np.iinfo(INT64).max
_FOLDED: dict[int, Callable[[int, int], int]] = {
    layout.ADD: operator.add,
    layout.MULTIPLY: operator.mul,
    layout.MAXIMUM: max,
}


class Cell(NamedTuple):
    """A word of the plan, whose number only a call knows."""

    position: int


Word: TypeAlias = int | Cell


class Formulas:
    """A plan's template while it is written: `length` words, the symbols, and then cells."""

    def __init__(self, length: int, symbols: Sequence[Symbol]) -> None:
        self._words = [0] * length
        self._rows: list[tuple[int, int, int, int]] = []
        self._known: dict[Hashable, Word] = {sizes.of(symbol): self._new() for symbol in symbols}
        self.links: list[Link] = []

    def template(self) -> Array:
        self._words[layout.FORMULAS] = len(self._rows)
        return np.array([word % 2**64 for word in self._words], UINT64).view(INT64)

    def rows(self) -> Array:
        return np.array(self._rows, INT32).reshape(-1, layout.FORMULA_LENGTH)

    def size(self, size: Size) -> Word:
        if isinstance(size, int):
            return size
        if size not in self._known:
            self._known[size] = self.total(
                self._combine(layout.MULTIPLY, [*map(self._atom, atoms), factor], 1)
                for atoms, factor in size.terms.items()
            )
        return self._known[size]

    def total(self, words: Iterable[Word]) -> Word:
        return self._combine(layout.ADD, words, 0)

    def largest(self, words: Iterable[Word]) -> Word:
        """It is 0 at least."""
        return self._combine(layout.MAXIMUM, dict.fromkeys([*words, 0]), None)

    def put(self, position: int, word: Word) -> None:
        if isinstance(word, int):
            self._words[position] = word
        else:
            self._rows.append((layout.COPY, position, word.position, word.position))

    def put_amount(self, position: int, word: Word) -> None:
        """A count of bytes or of time. One that no word holds is past every limit anyway."""
        self.put(position, min(word, _LARGEST) if isinstance(word, int) else word)

    def put_address(self, position: int, item: ObjectCode | Array, offset: Word = 0) -> None:
        if isinstance(offset, Cell):
            start = self._new()
            self.links.append(Link(start.position, item))
            self.put(position, self.total([start, offset]))
        else:
            self.links.append(Link(position, item))
            self.put(position, offset)

    def array(self, contents: Sequence[Size], dtype: DType) -> int:
        """The position of words that hold these sizes, as numbers of 4 or 8 bytes."""
        words = list(map(self.size, contents))
        if dtype.kind == "f":
            convert = layout.FLOAT32 if dtype.itemsize == 4 else layout.FLOAT64
            words = [self._row(convert, word, 0) for word in words]
        if dtype.itemsize == 4:
            pairs = zip(words[::2], [*words[1::2], 0], strict=False)
            words = [self._row(layout.PAIR, *pair) for pair in pairs]
        start = len(self._words)
        for word in words:
            self.put(self._new().position, word)
        return start

    def _atom(self, atom: Atom) -> Word:
        if isinstance(atom, Quotient):
            return self._row(layout.DIVIDE, *map(self.size, atom))
        if isinstance(atom, Positive):
            return self.largest([self.size(atom.size)])
        return self._known[sizes.of(atom)]

    def _combine(self, operation: int, words: Iterable[Word], neutral: int | None) -> Word:
        words = list(words)
        parts: list[Word] = [word for word in words if isinstance(word, Cell)]
        if numbers := [word for word in words if isinstance(word, int)]:
            fixed = functools.reduce(_FOLDED[operation], numbers)
            parts += [fixed] * (fixed != neutral)
        return functools.reduce(functools.partial(self._row, operation), parts or [neutral or 0])

    def _row(self, operation: int, left: Word, right: Word) -> Word:
        if (key := (operation, left, right)) not in self._known:
            operands = self._cell(left).position, self._cell(right).position
            self._known[key] = target = self._new()
            self._rows.append((operation, target.position, *operands))
        return self._known[key]

    def _cell(self, word: Word) -> Cell:
        if isinstance(word, int) and word not in self._known:
            self._known[word] = self._new(min(max(word, -_LARGEST - 1), _LARGEST))
        cell = self._known[word] if isinstance(word, int) else word
        assert isinstance(cell, Cell)
        return cell

    def _new(self, number: int = 0) -> Cell:
        self._words.append(number)
        return Cell(len(self._words) - 1)
