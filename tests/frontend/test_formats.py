"""The narrow types, against ml_dtypes and NumPy."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import onnxjit
from tests.support.models import host_steps, normal, parse, run_node

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = "bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float4_e2m1fn"
FLOATS = [np.dtype(np.float16), *(np.dtype(getattr(ml_dtypes, name)) for name in NAMES.split())]


def cast(x, dtype):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return run_node("Cast", x, to=to, saturate=0, opset=25)


def every(dtype):
    return np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_value_widens(dtype):
    np.testing.assert_array_equal(cast(every(dtype), np.float32), every(dtype).astype(np.float32))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_rounding_at_and_beside_every_tie(dtype):
    values = np.unique(every(dtype).astype(np.float64))
    values = values[np.isfinite(values)]
    ties = np.float32((values[1:] + values[:-1]) / 2)
    x = np.float32([*values, *ties, *np.nextafter(ties, np.inf), *np.nextafter(ties, -np.inf)])
    x = np.float32([*x, 2 * values[-1], np.inf, -np.inf, -0.0, 1e-45])
    got, want = cast(x, dtype).astype(np.float32), x.astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(*(np.signbit(y[y == 0]) for y in (got, want)))


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2"])
def test_small_integers_wrap(name):
    x, dtype = np.arange(-20, 20, dtype=np.int32), getattr(ml_dtypes, name)
    np.testing.assert_array_equal(cast(cast(x, dtype), np.int32), np.int32(x.astype(dtype)))


def test_strict_rounds_after_each_operator_and_the_default_only_at_the_end():
    model = parse("(float16[N] x) => (y) { a = Mul(x, x) b = Add(a, x) y = Sub(b, a) }")
    x = np.float16(normal(100) * 20)
    wide = np.float32(x)
    np.testing.assert_array_equal(onnxjit.compile(model, precision="strict")(x), x * x + x - x * x)
    want = np.float16(wide * wide + wide - wide * wide)
    np.testing.assert_allclose(onnxjit.compile(model)(x), want, rtol=1e-3, strict=True)


def test_a_float16_network_runs_in_kernels():
    w, x = np.float16(normal(40, 24)), np.float16(normal(7, 40))
    model = parse("(float16[N, 40] x) => (y) { a = MatMul(x, w) y = Softmax(a) }", w=w)
    function, powers = onnxjit.compile(model), np.exp(np.float64(x) @ np.float64(w))
    want = np.float16(powers / powers.sum(1, keepdims=True))
    np.testing.assert_allclose(function(x), want, rtol=1e-3, atol=1e-7, strict=True)
    assert not host_steps(function)
