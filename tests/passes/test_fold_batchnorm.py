import numpy as np
import pytest

import onnxjit
from onnxjit.passes.fold_batchnorm import fold_batchnorm
from tests.support.models import normal, parse
from tests.support.passes import after, kinds

WEIGHTS = {"w": normal(4, 4, 2), "scale": normal(4, 1)}
LAYERS = "c = Conv(x, w) n = Mul(c, scale) d = Conv(n, w) y = Div(d, scale)"


def folded(outputs):
    model = parse(f"(float[N, 4, 9] x) => ({outputs}) {{ {LAYERS} }}", **WEIGHTS)
    return after(fold_batchnorm, model, normal(2, 4, 9), rtol=1e-5, atol=1e-5)


def test_each_scale_folds_into_the_product_before_it():
    assert kinds(folded("y")) == ["Map", "Conv", "Conv", "Map"]


def test_a_product_that_is_read_elsewhere_keeps_its_weights():
    graph = folded("y, d")
    second = [node for node in graph.nodes if type(node.op).__name__ == "Conv"][1]
    np.testing.assert_array_equal(second.inputs[1].array, WEIGHTS["w"].transpose(2, 1, 0))


@pytest.mark.parametrize(
    "steps",
    [
        "gap = Sub(p, level) y = Div(gap, level)",
        "v = Mul(level, level) y = BatchNormalization(p, one, zero, level, v)",
        "gap = Sub(p, level) moved = Add(gap, small) y = Div(moved, level)",
    ],
    ids=["Sub", "BatchNormalization", "two offsets"],
)
def test_small_differences_around_a_large_level_survive(steps):
    """The product only reorders the columns, so it rounds nothing itself."""
    level, w = np.full(8, 101325, np.float32), np.eye(8, dtype=np.float32)[::-1]
    constants = {"level": level, "one": level / level, "zero": 0 * level, "small": level / 1e8}
    model = parse(f"(float[N, 8] x) => (y) {{ p = MatMul(x, w) {steps} }}", w=w, **constants)
    x = level + normal(30, 8)
    want = (x[:, ::-1].astype(float) - level + constants["small"] * ("small" in steps)) / level
    np.testing.assert_allclose(onnxjit.compile(model)(x), want, atol=1e-5 * np.abs(want).max())
