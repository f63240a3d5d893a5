"""The one place that imports numba.cuda."""

import importlib.util

import numpy as np

from onnxjit.codegen.numba_core import in_session
from onnxjit.errors import DeviceError

ADVICE = "Install onnxjit with its `cuda` extra, or use device='cpu'."

if not importlib.util.find_spec("numba_cuda"):
    raise DeviceError(f"device='cuda' needs numba-cuda, which is not installed. {ADVICE}")
# numba-cuda 0.30 mentions this alias of vstack, which NumPy 2.5 dropped.
vars(np).setdefault("row_stack", lambda *arrays, **options: np.vstack(*arrays, **options))
try:
    cuda = in_session(importlib.import_module, "numba.cuda")
except ImportError as error:
    raise DeviceError(f"numba-cuda cannot be imported: {error}. {ADVICE}") from error

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)

__all__ = ["ADVICE", "SIMULATED", "cuda"]
