"""Kernels that are written out as modules, and specialised by changing their constants."""

from __future__ import annotations

import functools
import re
from pathlib import Path

from onnxjit.codegen.kernel import Argument, Kernel, signature


def instantiate(
    module: str, function: str, constants: dict[str, object], **arguments: Argument
) -> tuple[Kernel, tuple[Argument, ...]]:
    """A kernel with these values for its module's constants, and its arguments in order."""
    source = _text(module)
    for name, value in constants.items():
        source, found = re.subn(rf"(?m)^{name} = \S+", f"{name} = {value}", source)
        assert found == 1, f"{module} has no constant {name}"
    header = re.search(rf"(?s)def {function}\((.*?)\) ->", source)
    assert header is not None
    ordered = tuple(arguments[name] for name in re.findall(r"(\w+): ", header[1])[3:])
    return Kernel(source, function, signature(ordered)), ordered


@functools.cache
def _text(module: str) -> str:
    return Path(__file__).with_name(f"{module}.py").read_text("utf-8")
