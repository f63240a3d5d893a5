"""Host functions on whole strings. None depends on a locale."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence, Set
from itertools import chain
from typing import Any

import numpy as np
from clickhouse_cityhash.cityhash import CityHash64

from onnxjit.errors import InputError
from onnxjit.ir.types import INT64, STRING, UINT64, Array, DType, Mismatch

CASES: dict[str, Callable[[str], str]] = {"lower": str.lower, "upper": str.upper, "same": str}

# A whole float below this may be an id, so it keeps all its digits: 33554448, not 33554450.
_MAX_IDENTIFIER = 2.0**32


def each(function: Callable[..., object], dtype: DType, *arrays: Array) -> Array:
    results = list(map(function, *(array.ravel().tolist() for array in arrays)))
    return np.array(results, dtype).reshape(arrays[0].shape)


def labels(codes: Array, *, words: Array) -> Array:
    return np.asarray(words.take(codes), STRING)


def concatenate(a: Array, b: Array) -> Array:
    return each(str.__add__, STRING, a, b)


def count_pieces(texts: Array, *, delimiter: str | None, max_splits: int) -> Array:
    return each(lambda text: len(text.split(delimiter, max_splits)), INT64, texts)


def rank(strings: Array) -> Array:
    return np.unique(strings, return_inverse=True)[1].reshape(strings.shape).astype(INT64)


def drop_stop_words(words: Array, *, stops: Set[str], compared: str, case: str) -> Array:
    """Words are `compared` with `stops` in one of the CASES, and those left take another."""
    fold, change = CASES[compared], CASES[case]
    left = [change(word) for word in words.flat if fold(word) not in stops]
    return np.array(left or [""], STRING).reshape(*words.shape[:-1], -1)


def format_numbers(numbers: Array) -> Array:
    """A float is in plain notation, with the fewest digits that tell it from its neighbours."""

    def text(number: Any) -> str:
        if numbers.dtype.kind != "f":
            return str(int(number))
        if not math.isfinite(number):
            return "NaN" if number != number else str(number).upper()
        if number.is_integer() and abs(number) < _MAX_IDENTIFIER:
            return f"{float(number):.0f}"
        return np.format_float_positional(number, trim="-")

    return np.array(list(map(text, numbers.flat)), STRING).reshape(numbers.shape)


def parse_numbers(strings: Array, *, dtype: DType) -> Array:
    def number(text: str) -> Array:
        try:
            whole = dtype.kind != "f" and text.strip().lstrip("+-").isdigit()
            return np.array(int(text) if whole else float(text), dtype)
        except (ValueError, OverflowError):
            raise Mismatch(f"{text!r} is not a number that {dtype} holds") from None

    with np.errstate(over="ignore"):
        return each(number, dtype, strings)


def city_hash(*columns: Array, subjects: Sequence[str], nulls: Set[str]) -> Array:
    """A row of hashes for each column. An error speaks of a column by its entry in `subjects`."""
    cells = [column.ravel().tolist() for column in columns]
    for subject, own in zip(subjects, cells, strict=True):
        if not nulls.isdisjoint(own):
            raise InputError(f"{subject} holds a null, but a category must be text or an integer.")
    count = len(cells) * len(cells[0])
    try:
        found = np.fromiter(map(CityHash64, chain.from_iterable(cells)), UINT64, count)
    except UnicodeEncodeError as error:
        subject = next(s for s, own in zip(subjects, cells, strict=True) if error.object in own)
        raise InputError(f"{subject} holds {error.object!r}, which is not Unicode.") from None
    return found.reshape(len(cells), len(cells[0]))
