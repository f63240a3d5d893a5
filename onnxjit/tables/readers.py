"""Fills a model's inputs from tables that have one header."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from onnxjit.ir.types import Array, DType
from onnxjit.tables.fields import PLAIN, Field
from onnxjit.tables.frames import Table


class Group:
    """Columns of one type, which are read into one array."""

    def __init__(self, dtype: DType, fields: Sequence[Field], places: Sequence[int]) -> None:
        self.dtype, self.fields, self.places = dtype, fields, places
        self._others = [at for at, field in enumerate(fields) if not field.is_plain]
        self._plain = np.array([at for at, field in enumerate(fields) if field.is_plain], np.intp)
        self._plain_places = np.array(places, np.intp)[self._plain]
        self._pick, self._has_plain = picker(places), len(self._others) < len(fields)

    def fill(self, table: Table, out: Array) -> None:
        """`out` has a row for each column."""
        rest = table.copy_numbers(self._plain_places, self._plain, out) if self._has_plain else ()
        for at in *rest, *self._others:
            out[at] = self.fields[at].column(table.column(self.places[at]))

    def row(self, record: Sequence[Any]) -> Array:
        cells = list(self._pick(record))
        for at in self._others:
            cells[at] = self.fields[at].cell(cells[at])
        try:
            if not self._has_plain or PLAIN.issuperset(map(type, cells)):
                return np.array(cells, self.dtype)
        except OverflowError:
            pass  # the field says which
        for at in self._plain.tolist():
            cells[at] = self.fields[at].cell(cells[at])
        return np.array(cells, self.dtype)


class MatrixReader:
    """For a model whose one input holds all the columns."""

    def __init__(self, dtype: DType, fields: Sequence[Field], places: Sequence[int]) -> None:
        self.places, self.pick = places, picker(places)
        self._group = Group(dtype, fields, places)

    def table(self, table: Table) -> Sequence[Array]:
        matrix = np.empty((table.rows, len(self.places)), self._group.dtype)
        self._group.fill(table, matrix.T)
        return (matrix,)

    def record(self, cells: Sequence[Any]) -> Sequence[Array]:
        return (self._group.row(cells)[None],)


class ColumnsReader:
    """For a model with an input for each column. Inputs of one type and rank share an array."""

    def __init__(
        self, kinds: Sequence[tuple[DType, int]], fields: Sequence[Field], places: Sequence[int]
    ) -> None:
        members = {kind: [at for at, own in enumerate(kinds) if own == kind] for kind in set(kinds)}
        self.places, self.pick, self._groups = places, picker(places), []
        for (dtype, rank), own in members.items():
            group = Group(dtype, [fields[at] for at in own], [places[at] for at in own])
            self._groups.append((group, (..., *[None] * (rank - 1))))
        self._in_order = picker(np.argsort(np.concatenate([*members.values()])).tolist())

    def table(self, table: Table) -> Sequence[Array]:
        inputs: list[Array] = []
        for group, widened in self._groups:
            columns = np.empty((len(group.places), table.rows), group.dtype)
            group.fill(table, columns)
            inputs.extend(columns[widened])
        return self._in_order(inputs)

    def record(self, cells: Sequence[Any]) -> Sequence[Array]:
        inputs: list[Array] = []
        for group, widened in self._groups:
            inputs.extend(group.row(cells)[:, None][widened])
        return self._in_order(inputs)


Reader: TypeAlias = MatrixReader | ColumnsReader


def picker(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    """`itemgetter`, but with a sequence for any number of keys."""
    return itemgetter(*keys) if len(keys) > 1 else lambda items: [items[key] for key in keys]
