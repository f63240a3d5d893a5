import numpy as np
import pytest

import onnxjit
from tests.support.models import assert_matches_peer, normal, parse

TRIPS = [np.array(count) for count in (3, 0, 1)]


def test_a_loop_with_a_condition_captures_and_a_stacked_output():
    model = parse(
        """(int64 n, float[N] x, float[N] step) => (last, all) {
            last, all = Loop(n, yes, x) <body = b (int64 i, bool go, a) => (more, c, row) {
                c = Add(a, step) f = Cast<to=1>(i) row = Mul(c, f)
                top = ReduceMax<keepdims=0>(c) more = Less(top, limit)
            }>
        }""",
        yes=True,
        limit=np.float32(10),
    )
    function = assert_matches_peer(
        model, *((np.array(n), normal(4), abs(normal(4))) for n in (1, 3, 99))
    )
    assert function.explain().count("for inputs") == 1
    x = normal(4)
    last, stacked = function(0, x, x)
    assert stacked.shape == (0, 4) and (last == x).all() and not np.shares_memory(last, x)


def test_a_carried_value_that_grows():
    model = parse("""(int64 n, float[2] x) => (y) {
        z = Loop(n, , x) <body = b (int64 i, bool go, float[?] a) => (more, float[?] c) {
            more = Identity(go) e = Neg(a) c = Concat<axis=0>(a, e)
        }>
        y = Exp(z)
    }""")
    function = assert_matches_peer(model, *((n, normal(2)) for n in TRIPS))
    assert function.explain().count("for inputs") == 1


def test_a_carried_value_that_changes_rank():
    model = parse(
        """(int64 n, float[2] x) => (y) {
            z = Loop(n, , x) <body = b (i, go, a) => (go, c) { c = Unsqueeze(a, axes) }>
            y = Neg(z)
        }""",
        axes=[0],
    )
    function = onnxjit.compile(model)
    for n in TRIPS:
        np.testing.assert_array_equal(
            function(n, normal(2)), -normal(2).reshape(*[1] * int(n), 2), strict=True
        )


def test_regions_nest_and_see_outer_values():
    model = parse(
        """(int64 n, float[N] x) => (y) {
            y = Loop(n, , x) <body = b (int64 i, bool go, a) => (more, c) {
                more = Identity(go) late = Greater(i, zero)
                c = If(late) <
                    then_branch = t () => (p) { p = Mul(a, x) },
                    else_branch = e () => (q) { q = Sin(a) }>
            }>
        }""",
        zero=0,
    )
    assert_matches_peer(model, *((n, normal(5)) for n in TRIPS))


def test_a_branch_fails_only_when_it_is_taken():
    model = parse(
        """(bool c, float[N] x) => (y) {
            y = If(c) <
                then_branch = t () => (p) { p = Reshape(x, shape) },
                else_branch = e () => (q) { q = Neg(x) }>
        }""",
        shape=[2, 2],
    )
    function = onnxjit.compile(model)
    assert function(True, normal(4)).shape == (2, 2)
    assert function(False, normal(5)).shape == (5,)
    with pytest.raises(onnxjit.InputError, match="cannot reshape"):
        function(True, normal(5))
