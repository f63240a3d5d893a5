"""Operators built on sorting, scattering and running totals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onnxjit
from tests.support.models import (
    assert_matches_peer,
    assert_node_matches_peer,
    normal,
    parse,
    run_node,
)

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize(("axis", "largest", "k"), [(1, 1, 5), (1, 0, 300), (0, 1, 2)])
def test_top_k_takes_the_earlier_of_equals(dtype, axis, largest, k):
    x = RNG.integers(-20, 20, (4, 300)).astype(dtype)
    assert_node_matches_peer("TopK", x, [k], axis=axis, largest=largest, outputs=2)


def test_top_k_of_any_floats():
    model = parse("(float[N] x, int64[1] k) => (y, at) { y, at = TopK<largest = 0>(x, k) }")
    function = onnxjit.compile(model)

    @settings(max_examples=200)
    @given(st.lists(st.floats(width=32), max_size=70), st.integers(0, 70))
    def check(x, k):
        x, k = np.float32(x), min(k, len(x))
        np.testing.assert_array_equal(function(x, [k]).at, np.argsort(x, kind="stable")[:k])

    check()
    with pytest.raises(onnxjit.InputError, match="TopK"):
        function([1.0], [2])


@pytest.mark.parametrize("ordered", [0, 1])
@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": -1}])
def test_unique(ordered, axis):
    x = np.float32(RNG.integers(-1, 1, (40, 3)))
    assert_node_matches_peer("Unique", x, sorted=ordered, outputs=4, **axis)


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("most", [0, 3, 2**63 - 1])
def test_non_maximum_suppression(centred, most):
    boxes, scores = np.abs(normal(2, 150, 4)), normal(2, 3, 150)
    limits = [most], np.float32([0.3]), np.float32([0.1])
    assert_node_matches_peer("NonMaxSuppression", boxes, scores, *limits, center_point_box=centred)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatters_with_repeated_and_negative_indices(reduction):
    x, options = normal(6, 5, 4), {"reduction": reduction, "atol": 1e-5}
    at = RNG.integers(-5, 5, (6, 9, 3))
    assert_node_matches_peer("ScatterElements", x, at, normal(6, 9, 3), axis=1, **options)
    assert_node_matches_peer("ScatterND", x, at[0, :, :2], normal(9, 4), **options)


def test_a_scatter_out_of_range():
    with pytest.raises(onnxjit.InputError, match="index 3 is out of range"):
        run_node("ScatterND", normal(3, 2), [[3]], normal(1, 2))


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("flags", [{}, {"exclusive": 1, "reverse": 1}])
def test_running_totals(axis, flags):
    assert_node_matches_peer("CumSum", normal(7, 3, 21), np.int64(axis), atol=1e-5, **flags)


def test_a_scatter_overwrites_only_what_nothing_else_reads():
    model = parse("""(float[N, 3] x, int64[2, 1] rows, float[2, 3] new) => (kept, a, b, c) {
        private = Neg(x) first = ScatterND(private, rows, new)
        a = ScatterND<reduction = "add">(first, rows, new)
        kept = Abs(x) b = ScatterND(kept, rows, new) c = ScatterND(x, rows, new)
    }""")
    x = normal(5, 3)
    function = assert_matches_peer(model, (x, np.array([[4], [1]]), normal(2, 3)))
    np.testing.assert_array_equal(x, normal(5, 3))
    assert function.explain().count("kernel copy") == 2
