"""Host functions that match text with patterns, and the rules by which Split cuts it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from operator import methodcaller
from typing import NamedTuple

from onnxjit.ir.host import patterns
from onnxjit.ir.host.patterns import Cut
from onnxjit.ir.host.strings import each
from onnxjit.ir.types import BOOL, Array


class FullMatch:
    """Whether each string matches a pattern from end to end."""

    def __init__(self, pattern: str) -> None:
        self._matches = patterns.full_matcher(pattern)

    def __call__(self, texts: Array) -> Array:
        return each(self._matches, BOOL, texts)


class Delimited(NamedTuple):
    """Pieces between the occurrences of a string, or with None between runs of white space."""

    delimiter: str | None
    max_splits: int

    def cutter(self) -> Cut:
        return methodcaller("split", *self)


class Tokens(NamedTuple):
    """The matches of a pattern, or else the pieces that its separators leave."""

    pattern: str
    separators: tuple[str, ...]
    min_length: int
    is_marked: bool  # at each end, by a control character

    def cutter(self) -> Cut:
        return _tokenizer(*self)


@functools.lru_cache(maxsize=256)
def _tokenizer(pattern: str, separators: tuple[str, ...], min_length: int, is_marked: bool) -> Cut:
    if pattern == "." or separators == ("",):  # both mean characters, line ends too
        cut: Cut = list
    else:
        cut = patterns.finder(pattern) if pattern else _in_turn(separators)
    if min_length <= 1 and not is_marked:
        return cut

    def tokens(text: str) -> list[str]:
        found = [word for word in cut(text) if len(word) >= min_length]
        return ["\x02", *found, "\x03"] if is_marked else found

    return tokens


def _in_turn(separators: Sequence[str]) -> Cut:
    """Each separator cuts the pieces that those before it left."""
    splitters = list(map(patterns.splitter, separators))

    def cut(text: str) -> list[str]:
        pieces = [text]
        for splitter in splitters:
            pieces = [piece for whole in pieces for piece in splitter(whole) if piece]
        return pieces

    return cut
