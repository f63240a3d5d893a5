import numba
import numpy as np
import pytest

import onnxjit
from onnxjit.ir.host.custom import DEFINITIONS
from tests.support.models import host_steps, normal, parse

X = normal(5, 3)
MODEL = parse("(float[N, 3] x) => (y) { [odd] t = mine.Op(x) y = Add(t, t) }")


@pytest.fixture(autouse=True)
def restore_the_registry():
    before = dict(DEFINITIONS)
    yield
    DEFINITIONS.clear()
    DEFINITIONS.update(before)


def compiled(function, model=MODEL, **options):
    assert onnxjit.custom_op("mine", "Op", **options)(function) is function
    return onnxjit.compile(model)


def test_shapes_are_learnt_at_the_call_and_the_rest_is_compiled():
    function = compiled(lambda x: x[x[:, 0] > 0].T)
    for x in X, -X, X[:0]:
        np.testing.assert_array_equal(function(x), 2 * x[x[:, 0] > 0].T)
    assert "kernel" in function.explain().partition("graph_break")[2]


def test_attributes_omitted_inputs_and_several_outputs():
    def op(x, missing, z, *, times, names, scale=1.0):
        assert missing is None
        return x * times * scale + z, np.array(names)

    text = '(float[N, 3] x) => (y, s) { y, s = mine.Op<times = 3, names = ["a", "b"]>(x, "", x) }'
    y, names = compiled(op, parse(text))(X)
    np.testing.assert_allclose(y, 4 * X, rtol=1e-6)
    assert names.dtype == object and names.tolist() == ["a", "b"]


def test_infer_lets_everything_compile_at_once():
    def infer(x):
        return (2 * x.shape[0], None), x.dtype

    function = compiled(lambda x: np.vstack([x, x]).astype(float), infer=infer)
    assert function.outputs[0].shape[0] == "2 * N" and len(host_steps(function)) == 1
    for x in X, X[:2]:
        np.testing.assert_array_equal(function(x), 2 * np.vstack([x, x]), strict=True)


def test_a_numba_function():
    @numba.njit
    def op(x, power=1):
        return x**power

    model = parse("(float[N, 3] x) => (y) { y = mine.Op<power = 2>(x) }")
    np.testing.assert_allclose(compiled(op, model, infer=lambda x, power: x)(X), X * X)


def test_the_function_can_reach_neither_inputs_nor_outputs():
    kept = np.zeros(3, np.float32)

    def op(x):
        x[:] = 0
        kept[:] += 1
        return kept

    function, x = compiled(op, parse("(float[N, 3] x) => (y) { y = mine.Op(x) }")), X.copy()
    assert [y[0] for y in [function(x), function(x)]] == [1, 2]
    np.testing.assert_array_equal(x, X)


@pytest.mark.parametrize(
    ("function", "infer", "message"),
    [
        (lambda x: (x, x), None, "gave 2 outputs, but the node has 1"),
        (lambda x: None, None, "gave None, not an array"),
        (lambda x: x[1:], lambda x: x, r"shape \(4, 3\), but infer said float32 of shape \(5, 3\)"),
        (lambda x: x.ravel(), lambda x: x, r"shape \(15,\)"),
        (lambda x: x, lambda x: (x.shape, np.int64), "is float32 .* said int64"),
        (lambda x: x, lambda x: [x, x], "infer gave 2 outputs"),
        (lambda x: x, lambda x: 3, "infer gave 3, not"),
        (lambda x, y: x, None, "do not fit its function"),
    ],
)
def test_a_broken_promise_names_the_node(function, infer, message):
    with pytest.raises(onnxjit.ModelError, match=f"Op 'odd'.*{message}"):
        compiled(function, infer=infer)(X)


def test_the_functions_own_errors_pass_through():
    with pytest.raises(np.linalg.LinAlgError) as caught:
        compiled(np.linalg.inv)(X)
    assert "Op 'odd'" in caught.value.__notes__[0]


@pytest.mark.parametrize("key", [("mine", "Op"), ("ai.onnx", "Relu"), ("", "Shrink")])
def test_a_name_is_taken_once(key):
    compiled(np.abs)
    with pytest.raises(onnxjit.InputError, match="overwrite=True"):
        onnxjit.custom_op(*key)(np.abs)


def test_overwriting_leaves_compiled_functions_alone():
    model = parse("(float[N, 3] x) => (y) { t = mine.Op(x) y = Relu(t) }")
    first = compiled(np.negative, model)
    onnxjit.custom_op("", "Relu", overwrite=True)(np.square)
    np.testing.assert_array_equal(first(X), np.maximum(-X, 0))
    np.testing.assert_array_equal(onnxjit.compile(model)(X), X * X)
