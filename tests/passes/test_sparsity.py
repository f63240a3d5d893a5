import numpy as np
import pytest

from onnxjit.passes.sparsity import mark_sparse_products
from tests.support.models import normal, parse
from tests.support.passes import after, assert_prints


def test_a_product_after_a_relu_is_marked():
    text = "(float[N, 5] x) => (y) { p = MatMul(x, v) r = Relu(p) y = MatMul(r, w) }"
    assert_prints(
        after(mark_sparse_products, parse(text, v=normal(5, 8), w=normal(8, 6)), normal(3, 5)),
        """
        graph(%0: float32[N, 5]):
          %1: float32[N, 8] = matmul(%0, <float32[5, 8]>) { max(product[i0, i1], 0.0) }
          %2: float32[N, 6] = matmul(%1, <float32[8, 6]>) sparse { product[i0, i1] }
          return %2
        """,
    )


@pytest.mark.parametrize(
    ("steps", "weight", "is_sparse"),
    [
        ("r = Clip(x, zero, six)", 1, True),
        ("a = Relu(x) b = Neg(x) c = Relu(b) r = Concat<axis=0>(a, c)", 1, True),
        ("a = Relu(x) r = Concat<axis=0>(a, x)", 1, False),
        ("r = Max(x, six)", 1, False),
        ("a = Relu(x) r = Add(a, six)", 1, False),
        ("r = Relu(x)", np.inf, False),
        ("r = Relu(x)", np.nan, False),
    ],
)
def test_what_counts(steps, weight, is_sparse):
    w = normal(5, 6)
    w[2, 3] = weight
    text = f"(float[N, 5] x) => (y) {{ {steps} y = MatMul(r, w) }}"
    model = parse(text, w=w, zero=np.float32(0), six=np.float32(6))
    assert after(mark_sparse_products, model, normal(3, 5)).nodes[-1].op.is_sparse == is_sparse
