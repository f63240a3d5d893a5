"""CatBoost's counters: features that are found in tables, by a key made from parts of a row."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from onnxjit.ir.graph import Primitive
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.types import FLOAT32, INT32, UINT64, Array, TensorType, Type

# Each part is taken into a key as `key = FACTOR * (key + FACTOR * part)`, modulo 2**64.
FACTOR = 0x4906BA494954CB65


class Kind(IntEnum):
    """What a part of a key is. All but the first are 0 or 1."""

    HASH = 0  # of a category: the low half of its CityHash, with a sign
    HASH_EQUALS = 1
    NUMBER_EXCEEDS = 2
    NUMBER_EXCEEDS_OR_IS_NAN = 3


class Part(NamedTuple):
    """One term of a table's key."""

    kind: Kind
    column: int  # among the hashes, or among the numbers
    operand: float = 0

    def of(self, numbers: Array, hashes: Array) -> Array:
        if self.kind in (Kind.HASH, Kind.HASH_EQUALS):
            own = hashes[self.column].astype(INT32)
            return own if self.kind == Kind.HASH else own == self.operand
        x = numbers[:, self.column].astype(float)
        return (x > self.operand) | (np.isnan(x) & (self.kind == Kind.NUMBER_EXCEEDS_OR_IS_NAN))


class Table(NamedTuple):
    """Rows of statistics, each under the hash of some parts."""

    parts: tuple[Part, ...]
    keys: Array  # distinct, and in order
    rows: Array  # one for each key, and a last for all others

    def look_up(self, numbers: Array, hashes: Array) -> Array:
        keys = np.zeros(len(numbers), UINT64)
        for part in self.parts:
            keys = (keys + part.of(numbers, hashes).astype(UINT64) * FACTOR) * FACTOR
        return self.rows[np.where(np.isin(keys, self.keys), np.searchsorted(self.keys, keys), -1)]


@dataclass(frozen=True, eq=False)
class Counters(Primitive):
    """Each row of numbers, followed by what it finds in each table.

    Operands: float32 numbers as [rows, columns], and uint64 hashes as [columns, rows].
    """

    tables: tuple[Table, ...]

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        rows, width = inputs[0].shape
        return (TensorType(FLOAT32, (rows, width + sum(t.rows.shape[1] for t in self.tables))),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        found = (table.look_up(*inputs) for table in self.tables)
        return [np.hstack([inputs[0], *found], dtype=FLOAT32)]

    def describe(self) -> str:
        return f"of {len(self.tables)} tables"


def weights(count: int) -> Array:
    """A key is a weighted sum of its parts. These are the weights, if it has so many."""
    return np.array([pow(FACTOR, count + 1 - at, 2**64) for at in range(count)], UINT64)
