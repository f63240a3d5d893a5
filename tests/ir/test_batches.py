import pytest

from onnxjit.ir.batches import batch_symbol
from tests.support.models import normal, optimized, parse


@pytest.mark.parametrize(
    ("body", "apart"),
    [
        ("p = MatMul(x, w) y = Softmax(p)", True),
        ("e = Exp(x) y = Concat<axis=1>(x, e)", True),
        ("y = CumSum(x, one)", True),
        ("y = CumSum(x, zero)", False),
        ("y = Softmax<axis=0>(x)", False),
        ("t = Transpose(x) g = MatMul(x, t) y = MatMul(g, x)", False),
        ("y = Trilu(x)", False),
        ("s = Size(x) n = Cast<to=1>(s) y = Div(x, n)", False),
        ("y = Slice(x, back, far, first, back)", False),
        ("i = ArgMax<axis=1, keepdims=0>(x) y = Gather(x, i)", False),
    ],
)
def test_only_independent_rows_may_be_cut_apart(body, apart):
    constants = {
        "w": normal(4, 20),
        "zero": 0,
        "one": 1,
        "first": [0],
        "back": [-1],
        "far": [-(2**62)],
    }
    graph = optimized(parse(f"(float[N, 4] x) => (y) {{ {body} }}", **constants))
    assert (batch_symbol(graph) is not None) == apart
