"""The callable for a GPU, which also takes arrays that are there already."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from onnxjit.errors import InputError, UnsupportedError
from onnxjit.function.callable import Function
from onnxjit.ir.types import DTYPES, STRING, dtype_name, wide
from onnxjit.ports import Port
from onnxjit.runtime import binding
from onnxjit.runtime.cuda.arrays import DeviceArray, is_on_device, library_of
from onnxjit.runtime.cuda.backend import GpuBackend
from onnxjit.runtime.cuda.context import Context


class GpuFunction(Function):
    """A function that gives arrays on the GPU if it is given any."""

    def as_njit(self) -> NoReturn:
        raise UnsupportedError("as_njit() needs a function that was compiled with device='cpu'.")

    @property
    def _context(self) -> Context:
        assert isinstance(self.variants.backend, GpuBackend)
        return self.variants.backend.context

    def _call(self, given: Sequence[Any]) -> Sequence[Any]:
        if not any(map(is_on_device, given)):
            return super()._call(given)
        arrays = list(map(self._bind, self.inputs, given))
        library = library_of(next(filter(is_on_device, given)), self._context.device.number)
        results = self._runner(list(map(_stand_in, arrays)))(*arrays)

        def returned(y: Any) -> Any:
            if isinstance(y, np.ndarray) and y.dtype != STRING:
                y = self._context.to_device(y, library)
            return y.owner if isinstance(y, DeviceArray) else y

        return list(map(returned, results))

    def _convert(self, given: Sequence[Any]) -> list[Any]:
        pairs = zip(self.inputs, given, strict=False)
        fetched = (
            self._context.to_host(self._bind(p, x)) if is_on_device(x) else x for p, x in pairs
        )
        return super()._convert(list(fetched))

    def _bind(self, port: Port, given: Any) -> Any:
        """Another type is converted by the kernels, if no value can lose its meaning."""
        if not is_on_device(given):
            return binding.convert(port, given)
        context, subject = self._context, f"input {port.name!r}"
        with context.device.current():
            array = context.borrow(given, library_of(given, context.device.number), subject)
        assert port.dtype is not None
        numeric = wide(array.dtype) in DTYPES and port.dtype != STRING
        if port.containers or (port.shape is None and array.dtype != port.dtype):
            return binding.convert(port, context.to_host(array))
        if not (numeric and (wide(port.dtype).kind == "f" or np.can_cast(array.dtype, port.dtype))):
            raise InputError(
                f"{subject} is {array.dtype} on the GPU, but the model needs "
                f"{dtype_name(port.dtype)}. Convert it first."
            )
        return dataclasses.replace(array, shape=binding.in_shape(port, _stand_in(array)).shape)


def _stand_in(item: Any) -> Any:
    """What a guard needs of a model's input is its shape and type."""
    if not isinstance(item, DeviceArray):
        return item
    return np.ndarray(item.shape, item.dtype, bytes(16), strides=[0] * len(item.shape))
