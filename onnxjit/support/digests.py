"""Names for contents, which no one can make collide."""

from __future__ import annotations

import functools
import os
import sys
from importlib import machinery

import numpy as np
from blake3 import blake3

from onnxjit.version import __version__

_ROOT = os.path.dirname(os.path.dirname(__file__))


def digest(data: bytes | memoryview) -> str:
    return blake3(data).hexdigest()


def key_of(*parts: object) -> str:
    """For parts whose `repr` says all about them."""
    return digest(ascii(parts).encode())[:40]


def sources_digest(root: str) -> str:
    """Of the Python files in a folder, or of the zip that the folder is in."""
    hasher, files = blake3(), list[str]()
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        files += (os.path.join(folder, name) for name in sorted(names) if name.endswith(".py"))
    for path in files or [getattr(__spec__.loader, "archive", sys.executable)]:
        with open(path, "rb", buffering=0) as file:
            hasher.update(file.read())
    return hasher.hexdigest()


@functools.cache
def build() -> str:
    """Names this onnxjit, down to its source. What it compiles runs under no other."""
    # The driver calls Python's C API, and holds offsets into Python's objects and NumPy's.
    layouts = [kind.__basicsize__ for kind in (object, tuple, np.ndarray)]
    return key_of(__version__, sources_digest(_ROOT), machinery.EXTENSION_SUFFIXES, layouts)
