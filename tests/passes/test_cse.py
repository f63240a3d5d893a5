import numpy as np

from onnxjit.passes.cse import eliminate_common_subexpressions
from tests.support.models import normal, parse
from tests.support.passes import after, assert_prints, kinds

MODEL = "(float[N] x) => (y) { p = Div(x, a) q = Div(x, b) y = Max(p, q) }"


def test_equal_nodes_on_equal_constants_merge():
    assert_prints(
        after(
            eliminate_common_subexpressions,
            parse(MODEL, a=np.float32(2), b=np.float32(2)),
            normal(3),
        ),
        """
        graph(%0: float32[N]):
          %1: float32[N] = map { %0[i0] / <2.0> }
          %2: float32[N] = map { max(%1[i0], %1[i0]) }
          return %2
        """,
    )


def test_the_two_zeros_differ():
    model = parse(MODEL, a=np.float32(0.0), b=np.float32(-0.0))
    assert kinds(after(eliminate_common_subexpressions, model, normal(3))) == ["Map"] * 3
