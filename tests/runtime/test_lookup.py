import pickle
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxjit
from tests.support.models import parse

KEYS = ["", "a", "A", "naïve", "日本", "🙂", "a longer name"]
NUMBERS = {key: 10 * place for place, key in enumerate(KEYS)}


@pytest.fixture(scope="module")
def encode():
    keys, values = ", ".join(f'"{key}"' for key in KEYS), list(NUMBERS.values())
    encoder = f"ai.onnx.ml.LabelEncoder<keys_strings = [{keys}], values_int64s = {values}>"
    return onnxjit.compile(parse(f"(string[N, M] x) => (y) {{ y = {encoder}(x) }}"))


def expected(strings):
    return [[NUMBERS.get(word, -1) for word in row] for row in strings]


@given(words=st.lists(st.sampled_from(KEYS) | st.text(max_size=3), min_size=12, max_size=12))
def test_strings_are_found_in_any_layout(encode, words):
    table = np.array(words, object).reshape(3, 4)
    for strings in table, table.T, table[::-1, ::2], table[:0]:
        assert encode(strings).tolist() == expected(strings)


def test_subclasses_of_str_are_found(encode):
    strings = np.empty((1, 3), object)
    strings[0] = [np.str_("naïve"), type("Name", (str,), {})("A"), np.str_("b")]
    assert encode(strings).tolist() == [[30, 20, -1]]


def test_a_lookup_keeps_no_references(encode):
    known, unknown = "".join(["a longer", " name"]), "".join(["not", " there"])
    strings = np.array([[known, unknown]] * 100, object)
    before = sys.getrefcount(known), sys.getrefcount(unknown)
    assert encode(strings).tolist() == [[60, -1]] * 100
    assert (sys.getrefcount(known), sys.getrefcount(unknown)) == before


def test_an_unpickled_function_finds_strings(encode):
    strings = np.array([[*KEYS, "new"]], object)
    assert pickle.loads(pickle.dumps(encode))(strings).tolist() == expected(strings)
