"""Machine code as a method built into Python, since ctypes would add a fifth to a small call."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_void_p, py_object
from typing import Any

_FASTCALL = 0x80  # the code takes `self`, the address of the other arguments, and their number

_new_method = ctypes.PYFUNCTYPE(py_object, c_void_p, py_object, c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_keep = ctypes.PYFUNCTYPE(None, py_object)(("Py_IncRef", ctypes.pythonapi))


class _Definition(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = ("name", c_char_p), ("code", c_void_p), ("flags", c_int), ("doc", c_char_p)


@functools.cache
def builtin_method(code: int, self: int) -> Callable[..., Any]:
    definition = _Definition(b"native", code, _FASTCALL, None)
    _keep(definition)  # Python reads it even while it takes the method apart, at exit
    return _new_method(ctypes.addressof(definition), self, None)
