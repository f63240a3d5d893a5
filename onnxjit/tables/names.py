"""Matches the names that a model has for its columns with a table's header."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from onnxjit.errors import InputError
from onnxjit.ir.sizes import show
from onnxjit.support.schema import as_identifier

MAX_SHOWN = 20


def _loosely(name: Hashable) -> str:
    return re.sub(r"\s", "_", str(name).strip()).casefold()


# How a wanted name and a header's are each spelled for comparing, from the surest match down.
# One side may lose its punctuation, but never both, or `sum<9` would pass for `sum>9`.
_SPELLINGS: list[tuple[Callable[[str], str], Callable[[Hashable], str]]] = [
    (str, str),
    (str, as_identifier),
    (_loosely, _loosely),
    (as_identifier, str),
    (_loosely, lambda name: _loosely(as_identifier(str(name).strip()))),
]


def places(wanted: Sequence[str], header: Sequence[Hashable]) -> list[int]:
    """Where each name stands in the header. No column answers to two names."""
    found: dict[str, int] = {}
    for spell_wanted, spell_given in _SPELLINGS:
        if not (rest := [name for name in dict.fromkeys(wanted) if name not in found]):
            break
        taken, free = set(found.values()), defaultdict[str, list[int]](list)
        for place, column in enumerate(header):
            if place not in taken:
                free[spell_given(column)].append(place)
        for name in rest:
            candidates = free.pop(spell_wanted(name), [])
            if len(candidates) > 1:
                rivals = [header[place] for place in candidates]
                raise InputError(f"column {name!r} could be any of {rivals}. Rename or drop one.")
            if candidates:
                found[name] = candidates[0]
    for name in wanted:
        if name not in found:
            raise InputError(f"column {name!r} is missing. The table has {some(header)}.")
    return [found[name] for name in wanted]


def find(wanted: Sequence[str], header: Sequence[Hashable]) -> list[Any]:
    """Each name as the header spells it."""
    return [header[place] for place in places(wanted, header)]


def some(names: Sequence[Hashable]) -> str:
    return show([*map(repr, names[:MAX_SHOWN]), *["..."] * (len(names) > MAX_SHOWN)])
