"""One function's share of a GPU: its streams, and its weights there."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from onnxjit.errors import DeviceError
from onnxjit.executable.code import Kernel
from onnxjit.ir.types import Array, DType
from onnxjit.runtime.backend import Compiler
from onnxjit.runtime.cuda.arrays import DeviceArray, Library, borrow
from onnxjit.runtime.cuda.device import Device, Memory
from onnxjit.runtime.cuda.stream import Stream


class Context:
    """Memory and streams on a device, and the way that arrays get to it and back."""

    def __init__(self, device: Device, compiler: Compiler) -> None:
        self.device, self.compiler = device, compiler
        self._resident: dict[int, tuple[Array, Memory]] = {}
        self._turn = threading.RLock()
        with device.current():
            self.streams = Stream(device), Stream(device)

    @contextmanager
    def working(self) -> Iterator[tuple[Stream, Stream]]:
        """Callers take turns, and leave nothing running, even if they fail."""
        with self._turn, self.device.current():
            try:
                yield self.streams
            finally:
                for stream in self.streams:
                    stream.finish()

    def load(self, kernel: Kernel) -> Any:
        return self.device.load(
            kernel, functools.partial(self.compiler.cubin, kernel, self.device.card)
        )

    def resident(self, array: Array) -> Memory:
        """The copy on the GPU of an array that never changes."""
        if id(array) not in self._resident:
            self._resident[id(array)] = array, self.upload(array)
        return self._resident[id(array)][1]

    def upload(self, array: Array) -> Memory:
        memory, handle = self.device.allocate(array.nbytes), self.streams[0].handle
        self.device.copy(handle, memory.address, array.ctypes.data, array.nbytes)
        self.device.finish(handle)
        return memory

    def borrow(self, array: Any, library: Library, subject: str) -> DeviceArray:
        """The first stream waits for whatever the array's library is still doing to it."""
        return borrow(array, library, self.device, self.streams[0].handle, subject)

    def empty(self, library: Library | None, shape: tuple[int, ...], dtype: DType) -> Any:
        if library is None:
            return np.empty(shape, dtype)
        try:
            array = library.empty(shape, dtype)
        except Exception as error:  # each library has its own way to say that the card is full
            raise DeviceError(f"An output cannot be allocated on the GPU: {error}") from error
        return self.borrow(array, library, "an output")

    def to_host(self, item: Any) -> Any:
        if not isinstance(item, DeviceArray):
            return item
        array = np.empty(item.shape, item.dtype)
        with self.working() as (stream, _):
            self.device.copy(stream.handle, array.ctypes.data, item.address, array.nbytes)
        return array

    def to_device(self, array: Array, library: Library) -> DeviceArray:
        with self.working() as (stream, _):
            result = self.empty(library, array.shape, array.dtype)
            self.device.copy(stream.handle, result.address, array.ctypes.data, array.nbytes)
        return result
