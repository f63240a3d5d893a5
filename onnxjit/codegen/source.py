"""Writes the text of one kernel, and collects its parameters as they are mentioned.

Every name is invented here. Nothing that a model says, beyond numbers, reaches the text.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from onnxjit.codegen.kernel import Address, Argument
from onnxjit.codegen.placement import Places, place_of
from onnxjit.ir.graph import Value
from onnxjit.ir.sizes import Shape, Size
from onnxjit.ir.types import Array


class View(NamedTuple):
    """A pointer to a tensor, and the shape whose strides apply to it.

    A shape of lower rank is that of one row: leading indices are ignored.
    """

    name: str
    shape: Shape


class Source:
    """The lines and parameters of a kernel that is being written, for any target."""

    def __init__(self, vocabulary: str, places: Places | None = None) -> None:
        """`vocabulary` is the module that gives the target's meaning to the functions called."""
        self._vocabulary = vocabulary
        self._places = places or {}
        self._lines: list[str] = []
        self._preamble: list[str] = []
        self._depth = 1
        self.scratch: Size = 0  # bytes reserved so far
        self._counts: Counter[str] = Counter()
        self._parameters: dict[Hashable, tuple[str, Argument]] = {}

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem] - 1}"

    def let(self, stem: str, text: str) -> str:
        name = self.name(stem)
        self.line(f"{name} = {text}")
        return name

    def pointer(self, target: Address | Array, stem: str) -> str:
        return self._parameter(target if isinstance(target, Address) else id(target), target, stem)

    def view(self, value: Value, stem: str = "x") -> View:
        return self.view_at(place_of(value, self._places), stem)

    def view_at(self, place: Address, stem: str) -> View:
        return View(self.pointer(place, stem), place.value.shape)

    def size(self, size: Size) -> str:
        """A literal if it is fixed, and otherwise a parameter."""
        return str(size) if isinstance(size, int) else self._parameter(size, size, "n")

    def _module(self, leading: list[str], ending: list[str]) -> tuple[str, tuple[Argument, ...]]:
        names = [*leading, *(name for name, _ in self._parameters.values())]
        header = [f"from {self._vocabulary} import *", "", "", f"def kernel({', '.join(names)}):"]
        text = "\n".join([*header, *self._preamble, *self._lines, *ending, ""])
        return text, tuple(argument for _, argument in self._parameters.values())

    def _parameter(self, key: Hashable, argument: Argument, stem: str) -> str:
        if key not in self._parameters:
            self._parameters[key] = self.name(stem), argument
        return self._parameters[key][0]
