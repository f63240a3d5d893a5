"""Operators on text. None depends on a locale."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from operator import methodcaller

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.frontend import patterns
from onnxjit.frontend.protos import MICROSOFT
from onnxjit.frontend.registry import operator
from onnxjit.frontend.shape_env import Mismatch
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.guard import equal
from onnxjit.ir.text import Recase, Split
from onnxjit.ir.types import BOOL, INT64, STRING, Array, DType, TensorType

on_host = functools.partial(operator, runs="host")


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
    rows = x.tracer.apply(Split(cut, pad, x.env.fresh("pieces")), _texts(x))
    return rows.reshape(*x.shape, rows.shape[1])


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
    return _each("match", patterns.full_matcher(pattern), BOOL, x)


@on_host("StringNormalizer", since=10)
def normalize(
    x: Tensor, *, case_change_action: str, is_case_sensitive: int, stopwords: Sequence[str] = ()
) -> Tensor:
    change = {"LOWER": str.lower, "UPPER": str.upper}.get(case_change_action, str)
    if not stopwords:
        return x.tracer.apply(Recase(change), _texts(x))
    x.env.require(equal(x.size, x.shape[x.axis(-1)]), "it takes stop words out of one row only")
    fold = str if is_case_sensitive else str.lower
    stops = set(map(fold, stopwords))

    def kept(words: Array) -> Array:
        left = [change(word) for word in words.flat if fold(word) not in stops]
        return np.array(left or [""], STRING).reshape(*words.shape[:-1], -1)

    kind = TensorType(STRING, (*x.shape[:-1], sizes.of(x.env.fresh("words"))))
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
    if tokenexp == "." or list(separators) == [""]:  # both mean characters, line ends too
        cut: patterns.Cut = list
    else:
        cut = patterns.finder(tokenexp) if tokenexp else _in_turn(separators)
    if mincharnum <= 1 and not mark:
        return _pieces(x, cut, pad_value)

    def tokens(text: str) -> list[str]:
        found = [word for word in cut(text) if len(word) >= mincharnum]
        return ["\x02", *found, "\x03"] if mark else found

    return _pieces(x, tokens, pad_value)


def _in_turn(separators: Sequence[str]) -> patterns.Cut:
    """Each separator cuts the pieces that those before it left."""
    splitters = list(map(patterns.splitter, separators))

    def cut(text: str) -> list[str]:
        pieces = [text]
        for splitter in splitters:
            pieces = [piece for whole in pieces for piece in splitter(whole) if piece]
        return pieces

    return cut
