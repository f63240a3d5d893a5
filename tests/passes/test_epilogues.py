import pytest

from onnxjit.passes.epilogues import fuse_epilogues
from tests.support.models import normal, parse
from tests.support.passes import after, assert_prints, kinds


def test_bias_and_activation_join_the_product():
    model = parse(
        "(float[N, 5] x) => (y) { p = Gemm(x, w, b) y = Relu(p) }", w=normal(5, 8), b=normal(8)
    )
    assert_prints(
        after(fuse_epilogues, model, normal(3, 5)),
        """
        graph(%0: float32[N, 5]):
          %1: float32[N, 8] = matmul(%0, <float32[5, 8]>) { max(product[i0, i1] + <float32[8]>[i1], 0.0) }
          return %1
        """,  # noqa: E501
    )


@pytest.mark.parametrize(("outputs", "last"), [("y, p", "Relu"), ("y", "Transpose")])
def test_a_product_that_is_needed_whole_stays(outputs, last):
    model = parse(f"(float[5, 5] x) => ({outputs}) {{ p = MatMul(x, x) y = {last}(p) }}")
    assert kinds(after(fuse_epilogues, model, normal(5, 5))) == ["MatMul", "Map"]
