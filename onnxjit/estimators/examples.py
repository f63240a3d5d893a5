"""What the user's example rows say about a model's columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxjit import tables
from onnxjit.errors import InputError
from onnxjit.importers.model import Example, Model
from onnxjit.ir.types import FLOAT32
from onnxjit.tables.fields import Cells, Column
from onnxjit.tables.names import places

MAX_ROWS = 2000  # that are compared


def checked(rows: Any) -> Any:
    """As many as are compared, in a form that the library takes."""
    if rows is None:
        return None
    if hasattr(rows, "tocsr"):
        rows = rows.tocsr()
    elif not tables.is_frame(rows):
        rows = np.asarray(rows)
        if rows.ndim != 2 and not (rows.ndim == 1 and rows.dtype.kind in "OUT"):
            raise InputError("example_rows must be a data frame, a matrix, or some texts.")
    if not rows.shape[0]:
        raise InputError("example_rows is empty. Pass some rows, or none.")
    return rows.head(MAX_ROWS) if hasattr(rows, "head") else rows[:MAX_ROWS]


def describe(rows: Any, model: Model) -> Example:
    if rows is None or model.is_flat:
        return Example()
    if not tables.is_frame(rows):
        return Example(floats=dict.fromkeys(range(model.width * (rows.dtype == FLOAT32)), FLOAT32))
    table = tables.as_table(rows)
    order = _order(table.header, model)
    if order is None:
        return Example()
    columns = [table.column(place) for place in order]
    # A frame's labels are names, unless they merely count its columns.
    is_named = bool(model.names) or list(table.header) != list(range(model.width))
    return Example(
        [str(table.header[place]) for place in order] if is_named else (),
        {at: FLOAT32 for at, own in enumerate(columns) if getattr(own, "dtype", None) == FLOAT32},
        frozenset(at for at, own in enumerate(columns) if _is_categorical(own)),
    )


def _order(header: Sequence[Any], model: Model) -> Sequence[int] | None:
    """Where the model's columns are, unless the rows lack some that it may not need."""
    try:
        return places(model.names, header) if model.names else _all(header, model)
    except InputError:
        return None


def _all(header: Sequence[Any], model: Model) -> range | None:
    return range(model.width) if len(header) == model.width else None


def _is_categorical(column: Column) -> bool:
    return isinstance(column, Cells) and column.is_categorical
