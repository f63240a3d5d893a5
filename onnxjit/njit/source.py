"""Writes the body of a numba function."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from onnxjit.codegen.cpu import jit
from onnxjit.ir import sizes
from onnxjit.ir.sizes import Size, Symbol


class Writer:
    """A function's lines. Whatever a model says reaches them as a global, and never as text."""

    def __init__(self, namespace: dict[str, Any], symbols: Iterable[Symbol]) -> None:
        self.lines: list[str] = []
        self.symbols = {symbol: Symbol("s", n) for n, symbol in enumerate(symbols, 1)}
        self._namespace = namespace

    def bring(self, item: Any) -> str:
        name = f"global{len(self._namespace)}"
        self._namespace[name] = item
        return name

    def text(self, size: Size) -> str:
        return str(sizes.substitute(size, {a: sizes.of(b) for a, b in self.symbols.items()}))

    def refuse(self, condition: str, message: str) -> None:
        self.lines.append(f"if {condition}: raise InputError({self.bring(message)})")

    def define(self, parameters: str) -> Any:
        exec("\n    ".join([f"def model({parameters}):", *self.lines]), self._namespace)
        return jit.dispatcher(self._namespace.pop("model"))
