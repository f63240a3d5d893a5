import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from onnxjit.ir.readings import readings
from onnxjit.ir.types import FLOAT32
from tests.support.effort import examples


@examples(200)
@given(st.lists(st.tuples(st.sampled_from([0, 3, 9]), st.integers(-3, 3), st.booleans())))
def test_nan_keeps_its_way_in_the_fewest_readings(tests):
    feature, threshold, right = np.array(tests, np.int64).reshape(-1, 3).T
    read = readings(feature, threshold, right == 1, FLOAT32)
    assert (read.feature[read.of_threshold] == feature).all()
    assert ((read.nan_key[read.of_threshold] > threshold) == right).all()
    for number in set(feature):
        ours = feature == number
        one_serves = any(((key > threshold[ours]) == right[ours]).all() for key in range(-3, 5))
        assert (read.feature == number).sum() == (1 if one_serves else 2)
