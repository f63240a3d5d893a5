import numpy as np

from onnxjit.passes.thresholds.bins import bin_thresholds
from tests.support import forests
from tests.support.forests import Branch, Leaf
from tests.support.models import chain
from tests.support.passes import after


def bins(mode, values, nan_true=lambda n: False):
    trees = [
        Branch(0, mode, value, nan_true(n), Leaf({0: n + 1.0}), Leaf({0: 0.0}))
        for n, value in enumerate(values)
    ]
    x = forests.probes(np.random.default_rng(0), values, 500, 1, np.float32)
    return after(bin_thresholds, chain([forests.regressor(trees)], x, ["Y"]), x).nodes[0].op.bins


def test_a_column_holds_255_distinct_thresholds():
    assert len(bins("LEQ", [*range(255)] * 2).bin_feature) == 1
    assert len(bins("LEQ", range(256)).bin_feature) == 2


def test_each_direction_of_nan_has_a_column():
    assert len(bins("GT", range(9), lambda n: n % 2 == 0).bin_feature) == 2
    assert len(bins("GT", [1, 1], lambda n: n == 0).bin_feature) == 2


def test_nan_that_goes_where_a_number_would_needs_no_second_column():
    assert len(bins("LEQ", range(9), lambda n: n >= 4).bin_feature) == 1
    assert len(bins("LEQ", range(600), lambda n: n >= 300).bin_feature) == 3


def test_a_plane_holds_eight_members_of_which_nan_may_be_one():
    assert len(bins("EQ", range(8)).plane_feature) == 1
    assert len(bins("EQ", range(8), lambda n: n == 3).plane_feature) == 2
