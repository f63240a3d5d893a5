from onnxjit.passes.views import simplify_views
from tests.support.models import normal, parse
from tests.support.passes import after, assert_prints, kinds


def test_copies_that_move_nothing_become_one_reshape():
    model = parse(
        "(float[N, 1] x) => (y) { t = Transpose(x) s = ReduceSum(t, axes) y = Squeeze(s, axes) }",
        axes=[0],
    )
    assert_prints(
        after(simplify_views, model, normal(5, 1)),
        """
        graph(%0: float32[N, 1]):
          %1: float32[N] = reshape(%0)
          return %1
        """,
    )


def test_a_square_transpose_stays():
    model = parse("(float[3, 3] x) => (y) { y = Transpose(x) }")
    assert kinds(after(simplify_views, model, normal(3, 3))) == ["Map"]
