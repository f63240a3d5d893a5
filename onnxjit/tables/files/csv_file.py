"""Reads CSV with the standard library.

Its reader takes any mix of line ends, rows of any length and spaces before a quote, and it reports
a quote that is left open, where others would join the rows that follow.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onnxjit.errors import InputError
from onnxjit.tables.files.cells import Cells
from onnxjit.tables.files.layout import TITLE_ADVICE, Given, find_layout
from onnxjit.tables.files.selection import Selection
from onnxjit.tables.files.source import Source, saved_indexes

SAMPLE_LINES = 300
CHUNK_CELLS, MIN_CHUNK_ROWS = 1 << 16, 64
MAX_CELL_LENGTH = 1 << 26

# Noncharacters stand in for what `csv` cannot see.
_QUOTES = "\uffff"  # a cell of `""`, which it would not tell from an empty one
_SEPARATOR = "\ufffe"  # a separator of several characters
_BLANK = f" \t\xa0{_QUOTES}"
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


class CsvFile(Source):
    """Every cell is read as text, so that no type rests on a sample, and an id keeps its zeros."""

    def __init__(self, path: Path, given: Given, selection: Selection, cells: Cells) -> None:
        csv.field_size_limit(MAX_CELL_LENGTH)
        self._path, self._cells, self._empty_rows = path, cells, 0
        self._long_separator = given.separator if len(given.separator or "") > 1 else None
        if self._long_separator:
            given = given._replace(separator=_SEPARATOR)
        with self._lines(given.skip or 0) as lines:
            sample = list(islice(lines, SAMPLE_LINES))
        self._layout = layout = find_layout(sample, given, selection, cells)
        digits = len(str(len(layout.names) - 1))
        self.header = [name or f"column{n:0{digits}}" for n, name in enumerate(layout.names)]
        self.untyped = set(range(len(self.header)))
        self.labels = saved_indexes(self.header)
        if layout.has_header:
            self.labels |= set(takewhile(lambda n: not layout.names[n], range(len(self.header))))
        if not (layout.has_header and selection.is_named_in(layout.names)) and given.skip is None:
            self.advice = TITLE_ADVICE

    def __len__(self) -> int:
        with self._lines(self._layout.start) as lines:
            return sum(1 for _ in lines)

    def skipped(self) -> dict[str, int]:
        titles = self._layout.titles
        return {"empty row": self._empty_rows} | ({"leading line": titles} if titles else {})

    def chunks(self, columns: Sequence[int]) -> Iterator[Any]:
        rows, width, label = self._rows(), len(self.header), ""
        size, names = max(CHUNK_CELLS // width, MIN_CHUNK_ROWS), list(map(str, columns))
        yield pa.table([pa.array([], pa.string())] * len(columns), names)
        while texts := list(chain.from_iterable(islice(rows, size))):
            cells, starts = self._restored(texts), np.arange(0, len(texts), width)
            yield pa.table([cells.take(starts + place) for place in columns], names)
            label = texts[-width]
        if width > 1:
            self._refuse_total(label)

    def _restored(self, texts: list[str]) -> Any:
        """As Arrow's strings, without stand-ins. An empty cell is missing, and `""` is empty."""
        cells = pa.array(texts, pa.string())
        if not all(texts):
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
        if _QUOTES in "".join(texts):
            cells = pc.replace_substring_regex(cells, f"^ *{_QUOTES}$", "")
            cells = pc.replace_substring(cells, _QUOTES, '"')  # within a cell, two stand for one
        if self._long_separator:
            cells = pc.replace_substring(cells, _SEPARATOR, self._long_separator)
        return cells

    def _refuse_total(self, label: str) -> None:
        """A label that the model knows, or that other rows have too, is a category."""
        is_total = _TOTAL.fullmatch(label.strip()) and label not in self._cells.categories
        if is_total and sum(row[0] == label for row in self._rows()) == 1:
            raise InputError(
                f"its last row is a total, {label!r}, and not one to score. Remove it."
            )

    def _rows(self) -> Iterator[list[str]]:
        """Without the empty ones. In a lone column those are missing values, if a row follows."""
        width, first_name = len(self.header), self._layout.names[0]
        self._empty_rows = gaps = 0
        for line, row in self._records():
            if len(row) == width and row[0].strip(_BLANK) and row[0] != first_name and not gaps:
                yield row
            elif "".join(row).strip(_BLANK) or (width == 1 and row[:1] == [_QUOTES]):
                yield from [[""]] * gaps
                gaps = 0
                yield self._fitted(line, row)
            elif width == 1 and len(row) != 1:
                gaps += 1
            else:
                self._empty_rows += 1
        self._empty_rows += gaps

    def _fitted(self, line: int, row: list[str]) -> list[str]:
        width = len(self.header)
        if len(row) not in self._layout.lengths or "".join(row[width:]).strip(_BLANK):
            advice = "A cell that holds the separator needs double quotes around it."
            if self._layout.separator == "," and width == 1:
                advice += " Decimal commas need --decimal ','."
            raise InputError(
                f"line {line:,} does not have the same number of cells as the table: {len(row)}, "
                f"not {width}. {advice if len(row) > width else 'Fill it in, or remove it.'}"
            )
        if width > 1 and row[:width] == self._layout.names:
            raise InputError(f"line {line:,} repeats the header. Remove it.")
        return row[:width]

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each with the number of the line that it starts on."""
        separator, start = self._layout.separator, self._layout.start
        mark = re.escape(separator)
        quotes = re.compile(rf'((?:^|{mark}) *)""(?={mark}|\r|$)')
        with self._lines(start) as lines:
            marked = (quotes.sub(rf"\1{_QUOTES}", x) if '""' in x else x for x in lines)
            spaces = self._cells.drops_spaces or separator == " "
            reader = csv.reader(marked, delimiter=separator, skipinitialspace=spaces, strict=True)
            line = start + 1
            try:
                for row in reader:
                    yield line, row
                    line = start + reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"a quote in line {line:,} is not closed at the end of its cell ({error}). "
                    'Put quotes around the whole cell, and write those within it as "".'
                ) from None

    @contextmanager
    def _lines(self, skipped: int) -> Iterator[Iterator[str]]:
        """A file whose name ends in .gz, .bz2 or .zst is unpacked."""
        try:
            with io.TextIOWrapper(pa.input_stream(self._path), "utf-8-sig", newline="") as file:
                lines, long = islice(file, skipped, None), self._long_separator
                yield (line.replace(long, _SEPARATOR) for line in lines) if long else lines
        except UnicodeDecodeError as error:
            text = error.object[max(error.start - 20, 0) : error.end + 20]
            raise InputError(f"it is not utf-8 text, at {text!r}. Save it as CSV UTF-8.") from None
