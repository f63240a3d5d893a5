import pickle

import numpy as np
import pytest

import onnxjit
from onnxjit.compiler.jit import Jit
from tests.support import forests
from tests.support.models import chain, ml_node, normal, parse


def test_several_outputs_answer_to_their_names():
    model = parse('(float[N] x) => (count, "a/b") { count = Neg(x) "a/b" = Abs(x) }')
    out = onnxjit.compile(model)([-2])
    first, second = out
    assert isinstance(out, tuple) and out[0] is out["count"] is out.count is first
    assert out["a/b"] is second
    assert pickle.loads(pickle.dumps(out)).count == [2]
    with pytest.raises(KeyError, match="a/b"):
        out["nothing"]


def test_outputs_belong_to_the_caller():
    model = parse(
        """(float[2] x) => (x, w, flat, e, again, column, shape) {
            flat = Flatten(x) e = Exp(x) again = Identity(e) column = Flatten(e) shape = Shape(x)
        }""",
        w=normal(2),
    )
    function, x = onnxjit.compile(model), normal(2)
    x.flags.writeable = False
    arrays = [x, *function(x), *function(x)]
    assert all(array.flags.writeable for array in arrays[1:])
    assert not any(np.shares_memory(a, b) for n, a in enumerate(arrays) for b in arrays[:n])
    np.testing.assert_allclose(arrays[6], np.exp(x)[:, None], rtol=1e-6)


def test_zipmap_is_a_lazy_sequence_of_dicts():
    x = np.float32([[0.25, 0.75], [1, 0]])
    scores = onnxjit.compile(chain([ml_node("ZipMap", classlabels_strings=["a", "b"])], x, "Y"))(x)
    assert (len(scores), scores.classes, scores[-1]) == (2, ("a", "b"), {"a": 1, "b": 0})
    assert scores[:1] == list(scores)[:1] == [{"a": 0.25, "b": 0.75}]
    np.testing.assert_array_equal(np.asarray(scores), x, strict=True)
    assert not np.shares_memory(np.asarray(scores), x)


def test_a_new_size_compiles_nothing(monkeypatch):
    trees = [forests.stump({0: 1.0}, {1: 2.0})] * 30
    node = forests.regressor(trees, 2, post_transform="SOFTMAX")
    function = onnxjit.compile(chain([node], normal(1, 3), "Y"), threads=2)
    monkeypatch.delattr(Jit, "variant")
    for rows in 0, 1, 2, 100, 100_000:
        np.testing.assert_allclose(function(normal(rows, 3)).sum(axis=1), np.ones(rows), rtol=1e-6)


def test_an_index_out_of_range_is_an_error_and_no_more():
    model = parse("(int32[N] i) => (y) { y = Gather(table, i) }", table=normal(5, 3))
    function = onnxjit.compile(model)
    for bad in 5, -6:
        with pytest.raises(onnxjit.InputError, match=f"Gather 'y': index {bad} is out of range"):
            function([0, bad])
    np.testing.assert_array_equal(function([4, -5]), normal(5, 3)[[4, 0]])


@pytest.mark.parametrize("side", [2**24, 2**40])
def test_an_output_too_large_for_memory(side):
    function = onnxjit.compile(parse("(int64[2] s) => (y) { y = ConstantOfShape(s) }"))
    with pytest.raises(onnxjit.InputError, match="too large"):
        function([side, side])
    assert function([2, 2]).shape == (2, 2)


def test_explain_names_steps_strategies_and_nodes():
    attributes = forests.by_id([forests.stump({0: 1.0}, {1: 2.0})], "class")
    labels = {"classlabels_strings": ["no", "yes"]}
    nodes = [
        ml_node("TreeEnsembleClassifier", outputs="LS", name="trees", **labels, **attributes),
        ml_node("ZipMap", "S", "Z", **labels),
    ]
    function = onnxjit.compile(chain(nodes, normal(1, 3), "LZ"))
    _, _, forest, scores, *hosts = function.explain().splitlines()
    assert forest.startswith("  kernel") and "rows in byte lanes" in forest
    assert "float32[N, 2]" in scores and "TreeEnsembleClassifier 'trees'" in scores
    assert [line.split()[:2] for line in hosts] == [["host", "labels"], ["host", "zipmap"]]
    assert function([[-1, 0, 0], [1, 0, 0]]).L.tolist() == ["no", "yes"]
