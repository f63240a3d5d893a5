"""Operators that take patterns, against Python's regular expressions and onnxruntime."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxjit
from tests.support.models import assert_node_matches_peer, run_node

TOKENIZER = {"domain": "com.microsoft", "mark": 0, "mincharnum": 1, "pad_value": "#"}
CLASSES = ["[a-zA-Z0-9_]+", r"\w+", r"\d+", r"[\w'-]+", "[a?]+", "[a ]+", "[a\t]+", "[!-~]+"]
OTHER_PATTERNS = ["[^a]+", "[aé]+", r"[\Wb]+", "[ab]", r"\b\w\w+\b", "[a]+[b]+"]
TEXT = st.text("abZ09_'-? \t\n\x00\x1céß語\ud800", max_size=12)


@pytest.mark.parametrize("pattern", CLASSES + OTHER_PATTERNS)
@given(texts=st.lists(TEXT, min_size=1, max_size=4))
def test_tokens_are_the_patterns_matches(pattern, texts):
    got = run_node("Tokenizer", np.array(texts, object), tokenexp=pattern, **TOKENIZER)
    rows = [re.findall(pattern, text, re.ASCII) for text in texts]
    assert got.tolist() == [row + ["#"] * (max(map(len, rows)) - len(row)) for row in rows]


@pytest.mark.parametrize("options", [{}, {"mark": 1}, {"mincharnum": 3}])
def test_tokens_are_onnxruntimes(options):
    x = np.array([["Is the café open?", "no"], ["a_b 12-3", "語 word"]], object)
    assert_node_matches_peer("Tokenizer", x, tokenexp=CLASSES[0], **TOKENIZER | options)


WORDS = np.array(
    ["ÉTÉ", "été", "abc abd", "a\vb\nc", "ω3 語x", "a--b-c", "it's [a]^", "", "x_1.é"], object
)


@pytest.mark.parametrize(
    "pattern",
    r"""\p{L}+ \pL{2,} [\p{Greek}\d]+ \PL [[:alpha:]]+ [^[:space:]]+ \S+ \b[a-z]+\b \b\w [a-z]+\b .
    .+ a\w+ [^][a]+ []a]+ \[a\] a|ab|abc \w+? (?i)été \Qa-\E \x{e9} (a)(b)
    [a-z]* ^\w \w\z \w+|[^\w\s] [a-c]|\w+ a|\|| \^|\b\d""".split(),
)
def test_patterns_are_re2s(pattern):
    assert_node_matches_peer("Tokenizer", WORDS, tokenexp=pattern, **TOKENIZER)
    assert_node_matches_peer("RegexFullMatch", WORDS, pattern=pattern)


@pytest.mark.parametrize(
    "separators", [[""], [" ", r"\.", "-"], [r"\s+"], [r"\P{L}"], ["(-)|--b"], ["(?i)É"]]
)
def test_separators_are_re2s(separators):
    assert_node_matches_peer("Tokenizer", WORDS, separators=separators, **TOKENIZER)


def test_an_empty_match_never_cuts_a_character():
    got = run_node("Tokenizer", np.array(["é,語"], object), separators=[",?"], **TOKENIZER)
    assert got.tolist() == [["é", "語"]]


def test_a_pattern_that_backtracking_would_never_finish():
    assert not run_node("RegexFullMatch", np.array(["a" * 100], object), pattern="(a+)+b")


@pytest.mark.parametrize("pattern", ["a(?=b)", r"(a)\1", "[a"])
def test_what_re2_cannot_read_is_refused_and_not_logged(pattern, capfd):
    with pytest.raises(onnxjit.UnsupportedError, match=r"RegexFullMatch.*RE2 cannot read"):
        run_node("RegexFullMatch", WORDS, pattern=pattern)
    with pytest.raises(onnxjit.UnsupportedError, match=r"Tokenizer.*RE2 cannot read"):
        run_node("Tokenizer", WORDS, tokenexp=pattern, **TOKENIZER)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_whole_floats_are_cast_to_the_text_of_integers(dtype):
    x = np.array([0, -7, 1000, 65504, 1e6, 1234567, 33554448][: 4 if dtype == np.float16 else 7])
    assert_node_matches_peer("Cast", x.astype(dtype), to=8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_cast_to_plain_notation(dtype):
    texts = ["0.1", "-0.00000015", "1234567.5", "100000000", "1" + "0" * 20, "-0", "-INF", "NaN"]
    assert run_node("Cast", np.array(list(map(float, texts)), dtype), to=8).tolist() == texts
