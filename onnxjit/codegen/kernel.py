"""The arguments of kernels, and how their work divides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from onnxjit.executable.code import Kernel
from onnxjit.executable.memory import aligned_empty
from onnxjit.ir.graph import Value
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import Array, DType, stored


class Address(NamedTuple):
    """A pointer to an element of a value. A result may go there, as a block of that value."""

    value: Value
    offset: Size = 0


# An array is a table made at compile time, and a kernel is a routine that another invokes.
Argument: TypeAlias = Address | Array | Kernel | Size


@dataclass(frozen=True, eq=False)
class Launch:
    """A CPU kernel with its arguments, and the amount and cost of its work."""

    kernel: Kernel
    arguments: tuple[Argument, ...]
    strategy: str  # for explain()
    work: Size
    cost: Size  # a rough time on one thread, in picoseconds
    grain: Size = 1  # threads take multiples of this much work, or of a larger block
    scratch: Size = 0  # bytes for each thread
    block: Size = 1  # work that shares one set-up, which threads split only if they must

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


def table(values: Array, dtype: DType | None = None) -> Array:
    """A flat, aligned copy."""
    copy = aligned_empty(values.size, dtype or values.dtype)
    copy.reshape(values.shape)[...] = values
    return copy
