"""A GPU as an engine: its streams, and the weights that live on it."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from onnxjit.codegen.cuda.library import SIMULATED
from onnxjit.codegen.cuda.steps import WITHOUT_KERNELS
from onnxjit.codegen.kernel import Kernel
from onnxjit.errors import DeviceError
from onnxjit.ir.graph import Node, Primitive, Value
from onnxjit.ir.types import Array, DType
from onnxjit.runtime.cuda.arrays import DeviceArray, Library, borrow
from onnxjit.runtime.cuda.device import Device, Memory
from onnxjit.runtime.cuda.segment import GpuSegment
from onnxjit.runtime.cuda.stream import Lane
from onnxjit.runtime.engine import Engine, Optimizer
from onnxjit.runtime.segment import Runner


def open_device(number: int) -> Device:
    if SIMULATED:
        from onnxjit.runtime.cuda.simulator import Simulator

        return Simulator(number)
    from onnxjit.runtime.cuda.driver import open_gpu

    return open_gpu(number)


class GpuEngine(Engine):
    is_remote = True

    def __init__(
        self, device: Device, optimize: Optimizer, host: Callable[[], Engine], use_cache: bool
    ) -> None:
        self.device, self.card, self.optimize = device, device.card, optimize
        self._host, self._use_cache = functools.cache(host), use_cache
        self.tables = WeakKeyDictionary[Primitive, Any]()
        self._resident: dict[int, tuple[Array, Memory]] = {}
        self._turn = threading.RLock()
        with device.current():
            self.lanes = Lane(device), Lane(device)

    @property
    def host(self) -> Engine:
        return self._host()

    def segment(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> GpuSegment:
        return GpuSegment(nodes, outputs, self)

    def lacks(self, node: Node) -> bool:
        return isinstance(node.op, WITHOUT_KERNELS)

    def on_host(self, run: Runner) -> Runner:
        return lambda *operands: run(*map(self.to_host, operands))

    @contextmanager
    def working(self) -> Iterator[tuple[Lane, Lane]]:
        """Callers take turns, and leave nothing running, even if they fail."""
        with self._turn, self.device.current():
            try:
                yield self.lanes
            finally:
                for lane in self.lanes:
                    lane.finish()

    def load(self, kernel: Kernel) -> Any:
        return self.device.load(kernel, self._use_cache)

    def resident(self, array: Array) -> Memory:
        """The copy on the GPU of an array that never changes."""
        if id(array) not in self._resident:
            self._resident[id(array)] = array, self.upload(array)
        return self._resident[id(array)][1]

    def upload(self, array: Array) -> Memory:
        memory, stream = self.device.allocate(array.nbytes), self.lanes[0].stream
        self.device.copy(stream, memory.address, array.ctypes.data, array.nbytes)
        self.device.finish(stream)
        return memory

    def borrow(self, array: Any, library: Library, subject: str) -> DeviceArray:
        """The first lane waits for whatever the array's library is still doing to it."""
        return borrow(array, library, self.device, self.lanes[0].stream, subject)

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
        with self.working() as (lane, _):
            self.device.copy(lane.stream, array.ctypes.data, item.address, array.nbytes)
        return array

    def to_device(self, array: Array, library: Library) -> DeviceArray:
        with self.working() as (lane, _):
            result = self.empty(library, array.shape, array.dtype)
            self.device.copy(lane.stream, result.address, array.ctypes.data, array.nbytes)
        return result
