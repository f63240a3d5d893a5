"""Names a kernel's machine code by all that it depends on."""

from __future__ import annotations

import llvmlite
import llvmlite.binding as llvm
import numba

from onnxjit.executable.code import Kernel
from onnxjit.support import digests

# The settings of numba's that change what it emits for a GPU.
NUMBA_SETTINGS = (
    "BOUNDSCHECK",
    "CUDA_DEBUGINFO_DEFAULT",
    "DEBUG_JIT",
    "EXTEND_VARIABLE_LIFETIMES",
    "OPT",
)


def cache_key(kernel: Kernel, target: object) -> str:
    """`target` is the processor, and the version of any tool that only it needs."""
    compilers = numba.__version__, llvmlite.__version__, llvm.llvm_version_info
    settings = [getattr(numba.config, name) for name in NUMBA_SETTINGS]
    return digests.key_of(digests.build(), compilers, settings, target, kernel)
