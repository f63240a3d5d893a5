import numpy as np

from onnxjit.passes.strings import encode_strings
from tests.support.models import parse
from tests.support.passes import after, kinds

WORDS = np.array([["a"], ["b"], ["new"], ["other"]], object)
ENCODER = 'ai.onnx.ml.LabelEncoder<keys_strings = ["a", "b"], values_int64s = [5, 7]>'


def strings_made(graph):
    return sum(node.output.dtype == object for node in graph.nodes)


def test_strings_are_coded_where_they_enter():
    text = (
        f"(string[N, 1] p, string[N, 1] q) => (y) {{ c = Concat<axis = 1>(p, q) y = {ENCODER}(c) }}"
    )
    graph = after(encode_strings, parse(text), WORDS, WORDS[::-1])
    assert kinds(graph)[:3] == ["Find", "Find", "Concat"] and not strings_made(graph)


def test_an_input_with_one_reader_keeps_its_own_table():
    model = parse(f"(string[N, 1] p) => (y) {{ y = {ENCODER}(p) }}")
    assert kinds(after(encode_strings, model, WORDS)) == ["Find", "Map"]


def test_unknown_strings_are_compared_as_strings():
    model = parse("(string[N, 1] p, string[N, 1] q) => (y) { y = Equal(p, q) }")
    assert kinds(after(encode_strings, model, WORDS, WORDS[[0, 0, 3, 3]])) == ["Map"]


def test_unknown_strings_survive_to_an_output():
    text = "(string[N, 1] p) => (y) { same = Equal(p, a) y = Where(same, z, p) }"
    model = parse(text, a=np.array("a", object), z=np.array("z", object))
    assert strings_made(after(encode_strings, model, WORDS)) == 1
