"""onnxruntime's way to name a run's inputs and outputs in advance."""

from __future__ import annotations

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxjit.ir.sizes import show
from onnxjit.ir.types import STRING, Array
from onnxjit.session import errors
from onnxjit.session.values import OrtValue, dtype_of


class IOBinding:
    """A bound input is read when the model runs, and a result is copied into a bound buffer."""

    def __init__(self, session: Any) -> None:
        self._input_names = {
            port.name for port in session.get_inputs() + session.get_overridable_initializers()
        }
        self._output_names = {port.name for port in session.get_outputs()}
        self.inputs: dict[str, Any] = {}
        self.outputs: dict[str, OrtValue | None] = {}  # None gets a new array from each run
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self.inputs[_known(name, "input", self._input_names)] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self.bind_cpu_input(name, _array_at(buffer_ptr, device_type, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue | None) -> None:
        self.outputs[_known(name, "output", self._output_names)] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            return self.bind_ortvalue_output(name, None)
        if element_type is None or shape is None:
            raise errors.InvalidArgument("A buffer needs its element_type and its shape.")
        array = _array_at(buffer_ptr, device_type, element_type, shape)
        return self.bind_ortvalue_output(name, OrtValue(array))

    def deliver(self, results: Sequence[Any]) -> None:
        """Takes a run's results, one for each bound output. It writes all of them, or none."""
        pairs = list(zip(self.outputs.values(), results, strict=True))
        for name, (bound, y) in zip(self.outputs, pairs, strict=True):
            if bound and (own := _kind(bound.numpy())) != (new := _kind(np.asarray(y))):
                raise errors.InvalidArgument(f"output {name!r} is {new}, but its buffer is {own}.")
        for bound, y in pairs:
            if bound:
                bound.update_inplace(y)
        self._results = [bound or OrtValue(y) for bound, y in pairs]

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(value.contents) for value in self._results]

    def clear_binding_inputs(self) -> None:
        self.inputs = {}

    def clear_binding_outputs(self) -> None:
        self.outputs, self._results = {}, []

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for, since all is in the host's memory."""

    synchronize_outputs = synchronize_inputs


def _kind(array: Array) -> str:
    return f"{array.dtype}{show(array.shape)}"


def _known(name: str, kind: str, names: set[str]) -> str:
    if name not in names:
        raise errors.InvalidArgument(f"The model has no {kind} {name!r}. It has {sorted(names)}.")
    return name


def _array_at(address: int, device_type: str, element_type: Any, shape: Sequence[int]) -> Array:
    """The caller keeps that memory alive, as onnxruntime requires too."""
    dtype = dtype_of(element_type)
    if device_type != "cpu" or dtype == STRING:
        raise errors.NotImplemented(
            f"A pointer to {dtype} on {device_type} cannot be bound. For a GPU's arrays, call "
            "the function that onnxjit.compile(model, device='cuda') gives."
        )
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or (size and not address):
        raise errors.InvalidArgument(f"There is no buffer of shape {show(shape)} at {address}.")
    memory: Any = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return np.frombuffer(memory, dtype).reshape(tuple(shape))
