import numpy as np
import pytest
from onnx import helper

import onnxjit
from onnxjit.ir.types import BOOL
from tests.support.models import optimized
from tests.support.tables import Pipeline


@pytest.fixture(scope="module")
def guarded():
    """Its even columns must not be NaN, and its odd ones must be small once they are scaled."""
    p = Pipeline(rows=5)
    columns, flags = [p.number() for _ in range(8)], []
    for number, x in enumerate(columns):
        size = p.node("Abs", p.node("Div", x, np.float32(number)))
        small = p.node("LessOrEqual", size, np.float32(100))
        flags.append(p.node("Not", small) if number % 2 else p.node("IsNaN", x))
    reasons = [f"column {number} is bad" for number in range(8)]
    p.node("Refuse", columns[0], p.join(*flags), domain="onnxjit", reasons=reasons)
    model = p.model()
    model.opset_import.append(helper.make_opsetid("onnxjit", 1))
    return model, p.inputs


def test_flags_are_never_stored(guarded):
    nodes = optimized(guarded[0]).nodes
    assert len(nodes) <= 6 and all(v.dtype != BOOL for node in nodes for v in node.outputs)


def test_the_first_bad_column_of_the_first_bad_row_is_named(guarded):
    function, inputs = onnxjit.compile(guarded[0]), np.array(guarded[1])
    np.testing.assert_array_equal(function(*inputs), inputs[0])
    inputs[0, 4] = np.nan
    for column, value in (6, np.nan), (3, 301), (2, np.nan):
        inputs[column, 2] = value
        with pytest.raises(onnxjit.InputError, match=f"In row 2, column {column} is bad"):
            function(*inputs)
