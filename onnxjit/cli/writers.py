"""Writes results a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from onnxjit.errors import InputError
from onnxjit.ir.types import STRING, is_narrow, wide
from onnxjit.scores import Scores

# The kept columns and the results of each batch.
Parts: TypeAlias = Iterable[tuple[Any, Mapping[str, Any]]]

MAX_COLUMNS = 16_384
GROUP_ROWS, GROUP_BYTES = 1 << 16, 1 << 27  # either fills a row group of Parquet

_FORMULA = r"^[=+\-@\t\r]"  # which a spreadsheet would run
_NUMBER = r"^[+\-][0-9]*[.,]?[0-9]*([eE][+\-]?[0-9]+)?$"
_NEVER_TEXT = pa.types.is_primitive, pa.types.is_decimal


def writer_for(path: Path) -> Callable[[IO[bytes], Parts], None]:
    writers = {".csv": _write_csv, ".parquet": _write_parquet, ".npy": _write_array}
    if path.suffix.lower() not in writers:
        raise InputError(f"The output {path} must end in one of {', '.join(writers)}.")
    return writers[path.suffix.lower()]


def _write_parquet(file: IO[bytes], parts: Parts) -> None:
    _write_tables(parquet.ParquetWriter, file, _row_groups(_table(*part) for part in parts))


def _row_groups(tables: Iterable[Any]) -> Iterator[Any]:
    """Joins small batches, since the writer holds a record of each column in each group."""
    waiting, rows, size = [], 0, 0
    for table in tables:
        waiting.append(table)
        rows, size = rows + len(table), size + table.nbytes
        if rows >= GROUP_ROWS or size >= GROUP_BYTES:
            yield pa.concat_tables(waiting)
            waiting, rows, size = [], 0, 0
    if waiting:
        yield pa.concat_tables(waiting)


def _write_csv(file: IO[bytes], parts: Parts) -> None:
    def as_text(table: Any) -> Any:
        columns = list(map(_csv_column, table.column_names, table.columns))
        return pa.table(columns, _inert(pa.array(table.column_names)).to_pylist())

    _write_tables(csv.CSVWriter, file, (as_text(_table(*part)) for part in parts))


def _csv_column(name: str, column: Any) -> Any:
    """Text in any of Arrow's forms becomes plain strings, so that none escapes `_inert`."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _csv_column(name, column.cast(kind.value_type))
    if kind == pa.uuid():
        return pa.array([cell and str(cell) for cell in column.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return _csv_column(name, column.cast(kind.storage_type))
    if any(is_kind(kind) for is_kind in _NEVER_TEXT):
        return column
    try:
        return _inert(column.cast(pa.string()))
    except pa.ArrowException:
        raise InputError(
            f"column {name!r} holds {kind} that is not text. Write .parquet."
        ) from None


def _inert(texts: Any) -> Any:
    """With an apostrophe before whatever would be a formula."""
    is_formula, is_number = (pc.match_substring_regex(texts, p) for p in (_FORMULA, _NUMBER))
    marked = pc.utf8_replace_slice(texts, 0, 0, "'")
    return pc.if_else(pc.and_not(is_formula, is_number), marked, texts)


def _write_tables(open_writer: Any, file: IO[bytes], tables: Iterator[Any]) -> None:
    first = next(tables)
    try:
        with open_writer(file, first.schema) as writer:
            writer.write_table(first)
            del first  # which may be large
            for table in tables:
                writer.write_table(table)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(str(error)) from None


def _table(kept: Any, results: Mapping[str, Any]) -> Any:
    """An output of several values a row gives a column for each, named by class or by number."""
    table = pa.table(kept)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name, result in results.items():
        y = np.asarray(result, wide(result.dtype) if _is_narrow(result) else None)
        y = y.reshape(len(y), int(np.prod(y.shape[1:])))
        if y.shape[1] > MAX_COLUMNS:
            raise InputError(f"output {name!r} has {y.shape[1]:,} values a row. Write it to .npy.")
        suffixes = result.classes if isinstance(result, Scores) else range(y.shape[1])
        for suffix, column in zip(suffixes, np.ascontiguousarray(y.T), strict=True):
            title = name if y.shape[1] == 1 else f"{name}_{suffix}"
            while title in columns:
                title += "_"
            columns[title] = pa.array(column, pa.string() if y.dtype == STRING else None)
    added = [pa.field(name, columns[name].type) for name in list(columns)[table.num_columns :]]
    schema = pa.schema([*table.schema, *added], table.schema.metadata)
    return pa.Table.from_arrays(list(columns.values()), schema=schema)


def _is_narrow(result: Any) -> bool:
    return isinstance(result, np.ndarray) and is_narrow(result.dtype)


def _write_array(file: IO[bytes], parts: Parts) -> None:
    """The header is written again at the end. NumPy leaves room in it for the number of rows."""
    header: dict[str, Any] = {}
    for kept, results in parts:
        y = np.asarray(next(iter(results.values())), order="C")
        names = [*pa.table(kept).column_names, *results]
        if len(names) > 1 or y.dtype.kind not in "biuf":
            raise InputError(
                f"A .npy file holds one array of numbers, not {names}. "
                "Write .csv or .parquet, or choose one with --outputs."
            )
        if not header:
            header = np.lib.format.header_data_from_array_1_0(y) | {"shape": (0, *y.shape[1:])}
            np.lib.format.write_array_header_1_0(file, header)
        if y.shape[1:] != header["shape"][1:]:
            raise InputError("The output's rows differ in length from one batch to the next.")
        header["shape"] = header["shape"][0] + len(y), *y.shape[1:]
        file.write(y.tobytes())
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, header)
