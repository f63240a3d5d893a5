from onnxjit.passes.shapes import infer_shapes
from tests.support.models import normal, parse
from tests.support.passes import after, assert_prints


def test_sizes_that_must_agree_become_one():
    model = parse(
        "(float[N, 3] a, float[M, K] b) => (y) { c = Add(a, b) y = Concat<axis=0>(c, b) }"
    )
    assert_prints(
        after(infer_shapes, model, normal(2, 3), normal(2, 3)),
        """
        graph(%0: float32[N, 3], %1: float32[N, 3]):
          %2: float32[N, 3] = map { %0[i0, i1] + %1[i0, i1] }
          %3: float32[2 * N, 3] = concat(%2, %1) axis 0
          return %3
        """,
    )


def test_a_size_fixed_by_weights_makes_a_shape_constant():
    model = parse("(float[1, K] x) => (y, s) { s = Shape(x) y = MatMul(x, w) }", w=normal(5, 3))
    assert after(infer_shapes, model, normal(1, 5)).outputs[1].array.tolist() == [1, 5]


def test_shape_arithmetic_leaves_no_node():
    model = parse(
        """(float[B, S, 12] x) => (y) {
            s = Shape(x) b = Gather(s, zero) n = Gather(s, one) m = Mul(b, n)
            u = Unsqueeze(m, axes) t = Concat<axis=0>(u, rest) y = Reshape(x, t)
        }""",
        zero=0,
        one=1,
        axes=[0],
        rest=[-1, 4],
    )
    assert_prints(
        after(infer_shapes, model, normal(2, 5, 12)),
        """
        graph(%0: float32[B, S, 12]):
          %1: float32[B * S, 3, 4] = reshape(%0)
          return %1
        """,
    )
