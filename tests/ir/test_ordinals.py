import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from onnxjit.ir import ordinals
from onnxjit.ir.types import FLOAT32

DOUBLES = st.floats(allow_nan=False)


@given(DOUBLES, DOUBLES)
def test_order_is_kept(a, b):
    first, second = ordinals.ordinal(np.array([a, b]))
    assert (first < second, first == second) == (a < b, a == b)


@given(st.floats(allow_nan=False, width=32), DOUBLES)
def test_float32_against_a_float64_threshold(x, threshold):
    key = ordinals.ordinal(np.float32([x]))
    for bound in np.array([[threshold], [x], [np.nextafter(x, 0)]]):
        assert (key <= ordinals.at_most(bound, FLOAT32)) == (x <= bound)
        assert (key <= ordinals.below(bound, FLOAT32)) == (x < bound)
