"""Kernels, as source and as machine code that is not yet loaded."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from onnxjit.ir.types import DType

# What a parameter points to. None is an int64, and a named tuple is a record of parameters.
Pointee: TypeAlias = "DType | tuple[Pointee, ...] | None"


@dataclass(frozen=True)
class Kernel:
    """A function in the module `source`. It allocates nothing, and equal kernels compile once.

    On the CPU it is `name(start, stop, scratch, ...)`. It does the work from `start` up to `stop`,
    and returns 0 unless it met an index out of range or wants its jump taken.
    """

    source: str
    name: str
    pointees: tuple[Pointee, ...]
    is_variadic: bool = False  # its last parameter points to all further arguments, as words


@dataclass(frozen=True)
class ObjectCode:
    """An object file that defines one function, of four 64-bit words.

    Its name stands for all that the code depends on, so code of one name loads once in a process.
    """

    symbol: str
    data: bytes = field(compare=False, repr=False)
    source: str = field(compare=False, repr=False)
