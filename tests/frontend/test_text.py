"""Tokenizer, against Python's regular expressions and onnxruntime."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
