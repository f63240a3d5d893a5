"""Tables made of Python's and NumPy's own types: records, and dicts and matrices of columns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from onnxjit.errors import InputError
from onnxjit.ir.sizes import show
from onnxjit.ir.types import Array
from onnxjit.runtime import binding
from onnxjit.tables.fields import Cells, Column
from onnxjit.tables.frames import Table, is_pandas_series, series_column


class Records(Table):
    """A list of mappings. The first one's keys are the header."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        self._records, self.header, self.rows = records, tuple(records[0]), len(records)

    def column(self, place: int) -> Column:
        name = self.header[place]
        for number, record in enumerate(self._records):
            if name not in record:
                raise InputError(f"column {name!r} is missing from record {number}.")
        return Cells([record[name] for record in self._records])


class Listed(Table):
    """Columns that are ready to be read."""

    def __init__(self, header: Sequence[Hashable], columns: Sequence[Column]) -> None:
        self._columns, self.header = columns, tuple(header)
        self.rows, *others = map(_length, columns)
        for name, rows in zip(header[1:], others, strict=True):
            if rows != self.rows:
                raise InputError(
                    f"column {name!r} has {rows} rows, but column {header[0]!r} has {self.rows}."
                )

    def column(self, place: int) -> Column:
        return self._columns[place]


def as_record(given: Any) -> Mapping[Any, Any] | None:
    """A mapping, or whatever else has a name for each of its cells."""
    if isinstance(given, Mapping):
        return given
    if is_pandas_series(given):
        names, cells = given.index.tolist(), given.tolist()
    elif isinstance(given, np.void) and given.dtype.names:
        names, cells = given.dtype.names, given.tolist()
    elif isinstance(given, Sequence) and hasattr(given, "_fields"):
        names, cells = given._fields, given
    else:
        return None
    if len(record := dict(zip(names, cells, strict=True))) < len(names):
        twice = next(name for name in record if names.count(name) > 1)
        raise InputError(f"The record has two cells named {twice!r}. Rename or drop one.")
    return record


def is_cell(given: Any) -> bool:
    return isinstance(given, str | bytes) or not hasattr(given, "__len__")


def as_column(name: Hashable, given: Any) -> Column:
    """A single cell is a column of one row."""
    if (column := series_column(given)) is not None:
        return column
    if is_cell(given) or isinstance(given, Mapping):
        return Cells([given])
    is_array = hasattr(given, "__array__")
    array: Array = binding.as_array(f"column {name!r}", given, None if is_array else object)
    if array.shape[1:] not in ((), (1,)):
        raise InputError(f"column {name!r} has shape {show(array.shape)}, not a value a row.")
    return array.ravel()


def _length(column: Column) -> int:
    if isinstance(column, Cells):
        return len(column.values if column.codes is None else column.codes)
    return len(column)
