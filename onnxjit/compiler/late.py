"""Imports the compiler on first need."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING

from onnxjit.support.compiling import uninterrupted


@functools.cache
def _imported() -> object:
    """Ctrl-C halfway through importing numba or onnx would leave them broken."""
    return uninterrupted(functools.partial(importlib.import_module, "onnxjit.compiler.jit"))


if TYPE_CHECKING:
    from onnxjit.compiler.jit import Jit as Jit
    from onnxjit.compiler.jit import boxes as boxes
    from onnxjit.compiler.jit import definitions_for as definitions_for
    from onnxjit.compiler.jit import edited as edited
    from onnxjit.compiler.jit import in_one_file as in_one_file
    from onnxjit.compiler.jit import load as load
    from onnxjit.compiler.jit import with_every_import as with_every_import
else:

    def __getattr__(name: str) -> object:
        if name.startswith("__"):  # the import system and debuggers ask for these
            raise AttributeError(name)
        return getattr(_imported(), name)
