import numpy as np

from onnxjit.passes.thresholds.sets import merge_set_tests
from tests.support.forests import Branch, Leaf, regressor
from tests.support.models import chain
from tests.support.passes import after, assert_prints

X = np.float32([[a, b] for a in [*range(-1, 12), 3.5, np.nan] for b in (0, 3)])
INSIDE, OUTSIDE = Leaf({0: 1.0}), Leaf({0: 2.0})


def merged(tree):
    return after(merge_set_tests, chain([regressor([tree])], X, ["Y"]), X)


def test_a_chain_becomes_one_test():
    tree = OUTSIDE
    for member in range(10):
        tree = Branch(0, "EQ", member, member == 4, INSIDE, tree)
    assert_prints(
        merged(tree),
        """
        graph(%0: float32[N, 2]):
          %1: float64[N, 1] = forest(%0) add of 1 trees, 1 tests as thresholds
          %2: float32[N, 1] = map { float32(%1[i0, 0]) }
          return %2
        """,
    )


def test_links_that_differ_stay_apart():
    last = Branch(0, "EQ", 3, False, INSIDE, OUTSIDE)
    other_feature = Branch(1, "EQ", 0, False, INSIDE, last)
    other_outcome = Branch(0, "EQ", 1, False, Leaf({0: 5.0}), last)
    entered_midway = Branch(1, "LT", 1, False, last, Branch(0, "EQ", 1, False, INSIDE, last))
    for tree, tests in (other_feature, 2), (other_outcome, 2), (entered_midway, 3):
        assert len(merged(tree).nodes[0].op.trees.feature) == tests
