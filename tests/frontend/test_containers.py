import numpy as np
import pytest

import onnxjit
from tests.support.models import assert_matches_peer, assert_same, host_steps, normal, parse


def test_a_sequence_of_known_items_leaves_no_trace():
    text = """(float[N, 6] x) => (y) {
        s = SplitToSequence<axis = 1>(x, two) t = SequenceErase(s, one) u = SequenceInsert(t, x)
        y = ConcatFromSequence<axis = 1>(u)
    }"""
    assert not host_steps(assert_matches_peer(parse(text, one=1, two=2), [normal(3, 6)]))


def test_a_sequence_that_a_loop_fills():
    text = """(float[N] x, int64 n) => (y) {
        none = SequenceEmpty()
        s, last = Loop(n, "", none, x) <
            body = b (int64 i, bool go, seq(float[]) t, float[] v) => (go, u, w) {
                w = Concat<axis = 0>(v, x) u = SequenceInsert(t, w)
            }>
        y = ConcatFromSequence<axis = 0>(s)
    }"""
    x = normal(2)
    assert_same([onnxjit.compile(parse(text))(x, 3)], [np.tile(x, 2 + 3 + 4)])


def test_sequences_in_and_out_share_nothing():
    model = parse("(seq(float[]) s, int64 at) => (t, y) { t = Identity(s) y = SequenceAt(s, at) }")
    function, items = onnxjit.compile(model), [normal(2), normal(3, 1)]
    copies, last = function(items, -1)
    assert_same([*copies, last], [*items, items[1]])
    assert not any(np.shares_memory(a, b) for a in [*copies, last] for b in items)
    with pytest.raises(onnxjit.InputError, match="position 2 is out of range"):
        function(items, 2)


ADD_OR_NEGATE = """ => (y) {
    there = OptionalHasElement(z)
    y = If(there) <
        then_branch = t () => (a) { got = OptionalGetElement(z) a = Add(x, got) },
        else_branch = e () => (b) { b = Neg(x) }>
}"""


def test_an_optional_input_that_is_left_out_costs_nothing():
    function = onnxjit.compile(parse("(float[N] x, optional(float[N]) z)" + ADD_OR_NEGATE))
    x = normal(4)
    calls = [function(x), function(x, None), function({"x": x}), function(x=x, z=None)]
    assert_same(calls, [-x] * 4)
    assert function.outputs[0].shape == ("N",) and function.explain().count("for inputs") == 1
    assert_same([function(x, x), function(x, z=x.tolist()), function(x)], [2 * x, 2 * x, -x])
    assert not host_steps(function) and function.to_dot()
    with pytest.raises(onnxjit.InputError, match="'z' has shape"):
        function(x, x[None])


def test_an_optional_input_may_come_before_others():
    function = onnxjit.compile(parse("(optional(float[N]) z, float[N] x)" + ADD_OR_NEGATE))
    x = normal(4)
    assert_same([function(x=x), function(None, x), function(x, x)], [-x, -x, 2 * x])
    assert not host_steps(function)


def test_a_model_may_need_its_optional_input():
    text = "(optional(float[N]) z) => (y) { got = OptionalGetElement(z) y = Neg(got) }"
    function, x = onnxjit.compile(parse(text)), normal(4)
    assert_same([function(x)], [-x])
    with pytest.raises(onnxjit.InputError, match="its input is empty"):
        function()


@pytest.mark.parametrize(
    ("form", "want"), [("DENSE", [[1.5, 2.5]]), ("SPARSE", [[0, 1.5, 0, 2.5, 0]])]
)
def test_cast_map(form, want):
    node = f'ai.onnx.ml.CastMap<map_form = "{form}", max_map = 5>'
    function = onnxjit.compile(parse(f"(map(int64, float) m) => (y) {{ y = {node}(m) }}"))
    assert_same([function({3: 2.5, 1: 1.5})], [np.float32(want)])


def test_every_call_rounds_and_checks_a_maps_values():
    function = onnxjit.compile(parse("(map(string, float) m) => (y) { y = Identity(m) }"))
    for record in 2 * [{"a": 0.1, "b": np.float64(0.7)}, {"a": 3, "c": True}, {}]:
        assert function(record) == {key: float(np.float32(x)) for key, x in record.items()}
    with pytest.raises(onnxjit.InputError, match=r"holds '1\.5'"):
        function({"a": "1.5"})
