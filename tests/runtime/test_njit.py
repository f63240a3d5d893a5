import gc

import numba
import numpy as np
import pytest
from numba.core.errors import NumbaWarning, TypingError
from onnx import helper

import onnxjit
from tests.runtime.test_threads import NETWORK, forest
from tests.support.models import as_list, assert_same, chain, ml_node, normal, parse, peer

CONVOLUTIONS = parse(
    """(float[N, 3, H, W] x) => (y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w) b = Relu(a) c = Conv<pads = [1, 1, 1, 1]>(b, v)
        d = Concat<axis = 1>(b, c) y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(d)
    }""",
    w=normal(32, 3, 3, 3),
    v=normal(32, 32, 3, 3) / 16,
)
LOOP = parse(
    """(float[N] x, int64 k) => (y) { y = Loop(k, "", x) <body = g
        (int64 i, bool c, float[N] v) => (bool d, w) { d = Identity(c) w = Add(v, v) }> }"""
)


@pytest.mark.parametrize("model", [forest(30), NETWORK], ids=["forest", "network"])
def test_any_number_of_rows_gives_what_python_gets(model):
    function = onnxjit.compile(model, threads=2)
    compiled = function.as_njit()
    for rows in 0, 1, 2, 47, 3000:
        np.testing.assert_array_equal(compiled(normal(rows, 64)), function(normal(rows, 64)))
    assert function.as_njit() is compiled


def test_inside_a_loop_on_rows_of_another_type_after_the_function_is_gone():
    model, x = forest(30), np.asfortranarray(normal(50, 64, dtype=np.float64))
    predict = onnxjit.compile(model).as_njit()

    @numba.njit(nogil=True)
    def simulate(rows):
        return np.array([predict(row)[0, 0] for row in rows])

    simulate(x)
    predict = None
    gc.collect()
    assert_same([simulate(x)], [peer(model, x.astype(np.float32))[0].ravel()])


def test_several_open_sizes():
    model = onnxjit.compile(CONVOLUTIONS).as_njit()
    for x in normal(1, 3, 8, 8), normal(3, 3, 21, 10):
        assert_same([model(x)], peer(CONVOLUTIONS, x), atol=1e-3)


def test_sizes_as_data_and_indices_out_of_range():
    text = "(float[N, 3] x, int64[K] i) => (y, z) { s = Shape(x) y = Gather(s, i) z = Neg(x) }"
    model, x = onnxjit.compile(parse(text)).as_njit(), normal(5, 3)
    with pytest.raises(onnxjit.InputError, match="Gather 'y': an index is out of range"):
        model(x, np.int32([0, 2]))
    assert_same(as_list(model(x, np.int32([0, -1]))), [np.int64([5, 3]), -x])


def test_a_loop_with_a_scalar_count():
    assert onnxjit.compile(LOOP).as_njit()(np.float32([1, 3]), 4).tolist() == [16, 48]


def test_a_batch_that_breaks_an_assumption():
    model = parse("(float[N] x) => (y) { h = Slice(x, a, b) y = Neg(h) }", a=[0], b=[3])
    compiled = onnxjit.compile(model).as_njit()
    assert [compiled(np.ones(rows)).tolist() for rows in (0, 2, 9)] == [[], [-1] * 2, [-1] * 3]


def test_inputs_that_do_not_fit():
    text = "(float[N, 1] x, int32[M, 1] k) => (y) { c = Cast<to = 1>(k) y = Add(x, c) }"
    model = onnxjit.compile(parse(text)).as_njit()
    x, k = np.ones((2, 1), np.float32), np.ones((3, 1), np.int32)
    with pytest.raises(onnxjit.InputError, match=r"'x' must have the shape \[N, 1\]"):
        model(x.reshape(1, 2), k)
    with pytest.raises(onnxjit.InputError, match="sizes disagree"):
        model(x, k)
    with pytest.raises(TypingError, match=r"input 'k' is .*float32.*needs int32"):
        model(x, x)


def test_an_output_too_large_for_memory():
    text = "(float[N, 1, 1] x, float[N, 1] y, float[N] z) => (t) { t = Max(x, y, z) }"
    x = np.ones(1 << 22, np.float32)
    with pytest.raises(onnxjit.InputError, match="more memory"):
        onnxjit.compile(parse(text)).as_njit()(x.reshape(-1, 1, 1), x.reshape(-1, 1), x)


def test_numba_does_not_store_this_process_s_addresses():
    model = onnxjit.compile(LOOP).as_njit()
    with pytest.warns(NumbaWarning, match="Cannot cache"):
        globals()["_model"] = model
        numba.njit(_double, cache=True)(np.float32([1]))


def _double(x):
    return _model(x, 1)  # noqa: F821


def test_a_host_step_is_named():
    nodes = [
        helper.make_node("Neg", ["X"], ["p"]),
        ml_node("ZipMap", ["p"], classlabels_int64s=[0]),
    ]
    with pytest.raises(onnxjit.UnsupportedError, match=r"(?s)ZipMap 'Y'.*outputs="):
        onnxjit.compile(chain(nodes, normal(1, 1), "Y")).as_njit()
    with pytest.raises(onnxjit.UnsupportedError, match="float16"):
        onnxjit.compile(parse("(float16[N] x) => (y) { y = Neg(x) }")).as_njit()
