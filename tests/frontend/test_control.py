import numpy as np
import pytest

import onnxjit
from tests.support.models import (
    assert_matches_peer,
    assert_same,
    host_steps,
    lowered,
    normal,
    parse,
)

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


def test_a_loop_that_swaps_its_state_runs_without_python():
    text = """(float[N] x, float[N] z, int64 n) => (p, q) {
        p, q = Loop(n, "", x, z) <
            body = b (int64 i, bool go, float[N] a, float[N] b) => (go, c, d) {
                c = Identity(b) d = Identity(a)
            }>
    }"""
    function, x, z = onnxjit.compile(parse(text)), normal(5), normal(5, seed=1)
    assert_same([*function(x, z, 0), *function(x, z, 3), *function(x, z, 4)], [x, z, z, x, x, z])
    assert not host_steps(function)


def test_a_branch_in_a_loop_that_stops_itself_runs_without_python():
    text = """(int64 start) => (end, steps) {
        first = Greater(start, one)
        end, steps = Loop("", first, start, zero) <
            body = b (int64 i, bool go, int64 n, int64 k) => (more, next, count) {
                rest = Mod(n, two) even = Equal(rest, zero)
                next = If(even) <
                    then_branch = t () => (half) { half = Div(n, two) },
                    else_branch = e () => (up) { m = Mul(n, three) up = Add(m, one) }>
                more = Greater(next, one) count = Add(k, one)
            }>
    }"""
    function = onnxjit.compile(parse(text, zero=0, one=1, two=2, three=3))
    assert [function(start).steps for start in (1, 6, 27)] == [0, 8, 111]  # Collatz's sequences
    assert not host_steps(function)


def test_a_scan_backward_along_an_inner_axis():
    text = """(float[N] start, float[N, T] x) => (float[N] total, float[N, T] y) {
        total, y = Scan(start, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [1],
            body = b (float[N] s, float[N] v) => (float[N] t, float[N] u) {
                t = Add(s, v) u = Mul(t, s)
            }>
    }"""
    calls = [normal(3), normal(3, 9)], [normal(20), normal(20, 1)]
    assert not host_steps(assert_matches_peer(parse(text), *calls))


def test_a_body_stops_a_loop_that_has_no_condition():
    text = """(float[N] x, int64 n) => (y, all) {
        y, all = Loop(n, "", x) <body = b (int64 i, bool go, float[N] a) => (more, c, top) {
            c = Mul(a, half) top = ReduceMax<keepdims=0>(c) more = Greater(top, half)
        }>
    }"""
    x = np.float32([8, 4])
    assert_matches_peer(parse(text, half=np.float32(0.5)), (x, np.array(20)), (x, np.array(2)))


def test_a_loop_that_passes_on_a_vector_condition_runs_without_python():
    text = """(float[N] x) => (y) {
        y = Loop(n, "") <body = b (int64[1] i, bool[1] go) => (more, c) {
            more = Identity(go) c = Neg(x)
        }>
    }"""
    assert not host_steps(assert_matches_peer(parse(text, n=3), [normal(2)]))


@pytest.mark.parametrize(
    "body",
    [
        "r = Reshape(x, k) row = Cast<to=6>(r)",  # which has no type until a trip
        "r = Compress<axis=0>(x, keep) row = Cast<to=6>(r)",  # which has no length
    ],
)
def test_no_trips_give_the_declared_rows(body):
    text = f"""(int64 n, float[N, 3] x, int64[2] k, bool[N] keep) => (y) {{
        y = Loop(n, "") <body = b (int64 i, bool go) => (bool more, int32[N, 3] row) {{
            more = Identity(go) {body}
        }}>
    }}"""
    function, x = onnxjit.compile(parse(text)), np.arange(6, dtype=np.int32).reshape(2, 3)
    for n in 0, 2:
        assert_same([function(n, x, [2, 3], [True, True])], [np.tile(x, (n, 1, 1))])


def test_a_scan_reorders_outputs_whose_shape_the_call_gives():
    text = """(float[T, 6] x, int64[2] k) => (y) {
        y = Scan(x) <num_scan_inputs = 1, scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[6] r) => (float[2, 3] o) { o = Reshape(r, k) }>
    }"""
    function = onnxjit.compile(parse(text))
    for x in normal(4, 6), normal(0, 6):
        assert_same([function(x, [2, 3])], [np.moveaxis(x[::-1].reshape(-1, 2, 3), 0, -1)])
    with pytest.raises(onnxjit.InputError, match="Scan 'y': axis 3"):
        onnxjit.compile(parse(text.replace("[-1]", "[3]")))(normal(4, 6), [2, 3])


def test_a_batched_scan_whose_body_needs_the_call():
    text = """(int64[2] n, float[2, 2] start, float[2, 3, 2] x, int64[1] k) => (last, y) {
        last, y = Scan(n, start, x) <num_scan_inputs = 1,
            body = b (float[2] s, float[2] r) => (float[2] t, float[2] o) {
                o = Reshape(r, k) t = Add(s, o)
            }>
    }"""
    inputs = np.int64([3, 1]), normal(2, 2), normal(2, 3, 2), np.int64([2])
    assert_matches_peer(parse(text, opset=8), inputs)


def test_weights_that_a_loop_only_carries_stay_constants():
    model = parse(
        """(float[N, 8] x, int64 n) => (kept, last, steps) {
            kept, last, steps = Loop(n, , w, x) <body = b (
                int64 i, bool go, float[8, 8] m, float[N, 8] h
            ) => (bool on, float[8, 8] same, float[N, 8] next, float[N, 8] step) {
                on = Identity(go) t = Identity(m) same = Identity(t)
                p = MatMul(h, m) next = Tanh(p) step = Identity(next)
            }>
        }""",
        w=normal(8, 8),
    )
    assert_matches_peer(model, (normal(3, 8), np.array(4)), atol=1e-5)
    (loop,) = (node.op for node in lowered(model).nodes if node.op.regions())
    assert loop.carried == 1
