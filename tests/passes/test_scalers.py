import numpy as np
import pytest

import onnxjit
from onnxjit.passes.scalers import fold_scalers
from tests.support.models import chain, ml_node, normal
from tests.support.passes import after

WEIGHTS = normal(3)


def scaled_regression(offset, scale):
    scaler = ml_node("Scaler", outputs=["Z"], offset=offset, scale=scale)
    linear = ml_node("LinearRegressor", ["Z"], coefficients=WEIGHTS.tolist())
    x = np.float32(normal(200, 3) / scale + offset)
    return chain([scaler, linear], x, ["Y"]), x


def test_an_ordinary_scaler_folds_whole():
    model, x = scaled_regression([1.0, -2.0, 0.0], [2.0, 0.5, 1.0])
    graph = after(fold_scalers, model, x, atol=2e-6)
    product, bias = graph.nodes
    assert product.inputs[0] is graph.inputs[0]
    np.testing.assert_allclose(product.inputs[1].array.ravel(), WEIGHTS * [2, 0.5, 1])
    np.testing.assert_allclose(bias.inputs[1].array, [WEIGHTS[1] - 2 * WEIGHTS[0]], rtol=1e-6)


@pytest.mark.parametrize(
    ("offset", "scale"),
    [([1.7e9, 0.0, 0.0], [1e-3, 2.0, 2.0]), ([0.5, 0.0, 0.0], [1.0, 1.0, 1.0])],
    ids=["a timestamp", "an unknown spread"],
)
def test_an_offset_that_may_dwarf_the_spread_is_subtracted_first(offset, scale):
    model, x = scaled_regression(offset, scale)
    subtraction, _ = after(fold_scalers, model, x, atol=2e-6).nodes
    assert subtraction.op.body.op == "sub"
    want = (x.astype(float) - np.float32(offset)) * np.float32(scale) @ WEIGHTS
    np.testing.assert_allclose(onnxjit.compile(model)(x).ravel(), want, atol=2e-6)


def test_weights_that_would_underflow_are_left():
    model, x = scaled_regression([0.0] * 3, [1.0, 1.0, 1.0])
    model.graph.node[0].attribute[1].floats[0] = 1e-42
    assert [node.op.body.op for node in after(fold_scalers, model, x).nodes[:2]] == ["sub", "mul"]


def test_strict_precision_keeps_the_scaler():
    model, _ = scaled_regression([1.0, -2.0, 0.0], [2.0, 0.5, 1.0])
    assert " - v" in onnxjit.compile(model, precision="strict").source
    assert " - v" not in onnxjit.compile(model).source
