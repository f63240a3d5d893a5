"""The vocabulary of GPU kernels in NumPy, for numba.cuda's simulator.

A pointer is an array that ends where its buffer does. An access that would be out of bounds or
misaligned on a GPU raises, and shared memory starts as junk.
"""

from __future__ import annotations

import operator
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxjit.codegen.cuda.library import cuda
from onnxjit.ir import ordinals
from onnxjit.ir.scalars import SCALARS, convert
from onnxjit.ir.types import DTYPES, STRING, Array

JUNK, WARP = 0xFF, 32

_own = threading.local()


def simulate(
    kernel: Callable[..., None], blocks: int, threads: int, shared: int, arguments: Sequence[Any]
) -> None:
    memory = np.full((blocks, shared + -shared % 16), JUNK, np.uint8)
    posted = [[None] * threads for _ in range(blocks)]

    @cuda.jit
    def thread() -> None:
        _own.thread, _own.block, _own.blocks = cuda.threadIdx.x, cuda.blockIdx.x, blocks
        _own.memory, _own.posted = memory[_own.block], posted[_own.block]
        _own.barrier = cuda.syncthreads
        with np.errstate(all="ignore"):
            kernel(*arguments)

    # The simulator polls its threads, and holds the GIL for a whole interval each time.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(2e-5)
    try:
        thread[blocks, threads]()
    finally:
        sys.setswitchinterval(interval)


def thread_number() -> int:
    return _own.thread


def block_number() -> int:
    return _own.block


def block_count() -> int:
    return _own.blocks


def barrier() -> None:
    _own.barrier()


def no_aliases() -> None:
    """Only a compiler has a use for the promise."""


def shared(offset: int, example: Any) -> Array:
    return _own.memory[offset:].view(np.asarray(example).dtype)


def _place(pointer: Array, offset: int, lanes: int | None) -> Any:
    if not 0 <= offset <= len(pointer) - (lanes or 1):
        raise IndexError(f"offset {offset} is outside a buffer of {len(pointer)}")
    if lanes and (pointer.ctypes.data + offset * pointer.itemsize) % min(
        lanes * pointer.itemsize, 16
    ):
        raise IndexError(f"offset {offset} is misaligned for {lanes} lanes")
    return slice(offset, offset + lanes) if lanes else offset


def load(pointer: Array, offset: int, lanes: int | None = None) -> Any:
    found = pointer[_place(pointer, offset, lanes)]
    return found.copy() if lanes else found


def load_if(condition: bool, pointer: Array, offset: int, lanes: int | None = None) -> Any:
    return load(pointer, offset, lanes) if condition else np.zeros(lanes or (), pointer.dtype)[()]


def store(pointer: Array, offset: int, value: Any, lanes: int | None = None) -> None:
    pointer[_place(pointer, offset, lanes)] = value


def pack(*scalars: Any) -> Array:
    return np.array(scalars)


def join(*vectors: Array) -> Array:
    return np.concatenate(vectors)


def splat(value: Any, lanes: int) -> Array:
    return np.full(lanes, value)


def lane(x: Any, number: int) -> Any:
    return x[number] if np.ndim(x) else x


def rotated(vector: Array, count: int) -> Array:
    return np.roll(vector, -count)


def front(vector: Array, count: int) -> Array:
    return vector[:count]


def add_outer(total: Array, column: Array, row: Array) -> Array:
    return total + (column[:, None] * row).ravel()


def within(at: int, limit: int) -> bool:
    return 0 <= at < limit


def same_bits(x: Any, example: Any) -> Any:
    return np.asarray(x).view(np.asarray(example).dtype)[()]


def ordinal(x: Any) -> Any:
    return ordinals.ordinal(x)[()]


def _across_warp(operation: str) -> Callable[[Any], Any]:
    def combine(x: Any) -> Any:
        _own.posted[_own.thread], first = x, _own.thread // WARP * WARP
        barrier()
        values = np.array(_own.posted[first : first + WARP])
        barrier()
        return SCALARS[operation].numpy.reduce(values, dtype=values.dtype)  # type: ignore[attr-defined]

    return combine


def _on_scalars(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: np.asarray(function(*map(np.asarray, operands)))[()]


short_divide = unsigned_divide = floor_divide = operator.floordiv
multiply, max_number, min_number = np.multiply, np.fmax, np.fmin
globals().update({f"warp_{name}": _across_warp(name) for name in ("add", "mul", "max", "min")})
for _row in SCALARS.values():
    if not _row.template.startswith("{"):
        globals()[_row.template.partition("(")[0]] = _on_scalars(_row.numpy)
for _dtype in DTYPES - {STRING}:
    _name = "boolean" if _dtype.kind == "b" else _dtype.name
    globals()[_name] = _on_scalars(lambda x, dtype=_dtype: convert(x, dtype))
