import numpy as np
import pytest

import onnxjit
from onnxjit.ir.graph import symbols
from onnxjit.ir.printer import show
from onnxjit.passes.pipeline import optimize
from onnxjit.passes.scalers import fold_scalers
from tests.support.models import chain, lowered, ml_node, normal, parse
from tests.support.passes import after

WEIGHTS = normal(3)


def scaled_regression(offset, scale):
    scaler = ml_node("Scaler", outputs=["Z"], offset=offset, scale=scale)
    linear = ml_node("LinearRegressor", ["Z"], coefficients=WEIGHTS.tolist())
    x = np.float32(normal(200, 3) / scale + offset)
    return chain([scaler, linear], x, ["Y"]), x


def test_the_scale_folds_and_the_offset_stays():
    model, x = scaled_regression([1.0, -2.0, 0.0], [2.0, 0.5, 1.0])
    subtraction, product = after(fold_scalers, model, x, atol=2e-6).nodes
    assert subtraction.op.body.op == "sub"
    np.testing.assert_allclose(product.inputs[1].array.ravel(), WEIGHTS * [2, 0.5, 1])


@pytest.mark.parametrize("columns", [1, 20])
@pytest.mark.parametrize(
    "steps",
    [
        "gap = Sub(x, level) z = Div(gap, level)",
        "down = Neg(level) gap = Add(down, x) z = Div(gap, level)",
        "z = ai.onnx.ml.Scaler<offset=[101325.0], scale=[0.00000986923]>(x)",
        "v = Mul(level, level) z = BatchNormalization(x, one, zero, level, v)",
    ],
    ids=["Sub", "Add", "Scaler", "BatchNormalization"],
)
def test_small_differences_around_a_large_level_survive(steps, columns):
    level, w = np.full(8, 101325, np.float32), normal(8, columns)
    constants = {"level": level, "w": w, "one": level / level, "zero": 0 * level}
    model = parse(f"(float[N, 8] x) => (y) {{ {steps} y = MatMul(z, w) }}", **constants)
    x = level + normal(30, 8)
    want = (x.astype(float) - level) / level @ w
    np.testing.assert_allclose(onnxjit.compile(model)(x), want, atol=1e-5 * np.abs(want).max())


def test_weights_that_would_underflow_are_left():
    model, x = scaled_regression([0.0] * 3, [1.0, 1.0, 1.0])
    model.graph.node[0].attribute[1].floats[0] = 1e-42
    assert [node.op.body.op for node in after(fold_scalers, model, x).nodes[:2]] == ["sub", "mul"]


def test_strict_precision_keeps_the_scale():
    model, _ = scaled_regression([1.0, -2.0, 0.0], [2.0, 0.5, 1.0])
    for strict in False, True:
        graph = lowered(model)
        graph = optimize(graph, symbols(*graph.inputs), strict)
        assert show(graph).count(" * ") == 1 + strict


@pytest.mark.parametrize(("columns", "count"), [([2, 0, 3, 1], 1), ([2, 0, 2, 1], 2)])
def test_a_new_order_of_the_columns_folds(columns, count):
    text = "(float[N, 4] x) => (y) { p = Gather<axis = 1>(x, columns) y = MatMul(p, w) }"
    model = parse(text, columns=columns, w=normal(4, 3))
    assert len(after(fold_scalers, model, normal(5, 4), rtol=1e-6).nodes) == count
