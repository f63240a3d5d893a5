"""A just-in-time compiler for ONNX models: `f = onnxjit.compile("model.onnx")`, then `f(x)`.

The names in `__all__` are the public interface. Every other module is private.
"""

from onnxjit import backend
from onnxjit.codegen.cache import clear_cache
from onnxjit.compiler import compile
from onnxjit.errors import DeviceError, InputError, ModelError, OnnxJitError, UnsupportedError
from onnxjit.estimators import from_estimator, to_onnx
from onnxjit.frontend.custom import custom_op
from onnxjit.function.callable import Function
from onnxjit.packages import Package, load_package
from onnxjit.session import InferenceSession, SessionOptions
from onnxjit.version import __version__ as __version__

__all__ = [
    "DeviceError",
    "Function",
    "InferenceSession",
    "InputError",
    "ModelError",
    "OnnxJitError",
    "Package",
    "SessionOptions",
    "UnsupportedError",
    "backend",
    "clear_cache",
    "compile",
    "custom_op",
    "from_estimator",
    "load_package",
    "to_onnx",
]
