"""A stream with its own memory. Two take turns at a large batch, so that copies overlap kernels."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from onnxjit.ir.types import Array
from onnxjit.runtime.cuda.arrays import DeviceArray
from onnxjit.runtime.cuda.device import Device, Memory

MAX_PINNED = 1 << 27  # bytes; larger arrays go through the driver's own staging


class Stream:
    """A queue of work, and the buffers that all plans share, since it runs one at a time."""

    def __init__(self, device: Device) -> None:
        self.device, self._stream = device, device.new_stream()
        self.handle = self._stream.address
        self.answer = device.allocate_pinned(8)
        self._answer = self.answer.as_array().view(np.int64)
        self.arena = self._pinned = Memory(0, 0)
        self._staged = 0
        self._afterwards: list[Callable[[], object]] = []

    def begin(self, arena: int, staging: int) -> None:
        """Waits for the last plan, and makes room for the next."""
        self.finish()
        if self.arena.size < arena:
            self.arena = Memory(0, 0)  # the card may not hold both
            self.arena = self.device.allocate(arena)
        if self._pinned.size < staging <= MAX_PINNED:
            self._pinned = self.device.allocate_pinned(staging)
        self._answer[0] = self._staged = 0

    def upload(self, target: int, array: Array | DeviceArray) -> None:
        if isinstance(array, DeviceArray):
            return self.device.copy(self.handle, target, array.address, array.nbytes)
        staged = self._stage(array)
        if staged is not array:
            staged[...] = array
        return self.device.copy(self.handle, target, staged.ctypes.data, array.nbytes)

    def download(self, array: Array | DeviceArray, source: int) -> None:
        if isinstance(array, DeviceArray):
            return self.device.copy(self.handle, array.address, source, array.nbytes)
        staged = self._stage(array)
        if staged is not array:
            self._afterwards.append(lambda: np.copyto(array, staged))
        return self.device.copy(self.handle, staged.ctypes.data, source, array.nbytes)

    def answered(self) -> bool:
        """Whether the last kernel set its answer."""
        self.device.finish(self.handle)
        answer, self._answer[0] = bool(self._answer[0]), 0
        return answer

    def finish(self) -> None:
        afterwards, self._afterwards = self._afterwards, []
        self.device.finish(self.handle)
        for work in afterwards:
            work()

    def _stage(self, array: Array) -> Array:
        start = self._staged
        if not array.size or start + array.nbytes > self._pinned.size:
            return array
        self._staged += array.nbytes + -array.nbytes % 16
        return (
            self._pinned.as_array()[start:][: array.nbytes].view(array.dtype).reshape(array.shape)
        )
