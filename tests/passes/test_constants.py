import numpy as np

from onnxjit.passes.constants import fold_constants
from tests.support.models import normal, parse
from tests.support.passes import after, assert_prints, kinds


def test_work_on_weights_is_done_once():
    model = parse(
        "(float[N, 40] x) => (y) { e = Exp(w) y = Gemm<transB=1>(x, e) }", w=normal(30, 40)
    )
    assert_prints(
        after(fold_constants, model, normal(2, 40)),
        """
        graph(%0: float32[N, 40]):
          %1: float32[N, 30] = matmul(%0, <float32[40, 30]>) { product[i0, i1] }
          return %1
        """,
    )


def test_a_constant_that_would_swell_stays_a_loop():
    model = parse("() => (y) { y = ConstantOfShape(shape) }", shape=[2000, 2000])
    assert kinds(after(fold_constants, model)) == ["Map"]


def test_folding_goes_on_inside_a_loop():
    text = """(int64 n, float[N, 30] x) => (y) {
        e = Exp(w)
        y = Loop(n, , x) <body = b (i, go, a) => (go, c) { t = Transpose(e) c = MatMul(a, t) }>
    }"""
    graph = after(fold_constants, parse(text, w=normal(30, 30)), np.array(2), normal(2, 30))
    assert kinds(graph) == ["Loop"] and kinds(graph.nodes[0].op.body) == ["MatMul"]
