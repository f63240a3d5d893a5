from onnxjit.passes.narrow_products import loop_narrow_products
from tests.support.models import normal, parse
from tests.support.passes import after, assert_prints, kinds

MODEL = "(float[N, 50] x) => (y) { y = MatMul(x, w) }"


def test_two_columns_become_dot_products():
    assert_prints(
        after(loop_narrow_products, parse(MODEL, w=normal(50, 2)), normal(4, 50), atol=1e-5),
        """
        graph(%0: float32[N, 50]):
          %1: float32[N, 2] = reduce add over [50] { %0[i0, i2] * <float32[2, 50]>[i1, i2] }
          return %1
        """,
    )


def test_an_offset_is_subtracted_within_the_dot_products():
    model = parse(
        "(float[N, 50] x) => (y) { z = Sub(x, m) y = MatMul(z, w) }", m=normal(50), w=normal(50, 2)
    )
    assert kinds(after(loop_narrow_products, model, normal(4, 50), atol=1e-5)) == ["Reduce"]


def test_wider_products_stay():
    model = parse(MODEL, w=normal(50, 10))
    assert kinds(after(loop_narrow_products, model, normal(4, 50))) == ["MatMul"]


def test_a_convolution_with_one_output_becomes_a_sum_over_its_window():
    model = parse(
        """(float[N, 3, H, W] x) => (y) {
            y = Conv<pads=[0, 2, 0, 1], strides=[2, 1], dilations=[1, 2]>(x, w)
        }""",
        w=normal(1, 3, 2, 3),
    )
    graph = after(loop_narrow_products, model, normal(2, 3, 7, 6), atol=1e-5)
    assert kinds(graph) == ["Map", "Map", "Map", "Concat", "Reduce", "Reshape"]
