"""Regular expressions, in RE2's syntax and with its meaning.

Each match through RE2's binding costs microseconds, so the simplest patterns, which are also the
commonest, are spelt out for Python's own engine. RE2 still says which characters a class holds.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
import re2

from onnxjit.errors import UnsupportedError

Cut: TypeAlias = Callable[[str], list[str]]

# What matches one character: a Unicode class, an escape, a bracketed class, or itself.
_ATOM = re.compile(
    r"\\[pP](?:\{\^?\w+\}|\w)|\\[dDsSwWnrt\W]|\[\^?+(?:\[:\^?\w+:\]|\\.|[^][\\])+\]|[^][\\^$*+?(){}|]"
)
# Atoms of which only the last repeats, as in `\b\w\w+\b`. On such a pattern a backtracking engine
# finds the longest match too, and in linear time.
_SIMPLE = re.compile(
    rf"(?P<start>\\b)?(?P<atoms>(?:{_ATOM.pattern})++)(?P<repeat>\+|\{{[1-9][0-9]*,\}})?"
    r"(?P<end>(?(start)\\b))?"
)


def full_matcher(pattern: str) -> Callable[[str], bool]:
    _compiled(pattern)  # a set would not say what is wrong
    patterns = re2.Set.FullMatchSet(_options())  # which is several times quicker: it finds no spans
    patterns.Add(pattern)
    try:
        patterns.Compile()
    except re2.error:
        raise UnsupportedError(f"its pattern {pattern!r} is too large for RE2.") from None
    return lambda text: bool(patterns.Match(_encoded(text)))


def finder(pattern: str) -> Cut:
    """A function from a text to its matches, each as long as it can be and none empty."""
    compiled = _compiled(pattern)
    if branches := _simple_branches(pattern):
        return _ascii_runs(pattern) or _spelt_out(branches).findall

    def matches(text: str) -> list[str]:
        data = _encoded(text)
        spans = _spans(compiled, data)
        return [data[start:end].decode(errors="replace") for start, end in spans if start < end]

    return matches


def splitter(pattern: str) -> Cut:
    """A function from a text to what lies between its matches."""
    compiled = _compiled(pattern)
    if branches := _simple_branches(pattern):
        return _spelt_out(branches).split

    def pieces(text: str) -> list[str]:
        data = _encoded(text)
        edges = [0, *(edge for span in _spans(compiled, data) for edge in span), len(data)]
        spans = zip(edges[::2], edges[1::2], strict=True)
        return [data[start:end].decode(errors="replace") for start, end in spans]

    return pieces


def _options() -> Any:
    options = re2.Options()
    options.log_errors, options.longest_match, options.never_capture = False, True, True
    return options


def _compiled(pattern: str) -> Any:
    try:
        return re2.compile(_encoded(pattern), _options())
    except re2.error as error:
        raise UnsupportedError(
            f"RE2 cannot read its pattern {pattern!r}: {error.args[0].decode(errors='replace')}. "
            "Write it in RE2's syntax, which has no look-around and no back-references."
        ) from None


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _spans(compiled: Any, data: bytes) -> Iterator[tuple[int, int]]:
    """Of the matches, less the empty ones that fall between the bytes of one character."""
    spans = (match.span() for match in compiled.finditer(data))
    return (
        (start, end) for start, end in spans if not b"\x80" <= data[start : start + 1] < b"\xc0"
    )


@functools.lru_cache(maxsize=256)
def _ranges(atom: str) -> list[range]:
    """The code points that `atom` matches, from one search through all that there are."""
    every = (
        np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    )
    runs = _compiled(f"{atom}+").findall(_encoded(every))
    texts = (run.decode(errors="surrogatepass") for run in runs)
    return [range(ord(text[0]), ord(text[-1]) + 1) for text in texts]


def _simple_branches(pattern: str) -> list[re.Match[str]]:
    """The pattern's alternatives, if all are simple and no two can start with one character."""
    branches = list(_SIMPLE.finditer(pattern))
    if "|".join(branch[0] for branch in branches) != pattern:
        return []
    firsts = (_ATOM.findall(branch["atoms"])[0] for branch in branches)
    starts = sorted(chain.from_iterable(map(_ranges, firsts)), key=attrgetter("start"))
    return [] if any(a.stop > b.start for a, b in pairwise(starts)) else branches


def _spelt_out(branches: list[re.Match[str]]) -> re.Pattern[str]:
    def members(atom: re.Match[str]) -> str:
        listed = "".join(rf"\U{codes[0]:08x}-\U{codes[-1]:08x}" for codes in _ranges(atom[0]))
        return f"[{listed}]" if listed else r"[^\s\S]"

    parts = (branch.groups("") for branch in branches)
    texts = (
        start + _ATOM.sub(members, atoms) + repeat + end for start, atoms, repeat, end in parts
    )
    return re.compile("|".join(texts), re.ASCII)


def _ascii_runs(pattern: str) -> Cut | None:
    """A quicker way yet for a pattern such as `[a-z0-9]+`: blank all else out, and split."""
    atom, repeat = pattern[:-1], pattern[-1]
    if (
        repeat != "+"
        or not _ATOM.fullmatch(atom)
        or any(codes[-1] > 127 for codes in _ranges(atom))
    ):
        return None
    kept = {chr(code) for codes in _ranges(atom) for code in codes}
    if "?" in kept or any(map(str.isspace, kept)):  # encoding puts "?" for what is not ASCII
        return None
    table = bytes(code if chr(code) in kept else ord(" ") for code in range(256))
    return lambda text: text.encode("ascii", "replace").translate(table).decode().split()
