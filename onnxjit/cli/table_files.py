"""Reads CSV and Parquet a batch at a time."""

from __future__ import annotations

import argparse
import contextlib
import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from onnxjit.cli.readers import Batch, Reader
from onnxjit.errors import InputError
from onnxjit.ir.types import STRING, DType, dtype_name, wide
from onnxjit.runtime import tables
from onnxjit.runtime.function import Function

PARQUET = ".parquet", ".pq"

_NO_NUMBER = pa.array(["", "na", "n/a", "#n/a", "null", "none"])
_TITLE = "If a title stands above the header, pass --skip with its number of lines."
_RAGGED = "Do all its lines have the same number of cells, and the same ending?"


class TableReader(Reader):
    """CSV is read as text, so that no type rests on a sample, and an id keeps its zeros."""

    def __init__(self, path: Path, model: Function, arguments: argparse.Namespace) -> None:
        self._decimal, self._trim, self._advice = arguments.decimal, arguments.trim, ""
        self._is_csv = path.suffix.lower() not in PARQUET
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._database.execute("set enable_progress_bar = false")
        file = glob.escape(str(path.absolute()))
        with self._explained():
            if self._is_csv:
                self._table = self._csv(file, arguments)
            else:
                self._table = self._database.read_parquet(file, hive_partitioning=False)
            header, columns = (
                self._table.columns,
                tables.Columns(model.inputs, model.metadata.metadata_props),
            )
            self._kept = tables.find(arguments.keep, header)
            others = [name for name in header if name not in self._kept]
            used = others if columns.takes_in_order(len(others)) else header
            groups = columns.match(tuple(tables.find(arguments.columns, header) or used))
        pairs = zip(model.inputs, groups, strict=True)
        self._types = {name: port.dtype for port, names in pairs for name in names}

    def __len__(self) -> int:
        with self._explained():
            return len(self._table)

    def batches(self, size: int) -> Iterator[Batch]:
        with self._explained():
            reader, done = self._table.to_arrow_reader(size), 0
            for batch in reader:
                yield self._batch(batch, done)
                done += len(batch)
            if not done:
                yield self._batch(reader.schema.empty_table(), 0)

    def _csv(self, file: str, arguments: argparse.Namespace) -> Any:
        chosen = {"sep": arguments.separator, "skip": arguments.skip, "header": arguments.header}
        options = {name: value for name, value in chosen.items() if value is not None}
        options |= {"all_varchar": True, "comment": "", "allow_quoted_nulls": False}
        options |= {"hive_partitioning": False}
        listed = "".join(f", {name} = ${name}" for name in options)
        query = f"select SkipRows, HasHeader from sniff_csv($file{listed})"
        ((skipped, has_header),) = self._database.execute(
            query, options | {"file": file}
        ).fetchall()
        options["skiprows"] = options.pop("skip", None)
        table = self._database.read_csv(file, **options)

        # What DuckDB guesses wrongly in silence.
        header, first = table.columns, table.limit(1).fetchall()
        if skipped and arguments.skip is None and not (has_header and first):
            raise InputError(f"its first {skipped} lines differ from the rest. {_RAGGED} {_TITLE}")
        if arguments.header is None and not has_header:
            if len(header) > 1 and first == [tuple(map(str, range(len(header))))]:
                raise InputError(
                    "its first line may be names or data. Pass --header or --no-header."
                )
        elif len(header) == 1 and re.search(r"[,;\t|]", header[0]):
            self._advice = _RAGGED
        elif any(re.fullmatch(r"column\d+", name) for name in header):
            self._advice = _TITLE
        return table.filter("concat(*columns(*)) != ''")  # drops empty rows

    def _batch(self, batch: Any, done: int) -> Batch:
        given = {}
        for name, dtype in self._types.items():
            assert dtype is not None
            column = batch[name]
            if self._is_csv and dtype == STRING:
                column = self._texts(name, column, done)
            elif self._is_csv:
                column = self._numbers(name, column, dtype, done)
            if column.null_count and wide(dtype).kind != "f":
                row = done + pc.index(column.is_null(), True).as_py() + 1
                raise InputError(
                    f"column {name!r} is empty in row {row:,}, but the model needs "
                    f"{dtype_name(dtype)}, which has no missing value."
                )
            given[name] = column
        return Batch(len(batch), pa.table(given), {name: batch[name] for name in self._kept})

    def _texts(self, name: str, texts: Any, done: int) -> Any:
        """A model may have been fit with the spaces or without, and takes either in silence."""
        trimmed = pc.utf8_trim_whitespace(texts)
        if self._trim is None and (row := pc.index(pc.equal(texts, trimmed), False).as_py()) >= 0:
            raise InputError(
                f"column {name!r} holds {texts[row].as_py()!r} in row {done + row + 1:,}. "
                "Pass --trim to drop the spaces around text, or --no-trim to keep them."
            )
        return trimmed if self._trim else texts

    def _numbers(self, name: str, texts: Any, dtype: DType, done: int) -> Any:
        kind = pa.int64() if dtype.kind in "iu" else pa.float64()
        if self._decimal == ".":
            with contextlib.suppress(pa.ArrowInvalid):
                return texts.cast(kind)
        plain = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
        plain = pc.if_else(pc.is_in(plain, _NO_NUMBER), None, plain)
        spellings = {"^true$": "1", "^false$": "0", r"^\+": ""}
        spellings |= {r"\.": "?", ",": "."} if self._decimal == "," else {}
        spellings |= {r"\.0*$": ""} if dtype.kind in "iu" else {}
        for pattern, replacement in spellings.items():
            plain = pc.replace_substring_regex(plain, pattern, replacement)
        try:
            return plain.cast(kind)
        except pa.ArrowInvalid:
            row = next(row for row, cell in enumerate(plain) if not _casts(cell, kind))
        text = texts[row].as_py()
        advice = " Remove any thousands separators, and pass --decimal ',' for decimal commas."
        advice *= "," in text
        raise InputError(
            f"column {name!r} holds {text!r} in row {done + row + 1:,}, "
            f"but the model needs {dtype_name(dtype)}.{advice}"
        )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{error} {self._advice}") from None
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            # What follows is advice on options of DuckDB's own.
            cause = re.split(r"\n(?:Possible|The search space|\n)", str(error))[0]
            raise InputError(f"{cause}{f' {_RAGGED}' * ('dialect' in cause)}") from None


def _casts(cell: Any, kind: Any) -> bool:
    try:
        cell.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True
