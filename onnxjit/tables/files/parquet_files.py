"""Reads a Parquet file, or a folder of parts as Spark and Dask write them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from onnxjit.errors import InputError
from onnxjit.tables.files.source import Source, saved_indexes

CHUNK_CELLS = 1 << 20
MAX_CHUNK_ROWS = 1 << 14

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_LOGS = "_delta_log", ".hoodie", "metadata/*.metadata.json"  # of Delta Lake, Hudi and Iceberg


def is_parquet(path: Path) -> bool:
    """Hive's parts and a pipe have no suffix, but each file begins with a mark."""
    with open(path, "rb") as file:
        return path.suffix.lower() in (".parquet", ".pq") or file.read(5) == b"PAR1\x15"


class ParquetFiles(Source):
    """The columns of all parts, by name, and then those of folders such as `year=2024`."""

    def __init__(self, path: Path) -> None:
        self._root, self._parts = path, _parts(path) if path.is_dir() else [path]
        self._schemas, self._rows = [], 0
        for part in self._parts:
            with self._open(part) as file:
                self._schemas.append(file.schema_arrow)
                self._rows += file.metadata.num_rows
        stored = list(dict.fromkeys(name for schema in self._schemas for name in schema.names))
        self._partitions = _partitions([part.relative_to(path) for part in self._parts])
        for name in stored:
            self._partitions.pop(name, None)
        self.header = [*stored, *self._partitions]
        self.untyped = set(range(len(stored), len(self.header)))
        self._pandas = self._schemas[0].pandas_metadata or {}
        indexes = {n for n, x in enumerate(stored) if x in self._pandas.get("index_columns", ())}
        self.labels = saved_indexes(self.header) | indexes | self.untyped

    def __len__(self) -> int:
        return self._rows

    def chunks(self, columns: Sequence[int]) -> Iterator[Any]:
        names = [self.header[place] for place in columns]
        schema = pa.schema(map(self._field, names))
        stored = [name for name in names if name not in self._partitions]
        size = min(CHUNK_CELLS // len(names) + 1, MAX_CHUNK_ROWS)
        yield pa.Table.from_batches([], schema)
        for number, part in enumerate(self._parts):
            with self._open(part) as file:
                if file.metadata.num_rows and (lost := set(stored) - {*file.schema_arrow.names}):
                    raise InputError(f"{part.name} lacks column {min(lost)!r}, which others have.")
                # One group at a time, since Arrow cannot join their nested dictionaries.
                for group in range(file.num_row_groups):
                    for batch in file.iter_batches(size, [group], stored):
                        arrays = [self._column(name, batch, number) for name in names]
                        yield pa.Table.from_arrays(arrays, schema=schema)

    def metadata(self, names: Sequence[str]) -> dict[str, str] | None:
        """pandas notes types that Arrow does not tell apart, such as its nullable integers."""
        if not (columns := [x for x in self._pandas.get("columns", ()) if x["name"] in names]):
            return None
        notes = self._pandas | {"columns": columns, "index_columns": [], "column_indexes": []}
        return {"pandas": json.dumps(notes)}

    def _column(self, name: str, batch: Any, part: int) -> Any:
        if name in self._partitions:
            return pa.repeat(self._partitions[name][part], len(batch))
        return batch[name]

    def _field(self, name: str) -> Any:
        """With a type that holds every part's, as when one has only nulls or only whole numbers."""
        if name in self._partitions:
            return pa.field(name, self._partitions[name].type)
        if any(len(schema.get_all_field_indices(name)) > 1 for schema in self._schemas):
            raise InputError(f"it has two columns named {name!r}. Rename or drop one.")
        fields = dict.fromkeys(s.field(name) for s in self._schemas if s.get_field_index(name) >= 0)
        return pa.unify_schemas([pa.schema([f]) for f in fields], promote_options="permissive")[0]

    @contextmanager
    def _open(self, part: Path) -> Iterator[Any]:
        try:
            # Spark's old timestamps have microseconds, and dates that nanoseconds cannot reach.
            is_spark = b"org.apache.spark.version" in (parquet.read_metadata(part).metadata or {})
            options = {"coerce_int96_timestamp_unit": "us" if is_spark else "ns"}
            with parquet.ParquetFile(
                part, pre_buffer=False, buffer_size=1 << 16, **options
            ) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            where = f"{part.relative_to(self._root)}: " * (part != self._root)
            raise InputError(f"{where}{error}") from None


def _parts(folder: Path) -> list[Path]:
    if log := next((path for pattern in _LOGS for path in folder.glob(pattern)), None):
        raise InputError(
            f"{log.name} is the log of a table whose folder also holds deleted rows. "
            "Export the table as plain Parquet."
        )
    parts: list[Path] = []
    for parent, folders, files in os.walk(folder, onerror=_fail, followlinks=True):
        folders[:] = [name for name in folders if "=" in name or _is_data(name)]
        parts += filter(is_parquet, (Path(parent, name) for name in files if _is_data(name)))
    if not parts:
        raise InputError("it holds no Parquet files. Only a package for images scores images.")
    return sorted(parts, key=_natural_order)


def _fail(error: OSError) -> None:
    raise error


def _is_data(name: str) -> bool:
    """Not a marker such as _SUCCESS, a checksum, or unfinished work."""
    return not name.startswith(("_", "."))


def _natural_order(path: Path) -> list[Any]:
    """Puts part.2 before part.10."""
    return [int(x) if n % 2 else x for n, x in enumerate(re.split(r"([0-9]+)", str(path)))]


def _partitions(parts: Sequence[Path]) -> dict[str, Any]:
    """For each key in the folders' names, an array of its value in each part."""
    splits = ([name.split("=", 1) for name in part.parent.parts if "=" in name] for part in parts)
    pairs = [{unquote(key): unquote(value) for key, value in split} for split in splits]
    columns = {}
    for key in dict.fromkeys(key for keys in pairs for key in keys):
        texts = [None if keys.get(key) == _NULL_PARTITION else keys.get(key) for keys in pairs]
        # Text stays text unless it would be written the same again, so 007 keeps its zeros.
        is_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", x) for x in texts if x is not None)
        columns[key] = pa.array(texts, pa.string()).cast(pa.int64() if is_whole else pa.string())
    return columns
