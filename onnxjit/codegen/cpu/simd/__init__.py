"""The vocabulary of CPU kernels: functions on scalars, vectors and tiles, defined in LLVM.

This package is the only place that knows instructions. Kernels that use it are plain Python.
"""

from math import inf, nan

from onnxjit.codegen.cpu.simd.arithmetic import *  # noqa: F403
from onnxjit.codegen.cpu.simd.memory import *  # noqa: F403
from onnxjit.codegen.cpu.simd.shuffles import *  # noqa: F403
from onnxjit.codegen.cpu.simd.system import *  # noqa: F403
from onnxjit.codegen.cpu.simd.tiles import *  # noqa: F403
from onnxjit.codegen.cpu.simd.transcendental import *  # noqa: F403
