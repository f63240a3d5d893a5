import pytest

from onnxjit.ir import expr, sizes
from onnxjit.ir.graph import Graph, Node, Value
from onnxjit.ir.loops import Map
from onnxjit.ir.sizes import Symbol
from onnxjit.ir.types import FLOAT32, FLOAT64, TensorType
from onnxjit.ir.verifier import InvalidGraph, verify

ROW, COLUMN = sizes.axes(2)
X, Y = Value(TensorType(FLOAT32, (4,))), Value(TensorType(FLOAT32, (4,)))


def copy(operand=0, dtype=FLOAT32, indices=(ROW,), source=X, shape=(4,)):
    return Node(Map(shape, expr.load(operand, dtype, indices).cast(FLOAT32)), (source,), (Y,))


@pytest.mark.parametrize(
    ("nodes", "complaint"),
    [
        ([], "not yet defined"),
        ([copy(source=Y)], "not yet defined"),
        ([copy(), copy()], "again"),
        ([copy(shape=(5,))], "should give"),
        ([copy(operand=1)], "no operand 1"),
        ([copy(dtype=FLOAT64)], "loads float64"),
        ([copy(indices=(ROW, ROW))], "2 indices"),
        ([copy(indices=(COLUMN,))], "does not loop over"),
        ([copy(indices=(ROW + sizes.of(Symbol("K")),))], r"unbound \[K\]"),
    ],
)
def test_faults_are_found(nodes, complaint):
    verify(Graph((X,), (copy(),), (Y,)))
    with pytest.raises(InvalidGraph, match=complaint):
        verify(Graph((X,), tuple(nodes), (Y,)))
