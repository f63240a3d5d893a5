"""Names a kernel's machine code by all that it depends on."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator
from importlib import machinery, resources
from importlib.resources.abc import Traversable

import llvmlite
import llvmlite.binding as llvm
import numba
import numpy as np

from onnxjit.executable.code import Kernel
from onnxjit.version import __version__

# The settings of numba's that change what it emits. Those that choose a processor are the target's.
NUMBA_SETTINGS = (
    "BOUNDSCHECK",
    "CUDA_DEBUGINFO_DEFAULT",
    "DEBUGINFO_DEFAULT",
    "DEBUG_JIT",
    "DEBUG_NRT",
    "DISABLE_INTEL_SVML",
    "EXTEND_VARIABLE_LIFETIMES",
    "OPT",
)


def cache_key(kernel: Kernel, target: object) -> str:
    """`target` is the processor, and the version of any tool that only it needs."""
    # The driver calls Python's C API, and holds offsets into Python's objects and NumPy's.
    interpreter = sys.version, machinery.EXTENSION_SUFFIXES
    layouts = np.__version__, [kind.__basicsize__ for kind in (object, tuple, np.ndarray)]
    compilers = numba.__version__, llvmlite.__version__, llvm.llvm_version_info
    settings = [getattr(numba.config, name) for name in NUMBA_SETTINGS]
    parts = __version__, _SOURCES, interpreter, layouts, compilers, settings, target, kernel
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


def _texts(folder: Traversable) -> Iterator[bytes]:
    for item in sorted(folder.iterdir(), key=lambda item: item.name):
        if item.name.endswith(".py") and item.is_file():
            yield item.read_bytes()
        elif item.name != "__pycache__" and item.is_dir():
            yield from _texts(item)


def _digest(*packages: str) -> str:
    texts = (text for package in packages for text in _texts(resources.files(package)))
    return hashlib.sha256(b"".join(texts)).hexdigest()


# All that a kernel can import. It is read now, since the files may change while the process runs.
_SOURCES = _digest("onnxjit.codegen", "onnxjit.executable", "onnxjit.ir")
