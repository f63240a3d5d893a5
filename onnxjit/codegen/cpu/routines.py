"""The native code that is no part of any model. It is compiled like the kernels."""

from __future__ import annotations

from onnxjit.codegen.cpu.templates import Template
from onnxjit.ir.types import INT32

_WORDS = None, None, None

# These are in the order of an executable's Routines.
ROUTINES = (
    Template().routine("planner", "plan", (None, None, INT32)),
    *(Template().routine("driver", name, _WORDS) for name in ("drive", "enter", "serve")),
)
LOOKUP = Template().routine("lookup", "find", _WORDS)
