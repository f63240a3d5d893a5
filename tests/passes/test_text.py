import numpy as np

from onnxjit.passes.text import fuse_text
from tests.support.models import parse
from tests.support.passes import after, kinds

TEXTS = np.array([["A b"], [""], ["b new B a"], ["a"]], object)
LOWER = 'StringNormalizer<case_change_action = "LOWER">'
ENCODER = 'ai.onnx.ml.LabelEncoder<keys_strings = ["a", "b", ""], values_int64s = [5, 7, 9]>'


def pipeline(outputs, shape=(-1,)):
    steps = f"r = Reshape(x, shape) l = {LOWER}(r) w, n = StringSplit(l) y = {ENCODER}(w)"
    return parse(f"(string[N, 1] x) => ({outputs}) {{ {steps} }}", shape=np.int64(shape))


def test_text_becomes_codes_in_one_step():
    for x in TEXTS, TEXTS[:1], TEXTS[1:2], TEXTS[:0]:
        graph = after(fuse_text, pipeline("y"), x)
        assert [type(node.op).__name__ for node in graph.nodes if node.has_strings] == ["Split"]


def test_words_that_are_needed_stay_strings():
    assert kinds(after(fuse_text, pipeline("y, w"), TEXTS))[:2] == ["Split", "Find"]


def test_a_reshape_that_respells_the_size_stays():
    assert kinds(after(fuse_text, pipeline("y", (-1, 2)), TEXTS))[:2] == ["Reshape", "Split"]
