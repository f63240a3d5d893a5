"""`onnxruntime.backend`."""

from onnxjit.backend import prepare, supports_device
from onnxjit.backend import run_model as run

__all__ = ["prepare", "run", "supports_device"]
