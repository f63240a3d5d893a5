"""The native code that is no part of any model. It is compiled like the kernels."""

from __future__ import annotations

from onnxjit.codegen.cpu.objects import object_code
from onnxjit.codegen.cpu.templates import Template
from onnxjit.executable.code import ObjectCode
from onnxjit.executable.cpu import Routines
from onnxjit.executable.target import Target
from onnxjit.ir.types import INT32, INT64
from onnxjit.support import limits

_WORDS = None, None, None


def routines(target: Target, use_cache: bool) -> Routines:
    planner = Template(MAX_DURATION=limits.STEP_SECONDS * 1e12)
    kernels = [
        planner.routine("planner", "plan", (INT64, INT32, None)),
        *(Template().routine("driver", name, _WORDS) for name in ("drive", "enter", "serve")),
    ]
    return Routines(*(object_code(kernel, target, use_cache) for kernel in kernels))


def lookup(target: Target, use_cache: bool) -> ObjectCode:
    return object_code(Template().routine("lookup", "find", _WORDS), target, use_cache)
