"""What a back end hands to the runtime: kernels, their arguments, and how their work divides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from onnxjit.ir.graph import Value
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import Array, DType, stored

ALIGNMENT = 64  # bytes: a cache line, and the widest vector


class Address(NamedTuple):
    """A pointer to an element of a value. A result may go there, as a block of that value."""

    value: Value
    offset: Size = 0


@dataclass(frozen=True)
class Kernel:
    """A function in the module `source`. It allocates nothing, and equal kernels compile once.

    On the CPU it is `name(start, stop, scratch, ...)`. It does the work from `start` up to `stop`,
    and returns 0 unless it met an index out of range or wants its jump taken.
    """

    source: str
    name: str
    pointees: tuple[DType | None, ...]  # for each parameter; None is an int64
    is_variadic: bool = False  # its last parameter points to all further arguments, as words


# An array is a table made at compile time, and a kernel is a routine that another invokes.
Argument: TypeAlias = Address | Array | Kernel | Size


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    arguments: tuple[Argument, ...]
    strategy: str  # for explain()
    work: Size
    cost: Size  # a rough time on one thread, in picoseconds
    grain: Size = 1  # threads take multiples of this much work, or of a larger block
    scratch: Size = 0  # bytes for each thread
    block: Size = 1  # work that shares one set-up, which threads split only if they must

    @property
    def division(self) -> tuple[Size, Size, Size, Size]:
        """What decides how threads share it."""
        return self.work, self.grain, self.block, self.cost

    @property
    def kernels(self) -> list[Kernel]:
        return [self.kernel, *(item for item in self.arguments if isinstance(item, Kernel))]


Step: TypeAlias = tuple[Launch, ...]  # ways to the same result; each plan takes the cheapest


def pointee(argument: Argument) -> DType | None:
    if isinstance(argument, Address):
        return stored(argument.value.dtype)
    return argument.dtype if isinstance(argument, np.ndarray) else None


def signature(arguments: tuple[Argument, ...]) -> tuple[DType | None, ...]:
    return (None, None, np.dtype(np.uint8), *map(pointee, arguments))


def aligned_empty(size: int, dtype: DType) -> Array:
    raw = np.empty(size * dtype.itemsize + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size * dtype.itemsize].view(dtype)


def table(values: Array, dtype: DType | None = None) -> Array:
    """A flat, aligned copy."""
    copy = aligned_empty(values.size, dtype or values.dtype)
    copy.reshape(values.shape)[...] = values
    return copy
