"""Operators on text. None depends on a locale."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from onnxjit.errors import ModelError
from onnxjit.frontend.protos import MICROSOFT
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.guard import equal
from onnxjit.ir.host import strings, tokens
from onnxjit.ir.text import Recase, Rule, Split
from onnxjit.ir.types import BOOL, INT64, STRING, Mismatch, TensorType

on_host = functools.partial(operator, runs="host")


def _texts(x: Tensor) -> Tensor:
    if x.dtype != STRING:
        raise Mismatch(f"it needs strings, not {x.value.type}")
    return x


def _pieces(x: Tensor, rule: Rule, pad: str) -> Tensor:
    """Each string's pieces along a new last axis."""
    rule.cutter()  # so that a bad pattern is refused now
    rows = x.tracer.apply(Split(rule, pad, x.env.fresh("pieces")), _texts(x))
    return rows.reshape(*x.shape, rows.shape[1])


@on_host("StringConcat", since=20)
def concatenate(a: Tensor, b: Tensor) -> Tensor:
    shape = a.tracer.broadcast(a.shape, b.shape)
    operands = [_texts(x).expand(shape) for x in (a, b)]
    return a.tracer.host(strings.concatenate, operands, TensorType(STRING, shape))


@on_host("StringSplit", since=20)
def split(x: Tensor, *, delimiter: str = "", maxsplit: int = -1) -> list[Tensor]:
    rule, kind = tokens.Delimited(delimiter or None, maxsplit), TensorType(INT64, x.shape)
    return [_pieces(x, rule, ""), x.tracer.host(strings.count_pieces, [x], kind, **rule._asdict())]


@on_host("RegexFullMatch", since=20)
def full_match(x: Tensor, *, pattern: str) -> Tensor:
    tokens.FullMatch(pattern)  # so that a bad pattern is refused now
    return x.tracer.host(tokens.FullMatch, [_texts(x)], TensorType(BOOL, x.shape), pattern=pattern)


@on_host("StringNormalizer", since=10)
def normalize(
    x: Tensor, *, case_change_action: str, is_case_sensitive: int, stopwords: Sequence[str] = ()
) -> Tensor:
    case = {"LOWER": "lower", "UPPER": "upper"}.get(case_change_action, "same")
    if not stopwords:
        return x.tracer.apply(Recase(case), _texts(x))
    x.env.require(equal(x.size, x.shape[x.axis(-1)]), "it takes stop words out of one row only")
    compared = "same" if is_case_sensitive else "lower"
    stops = set(map(strings.CASES[compared], stopwords))
    kind = TensorType(STRING, (*x.shape[:-1], sizes.of(x.env.fresh("words"))))
    return x.tracer.host(
        strings.drop_stop_words, [_texts(x)], kind, stops=stops, compared=compared, case=case
    )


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
    return _pieces(x, tokens.Tokens(tokenexp, tuple(separators), mincharnum, bool(mark)), pad_value)
