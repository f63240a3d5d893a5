"""onnxruntime's exceptions. Each is also the error of ours that means the same."""

from __future__ import annotations

from onnxjit.errors import (
    DeviceError,
    InputError,
    ModelError,
    NotOnnxError,
    OnnxJitError,
    UnsupportedError,
)


class Fail(OnnxJitError):
    """What onnxruntime raises for most faults."""


class InvalidArgument(InputError):
    """A name, a feed or a binding does not fit the model."""


class NoSuchFile(ModelError):
    """The model's file is missing."""


class InvalidProtobuf(ModelError):
    """The file is not ONNX."""


class InvalidGraph(ModelError):
    """The model contradicts itself."""


class NotImplemented(UnsupportedError):
    """An operator or an option is missing."""


class EPFail(DeviceError):
    """A provider cannot be used."""


class RuntimeException(OnnxJitError):
    """A node failed while the model ran."""


# onnxruntime raises any of several classes for each of these, so a handler for any must catch it.
class _BadCall(InvalidArgument, RuntimeException, Fail):
    """An input is wrong, or is so for some node."""


class _BadModel(InvalidGraph, Fail):
    """The model is not valid."""


class _Missing(NotImplemented, InvalidGraph, Fail):
    """An operator is not known."""


class _NoDevice(EPFail, Fail):
    """The GPU failed."""


_CLASSES: dict[type[OnnxJitError], type[OnnxJitError]] = {
    InputError: _BadCall,
    ModelError: _BadModel,
    NotOnnxError: InvalidProtobuf,
    UnsupportedError: _Missing,
    DeviceError: _NoDevice,
}


def translated(error: OnnxJitError) -> OnnxJitError:
    """The same error, in the class that onnxruntime would raise."""
    is_absent = type(error) is ModelError and isinstance(error.__cause__, FileNotFoundError)
    kind = NoSuchFile if is_absent else _CLASSES.get(type(error), type(error))
    twin = kind(*error.args)
    twin.__dict__ |= error.__dict__  # its notes
    return twin.with_traceback(error.__traceback__)
