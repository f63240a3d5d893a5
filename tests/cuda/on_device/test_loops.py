import numpy as np
import pytest

from onnxjit.codegen.cuda import loops
from tests.support.gpu import assert_matches_cpu, every_scalar_function, several_kinds_of_step
from tests.support.models import normal, parse, single
from tests.support.tables import Pipeline


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """The simulator's time goes with the number of threads."""
    monkeypatch.setattr(loops, "THREADS", 32)


@pytest.mark.parametrize(
    ("dtype", "count"), [("float32", 8), ("float64", 7), ("int8", 8), ("uint32", 7), ("int64", 8)]
)
def test_every_scalar_function(dtype, count):
    assert_matches_cpu(*every_scalar_function(dtype, count), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("shape", "strategy"),
    [((5, 7), "a result"), ((4, 7), "a result"), ((41, 8), "4 results"), ((0, 8), "")],
)
def test_a_broadcast(shape, strategy):
    model = parse("(float[N, M] x, float[M] b) => (y) { s = Add(x, b) y = Relu(s) }")
    assert_matches_cpu(model, normal(*shape), normal(shape[1]), strategy=strategy)


def test_a_quad_does_not_span_axes_that_are_read_apart():
    text = "(float[N, 2, 2] x) => (y) { r = Slice(x, s, e, one, s) y = Sub(r, x) }"
    assert_matches_cpu(parse(text, s=[-1], e=[-3], one=[1]), normal(3, 2, 2))


def test_an_empty_stage_among_rows():
    text = """(float[N, 40] x) => (y) {
        s = Softmax(x) none = Slice(s, zero, zero, one) e = Exp(none) y = Concat<axis=1>(s, e)
    }"""
    assert_matches_cpu(parse(text, zero=[0], one=[1]), normal(2, 40))


@pytest.mark.parametrize("width", [3, 4])
def test_slices_transposes_and_joins(width):
    text = """(float[N, 12] x) => (y, z) {
        a = Slice(x, s, e, one) b = Exp(x) y = Concat<axis=1>(a, b, a) z = Transpose(y)
    }"""
    assert_matches_cpu(parse(text, s=[1], e=[1 + width], one=[1]), normal(8, 12))


@pytest.mark.parametrize(
    ("kind", "shape", "axes", "strategy"),
    [
        ("ReduceSum", (3, 9, 5), [1], "a result a thread"),
        ("ReduceProd", (2, 67), [1], "32 threads a result"),
        ("ReduceMin", (3, 2, 101), [0, 2], "128 threads a result"),
        ("ReduceMean", (3, 0), [0], ""),
        ("ReduceSum", (3, 0), [1], ""),
    ],
)
def test_reductions(kind, shape, axes, strategy):
    model, feed = single(kind, normal(*shape), np.array(axes), constant=[1])
    assert_matches_cpu(model, *feed, strategy=strategy)


def test_a_maximum_keeps_a_nan_from_any_thread():
    x = normal(3, 70)
    x[0, 0] = x[1, 69] = np.nan
    model, feed = single("ReduceMax", x, np.array([1]), constant=[1])
    assert np.isnan(assert_matches_cpu(model, *feed)(x)).ravel().tolist() == [True, True, False]


def test_a_very_long_sum_takes_two_rounds(monkeypatch):
    monkeypatch.setattr(loops, "LONGEST_ROUND", 256)
    model = parse("(float[N, M] x) => (y) { y = ReduceSum(x) }")
    assert assert_matches_cpu(model, normal(7, 43)).explain().count("reduce") == 2


@pytest.mark.parametrize(
    ("width", "strategy"), [(5, "reduce"), (37, "32 threads a row"), (300, "128 threads a row")]
)
def test_softmax_and_normalisation(width, strategy):
    text = "(float[N, M] x, float[M] g) => (y) { n = LayerNormalization(x, g) y = Softmax(n) }"
    assert_matches_cpu(parse(text), normal(2, width), normal(width), strategy=strategy)


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("MaxPool", {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
        ("AveragePool", {"kernel_shape": [2, 3], "ceil_mode": 1, "strides": [2, 2]}),
        ("GlobalAveragePool", {}),
    ],
)
def test_pooling(kind, attributes):
    model, feed = single(kind, normal(2, 4, 5, 7), **attributes)
    assert_matches_cpu(model, *feed)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode):
    scales = np.float32([1, 1, 2, 1.5])
    model, feed = single("Resize", normal(1, 2, 3, 5), None, scales, constant=[2], mode=mode)
    assert_matches_cpu(model, *feed)


@pytest.mark.parametrize("case", list(several_kinds_of_step()))
def test_other_steps(case):
    assert "host" not in assert_matches_cpu(*case).explain()


def test_categories_are_looked_up():
    p = Pipeline(rows=5)
    hot = [p.one_hot(3 + n, is_text=n < 2, zeros=n % 2) for n in range(4)]
    p.node("MatMul", p.join(p.number(), *hot), p.normal(19, 2))
    assert_matches_cpu(p.model(), *p.inputs)
