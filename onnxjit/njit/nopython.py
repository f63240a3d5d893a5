"""What the source of `as_njit` calls."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import TypingError, types
from numba.extending import intrinsic, overload, register_jitable
from numba.np.numpy_support import as_dtype

from onnxjit.codegen.cpu.simd.system import words_at
from onnxjit.errors import InputError
from onnxjit.executable.layout import FIRST_PORT_BASE
from onnxjit.executable.memory import ALIGNMENT
from onnxjit.ports import Port


@register_jitable
def data_of(array: Any) -> Any:
    return np.int64(array.ctypes.data)


@intrinsic
def keep(context: Any, arrays: Any) -> Any:
    """numba frees an array after its last use, and an address is not one."""
    return types.void(arrays), lambda context, *_: context.get_dummy_value()


@register_jitable
def copy_of(address: int, length: int) -> Any:
    words, copy = words_at(address), np.empty(length, np.int64)
    for at in range(length):
        copy[at] = words[at]
    return copy


@register_jitable
def lay(size: int, ports: Any) -> Any:
    """Memory, and the address of an aligned workspace in it whose bases hold these ports."""
    memory = np.empty((size + ALIGNMENT) // 8, np.int64)
    skipped = -data_of(memory) % ALIGNMENT
    for number, address in enumerate(ports):
        memory[skipped // 8 + FIRST_PORT_BASE + number] = address
    return memory, data_of(memory) + skipped


def converter(port: Port) -> Any:
    """Gives a C-ordered array of the port's type and rank, by the rules of a call from Python."""
    assert port.dtype is not None and port.shape is not None
    dtype, kind, rank = port.dtype, port.dtype.type, len(port.shape)
    as_matrix = (-1, 1) if port.shape[1:] == (1,) else (1, -1)

    def convert(given: Any) -> Any:
        raise NotImplementedError

    @overload(convert)
    def implement(given):  # type: ignore[no-untyped-def]
        is_array = isinstance(given, types.Array)
        element, ndim = (given.dtype, given.ndim) if is_array else (given, 0)
        fits = isinstance(element, types.Integer | types.Float | types.Boolean) and (
            dtype.kind == "f" or np.can_cast(as_dtype(element), dtype)
        )
        if not fits or (ndim != rank and (ndim, rank) != (1, 2)):
            raise TypingError(
                f"input {port.name!r} is {given}, but the model needs {dtype} in {rank} dimensions."
            )
        if not is_array:
            return lambda given: np.full((), given, kind)
        if (ndim, rank) == (1, 2):
            return lambda given: np.ascontiguousarray(np.asarray(given, kind)).reshape(as_matrix)
        if rank == 0:
            return lambda given: np.asarray(given, kind)
        return lambda given: np.ascontiguousarray(np.asarray(given, kind))

    return convert


_CALLED: list[Any] = [InputError, copy_of, data_of, keep, lay, np.empty]
NAMES = {item.__name__: item for item in _CALLED}
