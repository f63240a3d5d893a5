"""The errors that onnxjit raises. Each names the file, node or input, and what to do."""


class OnnxJitError(Exception):
    """The base of every error that onnxjit raises."""


class ModelError(OnnxJitError):
    """The model cannot be read, or contradicts itself."""


class UnsupportedError(OnnxJitError):
    """The model is valid but uses something that onnxjit lacks."""


class InputError(OnnxJitError, ValueError):
    """An argument does not fit the model."""


class DeviceError(OnnxJitError):
    """The requested device cannot be used."""
