"""Graphs that depend on what only the call knows."""

import numpy as np
import pytest

import onnxjit
from tests.support.models import assert_matches_peer, normal, parse


def variants(function):
    return function.explain().count("for inputs")


def test_a_reshape_whose_shape_is_an_input_compiles_once_for_each_pattern():
    model = parse(
        "(float[N, 6] x, int64[2] s) => (y) { e = Exp(x) r = Reshape(e, s) y = Softmax(r) }"
    )
    calls = [(normal(4, 6), np.array(shape)) for shape in ([3, 8], [12, 2], [6, 4])]
    function = assert_matches_peer(model, *calls, (normal(5, 6), np.array([10, 3])))
    assert variants(function) == 2  # the model up to the cut, and the rest
    assert function(normal(4, 6), [-1, 3]).shape == (8, 3)
    assert function(normal(4, 6), [0, -1]).shape == (4, 6)
    with pytest.raises(onnxjit.InputError, match=r"Reshape 'r': cannot reshape \[N, 6\].*N = 4"):
        function(normal(4, 6), [5, 5])
    assert function(normal(4, 6), [3, 8]).shape == (3, 8)


def test_a_shape_of_any_length():
    model = parse("(float[N] x, int64[K] s) => (y) { y = Reshape(x, s) }")
    assert_matches_peer(
        model, *((normal(12), np.array(s)) for s in ([3, 4], [2, 3, 2], [12], [6, 2]))
    )


def test_axes_given_as_an_input():
    model = parse(
        "(float[2, N, 4] x, int64[K] a) => (y) { s = ReduceSum<keepdims=0>(x, a) y = Neg(s) }"
    )
    assert_matches_peer(model, *((normal(2, 3, 4), np.array(a)) for a in ([0], [1], [0, 2], [0])))


def test_an_input_of_unknown_rank():
    model = parse("(float[] x) => (y) { y = Softmax(x) }")
    assert_matches_peer(model, [normal(3)], [normal(2, 3)], [normal(4, 5)], [normal(2, 1, 3)])


@pytest.mark.parametrize("second", ["M", "N"])
def test_a_symbol_may_be_one_and_broadcast(second):
    model = parse(f"(float[N, 3] a, float[{second}, 3] b) => (y) {{ y = Add(a, b) }}")
    calls = [
        (normal(n, 3), normal(m, 3, seed=1)) for n, m in [(1, 1), (4, 4), (1, 4), (4, 1), (0, 1)]
    ]
    function = assert_matches_peer(model, *calls)
    with pytest.raises(onnxjit.InputError, match=r"Add 'y': cannot broadcast.*N = 2"):
        function(normal(2, 3), normal(3, 3))


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(1, 2**63 - 1, 1), (0, 3, 1), (-3, -1, 2), (-1, -(2**63), -1), (5, 1, -2), (0, 2**31 - 1, 3)],
)
def test_slices_of_a_symbolic_size(start, end, step):
    model = parse(
        "(float[N] x) => (y) { y = Slice(x, s, e, a, t) }", s=[start], e=[end], a=[0], t=[step]
    )
    function = onnxjit.compile(model)
    for rows in 9, 0, 1, 2, 3, 4, 20:
        np.testing.assert_array_equal(function(normal(rows)), normal(rows)[start:end:step])


def test_a_guess_that_would_make_the_model_invalid_is_not_an_error():
    model = parse("(float[N, 3] x) => (y) { s = Squeeze(x) y = Concat<axis=0>(s, c) }", c=normal(2))
    np.testing.assert_array_equal(
        onnxjit.compile(model)(normal(1, 3)), [*normal(1, 3)[0], *normal(2)]
    )


def test_a_size_that_depends_on_data_needs_no_second_lowering():
    model = parse("""(float[N, 3] x) => (i, y) {
        r = Relu(x) i = NonZero(r) t = Transpose(i) g = GatherND(x, t) y = Sqrt(g)
    }""")
    function = assert_matches_peer(model, [normal(9, 3)], [-abs(normal(4, 3))], [normal(0, 3)])
    assert variants(function) == 1


def test_data_dependent_sizes_that_must_agree():
    model = parse("(bool[N] a, bool[N] b) => (y) { i = NonZero(a) j = NonZero(b) y = Sub(i, j) }")
    function = onnxjit.compile(model)
    assert function([1, 1, 0], [0, 1, 1]).tolist() == [[-1, -1]]
    assert function([1, 1, 1], [0, 0, 1]).tolist() == [[-2, -1, 0]]
    with pytest.raises(onnxjit.InputError, match="cannot broadcast"):
        function([1, 1, 1], [0, 1, 1])


@pytest.mark.parametrize("far", [2**31 - 1, 999_999_999])
@pytest.mark.parametrize("step", [1, -1])
def test_a_far_bound_is_taken_for_an_open_end(far, step):
    text = "(float[N] x) => (y) { y = Slice(x, s, e, a, t) }"
    model = parse(text, s=[-far * step], e=[far * step], a=[0], t=[step])
    function = onnxjit.compile(model)
    np.testing.assert_array_equal(function(normal(5)), normal(5)[::step])
    assert function.outputs[0].shape == ("N",) and variants(function) == 1


@pytest.mark.parametrize(("start", "end", "step"), [(0, 2, 1), (-3, 5, 2), (3, -4, -1)])
def test_a_slice_of_a_size_that_depends_on_data_needs_no_second_lowering(start, end, step):
    text = "(int64[6] x, bool[6] keep) => (y) { c = Compress(x, keep) y = Slice(c, s, e, a, t) }"
    function, x = onnxjit.compile(parse(text, s=[start], e=[end], a=[0], t=[step])), np.arange(6)
    for count in range(7):
        assert function(x, x < count).tolist() == x[:count][start:end:step].tolist()
    assert variants(function) == 1
