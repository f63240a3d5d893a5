"""Turns a data frame or one record into a model's inputs."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from onnxjit.errors import InputError
from onnxjit.extras import needs
from onnxjit.ir.sizes import show
from onnxjit.ir.types import STRING, Array, DType, dtype_name, wide
from onnxjit.ports import Port
from onnxjit.runtime import binding
from onnxjit.runtime.recent import remember

# The metadata property in which a model with one matrix may name its columns.
COLUMNS, SEPARATOR = "onnxjit.columns", "\x1f"
MOST_SHOWN = 20

_CELLS = str, Number, np.generic, type(None)


def is_frame(given: Any) -> bool:
    return hasattr(type(given), "columns")


def unframed(port: Port, given: Any) -> Any:
    """A frame that is passed for one input among several gives it all its columns."""
    return Columns([port], {}).from_frame(given)[0] if is_frame(given) else given


class Columns:
    """Which of a table's columns go to each input."""

    def __init__(self, ports: Sequence[Port], properties: Mapping[str, str]) -> None:
        self._ports = ports
        self._names = properties[COLUMNS].split(SEPARATOR) if COLUMNS in properties else None
        self._matches: dict[tuple[Hashable, ...], list[list[Any]]] = {}
        self._by_name = all(map(_is_column, ports))
        self.is_tabular = bool(ports) and (self._by_name or _is_matrix(ports))

    def takes_in_order(self, count: int) -> bool:
        """Whether a table of so many columns would be read by position, and be the right width."""
        return not self._names and [(port.shape or ())[1:] for port in self._ports] == [(count,)]

    def is_record(self, given: Any) -> bool:
        """A mapping of names to single values."""
        if not (self.is_tabular and isinstance(given, Mapping) and given):
            return False
        return all(isinstance(cell, _CELLS) or _is_null(cell) for cell in given.values())

    def from_record(self, record: Mapping[Any, Any]) -> list[Array]:
        return [
            np.array([_cell(port, name, record[name]) for name in names], port.dtype).reshape(
                _shape(port, 1, len(names))
            )
            for port, names in zip(self._ports, self.match(tuple(record)), strict=True)
        ]

    def from_frame(self, native: Any) -> list[Array]:
        frame = as_frame(native)
        groups = self.match(tuple(frame.columns))
        return [_stack(port, frame, names) for port, names in zip(self._ports, groups, strict=True)]

    def match(self, given: tuple[Hashable, ...]) -> list[list[Any]]:
        return self._matches.get(given) or remember(self._matches, given, self._match(given))

    def _match(self, given: tuple[Hashable, ...]) -> list[list[Any]]:
        if not self.is_tabular:
            raise InputError(
                "One table needs a model with one matrix, or with one input for each column. "
                f"Pass each of {[port.name for port in self._ports]} by keyword."
            )
        first, *others = self._ports
        if self._names and not others:
            return [find(self._names, given)]
        if others or (self._by_name and len(given) > 1):
            return [[name] for name in find([port.name for port in self._ports], given)]
        width = (first.shape or ())[1:]
        if width and isinstance(width[0], int) and width[0] != len(given):
            raise InputError(
                f"input {first.name!r} takes {width[0]} columns in order, "
                f"but the table has {len(given)}: {_some(given)}."
            )
        return [list(given)]


def as_frame(native: Any) -> Any:
    with needs("tables"):
        import narwhals
    if type(native).__name__ == "RecordBatch":  # which narwhals does not take
        native = sys.modules["pyarrow"].table(native)
    try:
        return narwhals.from_native(native, eager_only=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"This table cannot be read: {error}") from None


def find(wanted: Sequence[str], given: Sequence[Hashable]) -> list[Any]:
    """For each name, the column that has it: exactly, as skl2onnx rewrites it, or in any case."""
    spellings: list[tuple[Callable[[Any], str], dict[str, list[Hashable]]]] = []
    for spell in str, _rewritten, lambda name: _rewritten(str(name).strip()).casefold():
        spellings.append((spell, defaultdict(list)))
        for column in given:
            spellings[-1][1][spell(column)].append(column)

    def one(name: str) -> Hashable:
        found = next(filter(None, (known.get(spell(name)) for spell, known in spellings)), [])
        if len(found) > 1:
            raise InputError(f"column {name!r} could be any of {found}. Rename or drop one.")
        if not found:
            raise InputError(f"column {name!r} is missing. The table has {_some(given)}.")
        return found[0]

    return list(map(one, wanted))


def _rewritten(name: Hashable) -> str:
    return re.sub(r"^(?=[0-9])", "_", re.sub(r"[^\w+]", "_", str(name)))


def _some(names: Sequence[Hashable]) -> str:
    return show([*map(repr, names[:MOST_SHOWN]), *["..."] * (len(names) > MOST_SHOWN)])


def _is_column(port: Port) -> bool:
    return bool(port.shape) and (port.shape or ())[1:] in ((), (1,))


def _is_matrix(ports: Sequence[Port]) -> bool:
    (first, *others) = ports
    return not others and not first.containers and (first.shape is None or len(first.shape) == 2)


def _shape(port: Port, rows: int, columns: int) -> tuple[int, ...]:
    return (rows,) if port.shape and len(port.shape) == 1 else (rows, columns)


def _dtype(port: Port) -> DType:
    assert port.dtype is not None
    return port.dtype


def _is_null(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType"


def _cell(port: Port, name: Hashable, cell: Any) -> Any:
    dtype = _dtype(port)
    if isinstance(cell, str) if dtype == STRING else dtype.kind == "f" and type(cell) is float:
        return cell
    if _is_null(cell):
        return _null(port, f"column {name!r} is null")
    return binding.as_type(f"column {name!r}", np.array([cell], object), dtype)[0]


def _null(port: Port, problem: str) -> float:
    if wide(_dtype(port)).kind != "f":
        kind = dtype_name(_dtype(port))
        raise InputError(f"{problem}, but the model needs {kind}, which has no missing value.")
    return np.nan


def _stack(port: Port, frame: Any, names: Sequence[Hashable]) -> Array:
    shape, dtype = _shape(port, len(frame), len(names)), _dtype(port)
    if len(names) > 1 and dtype.kind == "f":
        block = frame if frame.columns == names else frame[:, list(map(frame.columns.index, names))]
        if (matrix := _whole(block)) is not None:
            return np.asarray(matrix, dtype, "C")
    columns = np.empty((len(names), len(frame)), dtype)
    for place, name in enumerate(names):
        columns[place] = _column(port, name, frame.get_column(name))
    return np.ascontiguousarray(columns.T).reshape(shape)


def _whole(frame: Any) -> Array | None:
    """The frame in one step, if it holds plain numbers and its nulls come out as NaN."""
    if frame.implementation.is_pandas():  # whose schema takes far longer than its values
        matrix = frame.to_native().to_numpy()
        return matrix if matrix.dtype.kind in "biuf" else None
    return frame.to_numpy() if all(kind.is_float() for kind in frame.schema.dtypes()) else None


def _column(port: Port, name: Hashable, series: Any) -> Array:
    values = series.to_numpy()
    if not values.dtype.kind == _dtype(port).kind == "f" and series.null_count():
        missing = _null(port, f"column {name!r} holds a null")
        values = np.where(series.is_null().to_numpy(), missing, values.astype(object))
    return binding.as_type(f"column {name!r}", values, _dtype(port))
