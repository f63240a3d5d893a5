"""The operators of our own that CatBoost's categorical features need."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.frontend.protos import OURS
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import expr
from onnxjit.ir.counters import Counters, Kind, Part, Table
from onnxjit.ir.host import strings
from onnxjit.ir.types import FLOAT32, INT64, STRING, UINT64, Array, Mismatch, TensorType


@operator("CityHash", domain=OURS, runs="host")
def city_hash(*texts: Tensor, subjects: Any, nulls: Any) -> Tensor:
    """The CityHash64 1.0.2 of each text, as a matrix with a row for each input.

    A text among `nulls` is an error, which speaks of its input by its entry in `subjects`.
    """
    if not texts or len(subjects) != len(texts) or any(x.dtype != STRING for x in texts):
        raise Mismatch("it needs columns of strings, and a subject for each")
    shape, refused = (len(texts), texts[0].shape[0]), frozenset(nulls)
    for x in texts:
        x.require_shape((shape[1], 1), "column")
    kind = TensorType(UINT64, shape)
    return texts[0].tracer.host(strings.city_hash, texts, kind, subjects=subjects, nulls=refused)


@operator("Counters", domain=OURS)
def counters(
    hashes: Tensor,
    keys: Tensor,
    values: Tensor,
    numbers: Tensor | None = None,
    *,
    key_counts: Any,
    widths: Any,
    part_counts: Any,
    part_kinds: Any,
    part_columns: Any,
    part_operands: Any,
) -> Tensor:
    """Each row of `numbers`, followed by the row that its key finds in each table.

    Table `t` has `key_counts[t]` keys in order, each made of `part_counts[t]` parts. It has a row
    of `widths[t]` values for each key, and a last for all others. Tables lie one after another.
    """
    if hashes.rank != 2 or not isinstance(hashes.shape[0], int) or hashes.dtype != UINT64:
        raise Mismatch("its hashes must be a matrix of uint64 with a fixed number of rows")
    rows = hashes.shape[1]
    numbers = numbers or hashes.tracer.build((rows, 0), lambda *_: expr.const(0, FLOAT32))
    if numbers.rank != 2 or not isinstance(numbers.shape[1], int) or numbers.dtype != FLOAT32:
        raise Mismatch("its numbers must be a matrix of float32 with a fixed number of columns")
    numbers.require_shape((rows, numbers.shape[1]), "matrix of numbers")
    if (
        keys.known is None
        or keys.dtype != UINT64
        or values.known is None
        or values.dtype.kind != "u"
    ):
        raise Mismatch("its keys must be constant uint64, and its values constant and unsigned")
    try:
        fields = (np.ravel(own).tolist() for own in (part_kinds, part_columns, part_operands))
        parts = [
            _part(hashes.shape[0], numbers.shape[1], *own) for own in zip(*fields, strict=True)
        ]
        shapes = np.array([part_counts, key_counts, widths], INT64).T.tolist()
        tables = _tables(parts, keys.known.ravel(), values.known.ravel(), shapes)
    except (TypeError, ValueError) as error:
        raise ModelError(f"its attributes do not fit its tables: {error}.") from None
    return hashes.tracer.apply(Counters(tables), numbers, hashes)


def _part(hashes: int, numbers: int, kind: int, column: int, operand: float) -> Part:
    is_hash = Kind(kind) < Kind.NUMBER_EXCEEDS
    if column not in range(hashes if is_hash else numbers):
        raise ValueError(f"column {column} does not exist")
    if np.isnan(operand) or (is_hash and not (operand % 1 == 0 and -(2**31) <= operand < 2**31)):
        raise ValueError(f"a part cannot be compared with {operand}")
    return Part(Kind(kind), int(column), operand)


def _tables(
    parts: Sequence[Part], keys: Array, values: Array, shapes: Sequence[Sequence[int]]
) -> tuple[Table, ...]:
    tables, rest = [], iter(parts)
    for part_count, count, width in shapes:
        if min(part_count, count + 1, width) < 1 or count > len(keys):
            raise ValueError("a count is out of range")
        (own, keys), (rows, values) = (
            np.split(keys, [count]),
            np.split(values, [(count + 1) * width]),
        )
        if (own[1:] <= own[:-1]).any():
            raise ValueError("some keys are out of order")
        tables.append(Table(tuple(islice(rest, part_count)), own, rows.reshape(count + 1, width)))
    if not tables or len(keys) or len(values) or sum(own[0] for own in shapes) != len(parts):
        raise ValueError("the counts do not add up")
    return tuple(tables)
