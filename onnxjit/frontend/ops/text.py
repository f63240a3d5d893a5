"""Operators on text. None depends on a locale."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from operator import methodcaller

import numpy as np

from onnxjit.errors import ModelError, UnsupportedError
from onnxjit.frontend.facts import Mismatch
from onnxjit.frontend.protos import MICROSOFT
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.guard import equal
from onnxjit.ir.text import Recase, Split
from onnxjit.ir.types import BOOL, INT64, STRING, Array, DType, TensorType

on_host = functools.partial(operator, runs="host")

_CLASS = re.compile(r"(\\[wd]|\[(?!\^)(\\[wd]|[^][\\])+\])\+")  # repeated, and not negated


def _texts(x: Tensor) -> Tensor:
    if x.dtype != STRING:
        raise Mismatch(f"it needs strings, not {x.value.type}")
    return x


def _each(name: str, function: Callable[..., object], dtype: DType, *operands: Tensor) -> Tensor:
    def apply(*arrays: Array) -> Array:
        results = list(map(function, *(array.ravel().tolist() for array in arrays)))
        return np.array(results, dtype).reshape(arrays[0].shape)

    x = operands[0]
    return x.tracer.host(name, apply, list(map(_texts, operands)), TensorType(dtype, x.shape))[0]


def _pieces(x: Tensor, cut: Callable[[str], list[str]], pad: str) -> Tensor:
    """Each string's pieces along a new last axis."""
    rows = x.tracer.apply(Split(cut, pad, x.facts.fresh("pieces")), _texts(x))
    return rows.reshape(*x.shape, rows.shape[1])


def _pattern(text: str) -> re.Pattern[str]:
    """RE2's classes such as \\w hold only ASCII."""
    try:
        if re.search(r"\[:\^?[a-z]+:\]", text):  # Python would take it for something else
            raise re.error("it has a POSIX class")
        return re.compile(text, re.ASCII)
    except (re.error, ValueError) as error:
        raise UnsupportedError(f"Python cannot read its pattern {text!r}: {error}.") from None


def _runs(pattern: re.Pattern[str]) -> Callable[[str], list[str]] | None:
    """A quicker `findall` for a pattern such as `[a-z0-9]+`: blank all else out, and split."""
    if not (pattern.pattern.isascii() and _CLASS.fullmatch(pattern.pattern)):
        return None
    kept = pattern.findall(" ".join(map(chr, range(128))))
    if any(word.isspace() or word == "?" or len(word) > 1 for word in kept):
        return None  # encoding puts "?" for what is not ASCII
    table = bytes(code if chr(code) in kept else ord(" ") for code in range(256))
    return lambda text: text.encode("ascii", "replace").translate(table).decode().split()


@on_host("StringConcat", since=20)
def concatenate(a: Tensor, b: Tensor) -> Tensor:
    shape = a.tracer.broadcast(a.shape, b.shape)
    return _each("join", str.__add__, STRING, a.expand(shape), b.expand(shape))


@on_host("StringSplit", since=20)
def split(x: Tensor, *, delimiter: str = "", maxsplit: int = -1) -> list[Tensor]:
    cut = methodcaller("split", delimiter or None, maxsplit)
    return [_pieces(x, cut, ""), _each("count pieces", lambda text: len(cut(text)), INT64, x)]


@on_host("RegexFullMatch", since=20)
def full_match(x: Tensor, *, pattern: str) -> Tensor:
    matches = _pattern(pattern).fullmatch
    return _each("match", lambda text: bool(matches(text)), BOOL, x)


@on_host("StringNormalizer", since=10)
def normalize(
    x: Tensor, *, case_change_action: str, is_case_sensitive: int, stopwords: Sequence[str] = ()
) -> Tensor:
    change = {"LOWER": str.lower, "UPPER": str.upper}.get(case_change_action, str)
    if not stopwords:
        return x.tracer.apply(Recase(change), _texts(x))
    x.facts.require(equal(x.size, x.shape[x.axis(-1)]), "it takes stop words out of one row only")
    fold = str if is_case_sensitive else str.lower
    stops = set(map(fold, stopwords))

    def kept(words: Array) -> Array:
        left = [change(word) for word in words.flat if fold(word) not in stops]
        return np.array(left or [""], STRING).reshape(*words.shape[:-1], -1)

    kind = TensorType(STRING, (*x.shape[:-1], sizes.of(x.facts.fresh("words"))))
    return x.tracer.host("drop stop words", kept, [_texts(x)], kind)[0]


@on_host("Tokenizer", domain=MICROSOFT)
def tokenize(
    x: Tensor,
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: Sequence[str] = (),
    tokenexp: str = "",
) -> Tensor:
    if bool(separators) == bool(tokenexp):
        raise ModelError("it needs either separators or a tokenexp.")
    token, gaps = _pattern(tokenexp), list(map(_pattern, separators))
    if (runs := _runs(token)) and mincharnum <= 1 and not mark:
        return _pieces(x, runs, pad_value)

    def tokens(text: str) -> list[str]:
        if gaps:
            found = [text]
            for gap in gaps:  # splitting also gives the pattern's groups
                found = [word for part in found for word in gap.split(part)[:: gap.groups + 1]]
        elif token.groups:
            found = [match[0] for match in token.finditer(text)]
        else:
            found = token.findall(text)
        if mincharnum > 1 or "" in found:
            found = [word for word in found if len(word) >= max(mincharnum, 1)]
        return ["\x02", *found, "\x03"] if mark else found

    return _pieces(x, tokens, pad_value)
