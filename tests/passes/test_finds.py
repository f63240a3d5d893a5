import numpy as np

from onnxjit.passes.finds import merge_finds
from tests.support.models import assert_matches_peer, host_steps, parse
from tests.support.passes import after, kinds

MODEL = parse("""(string[N, 1] p, string[N] q) => (y, z) {
    y = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "b"], values_int64s = [5, 7]>(p)
    z = ai.onnx.ml.LabelEncoder<keys_strings = ["c", "b", "d"], values_int64s = [1, 2, 3]>(q)
}""")
WORDS = np.array(["a", "b", "c", "d", "new"], object)


def test_columns_are_found_in_one_step():
    graph = after(merge_finds, MODEL, WORDS[:, None], WORDS[::-1])
    assert kinds(graph)[0] == "FindColumns" and "Find" not in kinds(graph)


def test_each_column_has_its_own_strings():
    calls = [(words[:, None], words[::-1]) for words in (WORDS, WORDS[:0])]
    assert len(host_steps(assert_matches_peer(MODEL, *calls))) == 1
