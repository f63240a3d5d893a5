"""Kernels that are written out as modules, and specialised by changing their constants."""

from __future__ import annotations

import functools
import re
from importlib import resources
from typing import Any

from onnxjit.codegen.kernel import Argument, signature
from onnxjit.executable.code import Kernel, Pointee


class Template:
    """Values for a kernel: a name in capitals is a module's constant, and any other an argument."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def and_(self, **settings: Any) -> Template:
        return Template(**self._settings, **settings)

    def instantiate(self, module: str, function: str) -> tuple[Kernel, tuple[Argument, ...]]:
        header = re.search(rf"(?s)def {function}\((.*?)\) ->", _text(module))
        assert header is not None
        arguments = tuple(self._settings[name] for name in re.findall(r"(\w+): ", header[1])[3:])
        return self.routine(module, function, signature(arguments)), arguments

    def routine(self, module: str, function: str, pointees: tuple[Pointee, ...]) -> Kernel:
        """A function that kernels invoke, whose parameters are its own affair."""
        source = _text(module) + "\n\n# As specialised:\n"
        for name in filter(str.isupper, self._settings):
            assert f"\n{name} = " in source, f"{module} has no constant {name}"
            source += f"{name} = {self._settings[name]}\n"
        return Kernel(source, function, pointees)


@functools.cache
def _text(module: str) -> str:
    return resources.files(__name__).joinpath(f"{module}.py").read_text("utf-8")
