"""Operators on integers whose arithmetic leaves the type on the way to the result."""

import math
from fractions import Fraction

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support.models import assert_node_matches_peer, assert_same, run_node, single


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_a_mean_whose_sum_overflows(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.random.default_rng(0).integers(low, high, (40, 130), dtype, endpoint=True)
    x[0], x[1], x[2, 1:], x[2, 0] = low, high, high, high - 1
    want = [math.trunc(Fraction(sum(row), len(row))) for row in x.tolist()]
    got = run_node("ReduceMean", x, axes=[1], keepdims=0, opset=13)
    assert_same([got], [np.array(want, dtype)])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_scattered_mean_whose_sum_overflows(dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (7, 20), dtype)
    got = run_node("ScatterND", x[:1], np.zeros((6, 1), np.int64), x[1:], reduction="mean")
    assert got.tolist() == [[sum(column) // 7 for column in x.T.tolist()]]


def test_other_averages_whose_sums_overflow():
    x = np.uint8([[[200, 250, 254]]])
    assert run_node("AveragePool", x, kernel_shape=[2]).tolist() == [[[225, 252]]]
    assert run_node("Mean", x, np.uint8(250)).tolist() == [[[225, 250, 252]]]


def test_a_fractional_factor_of_a_product_truncates_once():
    a, b, c = np.int32([[60001, 3]]), np.int32([[60001], [2]]), np.int32([1])
    want = (0.5 * (a.astype(float) @ b) + 0.5 * c).astype(np.int32)
    assert_same([run_node("Gemm", a, b, c, alpha=0.5, beta=0.5)], [want])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint64, np.float32])
def test_shrink_keeps_the_fractions_of_its_attributes(dtype):
    x = np.array([0, 1, 2, 3, 4, 127, -1, -2, -3, -100][: 6 if np.dtype(dtype).kind == "u" else 10])
    assert_node_matches_peer("Shrink", x.astype(dtype), lambd=1.5, bias=0.5)


def test_shrink_is_exact_past_the_precision_of_floats():
    x = np.int64([2**62 + 1, -(2**62) - 1, 5])
    assert run_node("Shrink", x, lambd=5.0, bias=2.0).tolist() == [2**62 - 1, 1 - 2**62, 0]


@pytest.mark.parametrize(
    ("dtype", "mode"), [(np.uint8, "linear"), (np.int8, "cubic"), (np.uint32, "cubic")]
)
def test_resizing_rounds_and_saturates(dtype, mode):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([[low] * 4 + [high] * 5 + [7, 100]], dtype)
    options = {"constant": [3], "mode": mode, "antialias": 1}
    model, _ = single("Resize", x.astype(float), None, None, np.int64([1, 17]), **options)
    (real,) = ReferenceEvaluator(model).run(None, {"x0": x.astype(float)})
    got = run_node("Resize", x, None, None, np.int64([1, 17]), **options)
    assert got.dtype == dtype and (got.min(), got.max()) == (low, high)
    # The reference holds a cubic's coefficients in float32.
    np.testing.assert_allclose(got, real.clip(low, high), rtol=0, atol=0.5 + 1e-6 * high)


def test_a_flat_image_stays_flat():
    x, grid = np.full((1, 1, 3, 3), 255, np.uint8), np.random.default_rng(0).uniform(-1, 1, 200)
    grid = grid.astype(np.float32).reshape(1, 10, 10, 2)
    assert (run_node("GridSample", x, grid, mode="cubic", padding_mode="border") == 255).all()
    assert (run_node("Upsample", x, scales=[1, 1, 1, 7.0], mode="linear", opset=7) == 255).all()


def test_an_extrapolation_value_saturates():
    inputs = np.uint8([9, 9]), np.float32([0, 2]), None, np.int64([3])
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": -1.0}
    assert run_node("Resize", *inputs, constant=[1, 3], **options).tolist() == [9, 9, 0]
