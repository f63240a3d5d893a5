import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxjit.passes.thresholds.canonical import canonicalize_thresholds
from tests.support import forests
from tests.support.models import chain
from tests.support.passes import after


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
@given(threshold=st.floats() | st.sampled_from(forests.AWKWARD), nan_true=st.booleans())
def test_each_comparison_is_kept(dtype, mode, threshold, nan_true):
    leaves = forests.Leaf({0: 1.0}), forests.Leaf({0: 2.0})
    tree = forests.Branch(0, mode, threshold, nan_true, *leaves)
    x = forests.probes(np.random.default_rng(0), [threshold], 60, 1, dtype)
    graph = after(
        canonicalize_thresholds, chain([forests.regressor([tree], doubles=True)], x, ["Y"]), x
    )
    assert graph.nodes[0].op.describe() == "add of 1 trees, 1 tests as thresholds"
    np.testing.assert_array_equal(graph.evaluate({}, x)[0], forests.walk([tree], x, 1))
