"""Finds a CSV file's separator and header in its first lines.

The names that are wanted mark the header for certain. Without them it is the first full row, if
that is text. Where a line could be either a header or a row, the user is asked.
"""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from onnxjit.errors import InputError
from onnxjit.tables.files.cells import Cells
from onnxjit.tables.files.selection import Selection

SEPARATORS = "\t;|,"  # the comma last, since cells are likeliest to hold it unquoted
MAX_TITLES = 100  # rows above the header
TITLE_ADVICE = "If a title stands above the header, pass --skip with its number of lines."


class Layout(NamedTuple):
    """Where the table lies in a file."""

    separator: str
    names: list[str]  # empty for a column that has none
    has_header: bool
    titles: int  # the lines above the table
    start: int  # the lines above its first row
    lengths: set[int]  # that a row may have, with the empty cells at its end


class Row(NamedTuple):
    """A row of the sample that is not empty."""

    cells: list[str]
    start: int  # the lines above it
    stop: int


class Given(NamedTuple):
    """What the user said of the layout."""

    separator: str | None
    skip: int | None
    header: bool | None


def find_layout(lines: Sequence[str], given: Given, selection: Selection, cells: Cells) -> Layout:
    """`lines` are the first below those of --skip."""
    skip = given.skip or 0
    splits = {mark: _rows(lines, mark, skip) for mark in given.separator or SEPARATORS}
    usual = given.separator or (";" if cells.decimal == "," else ",")  # for a lone column
    ranked = sorted(splits, key=lambda mark: -_regularity(splits[mark]))
    if given.header is not False:
        depth = MAX_TITLES if given.skip is None else 1
        for mark in ranked:
            for top, row in enumerate(splits[mark][:depth]):
                if selection.is_named_in(row.cells):
                    separator = mark if len(row.cells) > 1 else usual
                    return _with_header(separator, splits[mark][top:])

    separator = ranked[0] if _regularity(splits[ranked[0]]) else usual
    if separator == cells.decimal and not any('"' in line for line in lines):
        separator = usual  # since unquoted, those commas are within numbers
    if not (rows := splits[separator]):
        raise InputError("it has no header and no rows.")
    top = 0 if given.header is False or given.skip is not None else _top(rows, cells)
    has_header = _is_header(rows[top:], selection, cells) if given.header is None else given.header
    if has_header:
        return _with_header(separator, rows[top:])
    if top:
        raise InputError(
            f"the text above line {rows[top].start + 1} is no header for its "
            f"{len(rows[top].cells)} cells. Name every column, or pass --skip {rows[top].start}."
        )
    length = len(rows[0].cells)
    width = length if selection.takes_in_order(length) else _width(rows)
    return Layout(separator, [""] * width, False, skip, skip, {width, length})


def _rows(lines: Iterable[str], separator: str, skipped: int) -> list[Row]:
    reader, rows, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], skipped
    for cells in reader:
        stop = skipped + reader.line_num
        if "".join(cells).strip():
            rows.append(Row([cell.strip() for cell in cells], start, stop))
        start = stop
    return rows


def _usual_length(rows: Sequence[Row]) -> int:
    """Of equally common ones, the last: titles come first."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _regularity(rows: Sequence[Row]) -> int:
    """How many rows a separator splits alike, if it splits them at all."""
    length = _usual_length(rows) if rows else 0
    return sum(len(row.cells) == length for row in rows) * (length > 1)


def _top(rows: Sequence[Row], cells: Cells) -> int:
    """The first row that is no title. A title is text that leaves some of the columns empty."""
    rows = rows[:MAX_TITLES]
    above = list(takewhile(lambda row: not all(map(cells.is_number, row.cells)), rows))
    has_numbers, length = len(above) < len(rows), _usual_length(rows)
    # The first column does not count, since a saved index has no name.
    used = {n for row in rows for n, cell in enumerate(row.cells[:length]) if cell and n}
    full = [n for n, row in enumerate(above) if used <= {k for k, x in enumerate(row.cells) if x}]
    if has_numbers and len(full) > 1 and full[-1] == len(above) - 1:
        # Details of an export, such as `Rows,3`, can fill a row, but a gap parts them from names.
        *_, before, last = above
        if before.stop < last.start and not _has_figures(last.cells, cells):
            return full[-1]
    return full[0] if full else max(len(above) - 1, 0) * has_numbers


def _has_figures(row: Sequence[str], cells: Cells) -> bool:
    """Numbers in digits, since `Na` or `None` may be a name."""
    return any(cells.is_number(cell) and not cell.isalpha() for cell in row if cell)


def _is_header(rows: Sequence[Row], selection: Selection, cells: Cells) -> bool:
    first, second = rows[0].cells, rows[min(1, len(rows) - 1)].cells
    is_number, has_figures = list(map(cells.is_number, first)), _has_figures(first, cells)
    counted = list(map(str, range(len(first))))  # as pandas names the columns of an array
    if first == ["", *counted[:-1]]:
        if not selection.takes_in_order(len(first)):
            return True
        is_doubtful = True
    elif first == counted:
        is_doubtful = len(first) > 1 or "." in second[0]
    elif has_figures:
        is_doubtful = not all(is_number) and is_number != list(map(cells.is_number, second))
    else:
        is_category = selection.takes_text and not cells.categories.isdisjoint(filter(None, first))
        is_doubtful = all(is_number) or is_category
    if is_doubtful:
        raise InputError(
            f"line {rows[0].start + 1} may be names or data. Pass --header or --no-header. "
            f"{TITLE_ADVICE}"
        )
    return not has_figures


def _width(rows: Sequence[Row]) -> int:
    """That of the first row, less the columns that only a separator at each line's end makes."""
    width = len(rows[0].cells)
    while not any(any(row.cells[width - 1 : width]) for row in rows):
        width -= 1
    return width


def _with_header(separator: str, rows: Sequence[Row]) -> Layout:
    header, width = rows[0], _width(rows)
    lengths = {width, len(header.cells), max(_usual_length(rows), width)}
    return Layout(separator, header.cells[:width], True, header.start, header.stop, lengths)
