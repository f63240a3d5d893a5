"""The options of `compile`, checked and in plain types."""

from __future__ import annotations

import operator
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeGuard

from onnxjit.errors import DeviceError, InputError
from onnxjit.ports import Shapes
from onnxjit.runtime.cpu.threads import MAX_THREADS
from onnxjit.support.resources import available_cores


class Options(NamedTuple):
    """The arguments of `compile`, besides the model."""

    device: str = "cpu"
    threads: int | None = None
    shapes: Shapes | None = None
    outputs: Sequence[str] | None = None
    precision: str = "default"
    cache: bool = True
    columns: Iterable[str] | None = None

    @property
    def cores(self) -> int:
        """The most threads that a call uses in this process."""
        return self.threads or min(available_cores(), MAX_THREADS)


def checked(options: Options) -> Options:
    """A copy in plain types."""
    device, threads, shapes, outputs, precision, cache, columns = options
    if not (isinstance(device, str) and re.fullmatch(r"cpu|cuda(:[0-9]{1,4})?", device)):
        raise DeviceError(f"{device!r} is not a device. Use 'cpu', 'cuda' or 'cuda:N'.")
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MAX_THREADS):
        raise InputError(f"threads must be None or from 1 to {MAX_THREADS}, not {threads!r}.")
    if precision not in ("default", "strict"):
        raise InputError(f"precision must be 'default' or 'strict', not {precision!r}.")
    if outputs is not None:
        outputs = list(map(str, [outputs] if isinstance(outputs, str) else outputs))
    threads, shapes = threads and int(threads), _plain_shapes(shapes or {})
    columns = None if columns is None else _column_names(columns)
    return Options(str(device), threads, shapes, outputs, str(precision), bool(cache), columns)


def _column_names(columns: Iterable[str]) -> list[str]:
    if isinstance(columns, str | set | frozenset) or not isinstance(columns, Iterable):
        raise InputError(f"columns must be a list of names in the model's order, not {columns!r}.")
    names = list(map(str, columns))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"columns holds {twice[0]!r} twice.")
    return names


def _plain_shapes(shapes: Shapes) -> Shapes:
    if not isinstance(shapes, Mapping):
        raise InputError(f"shapes must be a dict, as in {{'N': 1}}, not {shapes!r}.")

    def plain(name: str, size: Any) -> Any:
        return size if size is None or isinstance(size, str) else _count(name, size)

    return {
        name: [plain(name, s) for s in pin] if _is_shape(pin) else _count(name, pin)
        for name, pin in shapes.items()
    }


def _is_shape(pin: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(pin, Sequence) and not isinstance(pin, str)


def _count(name: str, size: object) -> int:
    if not hasattr(size, "__index__") or operator.index(size) < 0:
        raise InputError(f"shapes: {name!r} needs whole numbers from 0, not {size!r}.")
    return operator.index(size)
