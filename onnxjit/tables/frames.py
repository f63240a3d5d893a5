"""Reads the columns of pandas, Polars and Arrow where they lie.

A library that made a table is loaded already, so none is imported for the test of its type.
"""

from __future__ import annotations

import functools
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np

from onnxjit.errors import InputError
from onnxjit.ir.types import Array
from onnxjit.support.extras import needs
from onnxjit.tables.fields import Cells, Column

Index: TypeAlias = Array | slice

FEW = 16  # rows or columns, which are quicker to take one at a time than to prepare for


class Table(ABC):
    """Named columns of one length."""

    header: tuple[Hashable, ...]
    rows: int

    @abstractmethod
    def column(self, place: int) -> Column: ...

    def copy_numbers(self, places: Array, targets: Array, out: Array) -> Iterable[int]:
        """Copies columns of plain numbers to those rows of `out`. Gives the targets that remain."""
        return targets.tolist()


class PandasTable(Table):
    """Reads the frame's blocks: its public interface makes a Series of each column, at 20 us."""

    def __init__(self, frame: Any) -> None:
        self._manager = frame._mgr
        self.header, self.rows = tuple(frame.columns.tolist()), len(frame)

    def column(self, place: int) -> Column:
        return _pandas_column(self._manager.iget_values(place))

    def copy_numbers(self, places: Array, targets: Array, out: Array) -> Iterable[int]:
        manager, rest = self._manager, []
        layout = manager.blknos, manager.blklocs, places, targets
        for number, sources, own in _by_block(*(part.tobytes() for part in layout)):
            block = manager.blocks[number].values
            if type(block) is np.ndarray and block.dtype.kind in "biuf":
                out[own] = block[sources]
            else:
                rest += np.arange(len(out))[own].tolist()
        return rest


class PolarsTable(Table):
    """A Polars data frame."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.header, self.rows = frame, tuple(frame.columns), frame.height

    def column(self, place: int) -> Column:
        return _polars_column(self._frame.to_series(place))

    def copy_numbers(self, places: Array, targets: Array, out: Array) -> Iterable[int]:
        if len(places) > FEW:
            chosen = self._frame[:, places.tolist()]
            if all(map(_is_numpy_number, set(chosen.dtypes))):
                out[targets] = chosen.to_numpy().T
                return ()
        return targets.tolist()


class ArrowTable(Table):
    """An Arrow table or record batch."""

    def __init__(self, table: Any) -> None:
        self._table, self.header, self.rows = table, tuple(table.column_names), table.num_rows

    def column(self, place: int) -> Column:
        return _arrow_column(self._table.column(place))


def is_frame(given: Any) -> bool:
    return hasattr(type(given), "columns")


def as_table(frame: Any) -> Table:
    if _is_a(frame, "pandas", "DataFrame"):
        return PandasTable(frame)
    if _is_a(frame, "polars", "DataFrame"):
        return PolarsTable(frame)
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            f"A {type(frame).__name__} cannot be read. Pass a frame of pandas, Polars or Arrow "
            "that holds its rows."
        )
    with needs("tables"):
        import pyarrow
    is_native = isinstance(frame, pyarrow.Table | pyarrow.RecordBatch)
    return ArrowTable(frame if is_native else pyarrow.table(frame))


def series_column(given: Any) -> Column | None:
    """None if it is no column of these libraries."""
    if _is_a(given, "pandas", "Series") or _is_a(given, "pandas", "Index"):
        return _pandas_column(given.array)
    if _is_a(given, "pandas", "Categorical"):
        return _pandas_column(given)
    if _is_a(given, "polars", "Series"):
        return _polars_column(given)
    if _is_a(given, "pyarrow", "Array") or _is_a(given, "pyarrow", "ChunkedArray"):
        return _arrow_column(given)
    return None


def is_pandas_series(given: Any) -> bool:
    return _is_a(given, "pandas", "Series")


def _is_a(given: Any, library: str, kind: str) -> bool:
    return isinstance(given, getattr(sys.modules.get(library), kind, ()))


@functools.lru_cache(maxsize=64)
def _by_block(*layout: bytes) -> list[tuple[int, Index, Index]]:
    """For each block that holds wanted columns: its number, their rows in it, and their targets."""
    blocks, rows, places, targets = (np.frombuffer(part, np.intp).tolist() for part in layout)
    moves = defaultdict[int, list[tuple[int, int]]](list)
    for place, target in zip(places, targets, strict=True):
        moves[blocks[place]].append((rows[place], target))
    return [
        (number, _index([row for row, _ in pairs]), _index([target for _, target in pairs]))
        for number, pairs in moves.items()
    ]


def _index(numbers: list[int]) -> Index:
    """A slice where they run in order, since it needs no copy."""
    start, stop = numbers[0], numbers[0] + len(numbers)
    return slice(start, stop) if numbers == list(range(start, stop)) else np.array(numbers)


def _pandas_column(values: Any) -> Column:
    pandas = sys.modules["pandas"]
    if isinstance(values, pandas.Categorical):
        codes, labels = values.codes, values.categories
        if len(codes) <= FEW:
            return Cells(
                [labels[code] if code >= 0 else np.nan for code in codes.tolist()], None, True
            )
        return Cells.coded(
            codes, lambda used: np.asarray(labels.array[used], object).tolist(), True, np.nan
        )
    if isinstance(values, pandas.arrays.ArrowExtensionArray):
        return _arrow_column(values.__arrow_array__(), null=np.nan)
    if values.dtype.kind in "biuf" and not isinstance(values, np.ndarray) and values.isna().any():
        return values.to_numpy(np.float64, na_value=np.nan)
    return np.asarray(values)


def _polars_column(series: Any) -> Column:
    polars, kind = sys.modules["polars"], series.dtype
    if _is_numpy_number(kind) or kind == polars.Boolean:
        return series.to_numpy()
    if len(series) <= FEW or kind not in (polars.Categorical, polars.Enum):
        return Cells(series.to_list())
    codes = np.nan_to_num(series.to_physical().to_numpy(), nan=-1).astype(np.intp)
    rows = np.empty(codes.max() + 2, np.intp)  # for each code, a row that has it
    rows[codes] = np.arange(len(codes))
    return Cells.coded(codes, lambda used: series.gather(rows[used]).to_list(), True)


def _is_numpy_number(kind: Any) -> bool:
    """Of a type of Polars'."""
    return kind.is_float() or (kind.is_integer() and not str(kind).endswith("128"))


def _arrow_column(column: Any, null: Any = None) -> Column:
    pyarrow = sys.modules["pyarrow"]
    kind, types = column.type, pyarrow.types
    if types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind):
        return column.to_numpy(zero_copy_only=False)
    is_categorical = types.is_dictionary(kind)
    is_text = types.is_string(kind) or types.is_large_string(kind)
    if len(column) <= FEW or not (is_categorical or is_text):
        cells = [null if cell is None else cell for cell in column.to_pylist()]
        return Cells(cells, None, is_categorical)
    coded = column.dictionary_encode()  # so that each distinct text becomes a Python string once
    coded = coded.combine_chunks() if isinstance(coded, pyarrow.ChunkedArray) else coded
    codes = coded.indices.cast(pyarrow.int64()).fill_null(-1).to_numpy()
    labels = coded.dictionary
    return Cells.coded(codes, lambda used: labels.take(used).to_pylist(), is_categorical, null)
