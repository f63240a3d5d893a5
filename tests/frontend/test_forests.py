"""What the tree operators do with their leaves: aggregates, transforms, labels and bad lists."""

import numpy as np
import pytest
from scipy import special

import onnxjit
from tests.support import forests
from tests.support.forests import Leaf, stump
from tests.support.models import assert_matches_peer, chain, ml_node, normal

SIDES = np.float32([[-1], [1]])


def classify(trees, x=SIDES, labels=(3, 8), **attributes):
    attributes |= forests.by_id(trees, "class")
    node = ml_node("TreeEnsembleClassifier", outputs="LS", classlabels_int64s=labels, **attributes)
    return onnxjit.compile(chain([node], x, "LS"))(x)


def regress(trees, x=SIDES, **attributes):
    return onnxjit.compile(chain([forests.regressor(trees, **attributes)], x, "Y"))(x)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_aggregates_and_transforms(aggregate, transform):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(20).tolist()

    def votes():
        return {int(rng.integers(3)): float(rng.standard_normal())}

    trees = [forests.grow(rng, 6, 4, ["LEQ", "GT"], values, votes) for _ in range(7)]
    trees += [Leaf({target: 0.125}) for target in range(3)]
    settings = {"aggregate_function": aggregate, "post_transform": transform}
    node = forests.regressor(trees, 4, base_values=[0.5, -1.0, 0.25, 0.0], **settings)
    assert_matches_peer(chain([node], normal(1, 4), "Y"), [normal(100, 4)], [normal(1, 4)])


@pytest.mark.parametrize("aggregate", ["SUM", "MIN"])
def test_a_target_with_no_vote_keeps_its_base_value(aggregate):
    settings = {"base_values": [0.5, 0.25], "aggregate_function": aggregate}
    y = regress([stump({0: 1.0}, {1: 2.0})], targets=2, **settings)
    assert y.tolist() == [[1.5, 0.25], [0.5, 2.25]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_probit_is_the_inverse_normal(dtype):
    p = np.array([0, 1e-30, 0.001, 0.024, 0.025, 0.3, 0.5, 0.9, 0.999, 1, 1.5], dtype)
    trees = [stump({n: float(value)}, {n: 0.0}) for n, value in enumerate(p)]
    x = np.zeros((1, 1), dtype)
    node = forests.ensemble(trees, len(p), dtype, post_transform=4)
    got = onnxjit.compile(chain([node], x, "Y", ml=5))(x)
    np.testing.assert_allclose(got[0], special.ndtri(p), rtol=2e-9 + 2 * np.finfo(dtype).eps)


def test_small_leaves_count_after_a_large_one():
    trees = [Leaf({0: 1e6}), *(stump({0: 0.01}, {0: -0.02}) for _ in range(1000))]
    for x in SIDES, np.tile(SIDES, (300, 1)):
        np.testing.assert_array_equal(regress(trees, x)[:2, 0], [1e6 + 10, 1e6 - 20])


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32])
def test_scores_are_float32_for_any_input(dtype):
    y = regress(
        [stump({0: 1.0}, {0: 2.0}, threshold=2**24)], np.array([[2**24], [2**24 + 1]], dtype)
    )
    assert (y.dtype, y.tolist()) == (np.float32, [[1], [2]])


def test_one_logistic_score_is_a_margin_and_keeps_small_probabilities():
    labels, scores = classify([stump({0: 0.125}, {0: 60.0})], post_transform="LOGISTIC")
    assert labels.tolist() == [8, 8]
    np.testing.assert_allclose(scores, special.expit([[-0.125, 0.125], [-60, 60]]), rtol=1e-6)


def test_one_plain_score_is_a_probability_unless_a_leaf_is_negative():
    labels, scores = classify([stump({0: 0.25}, {0: 0.75})])
    assert (labels.tolist(), scores.tolist()) == ([3, 8], [[0.75, 0.25], [0.25, 0.75]])
    labels, scores = classify([stump({0: 0.25}, {0: -0.75})])
    assert (labels.tolist(), scores.tolist()) == ([8, 3], [[-0.25, 0.25], [0.75, -0.75]])


def test_a_tied_vote_goes_to_the_first_label():
    labels, _ = classify([stump({0: 0.1}, {0: 0.0})] * 5 + [stump({0: 0.0}, {0: 0.1})] * 5)
    assert labels.tolist() == [3, 3]


def test_two_scored_classes_have_no_special_case():
    labels, scores = classify([stump({0: 2.0, 1: 1.0}, {1: 0.25})], base_values=[0.0, 0.5])
    assert (labels.tolist(), scores.tolist()) == ([3, 8], [[2, 1.5], [0, 0.75]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_values": [0.0]}, "nodes_values has 1 entries"),
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [7, 0, 0]}, "names node 7, which tree 0 lacks"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes with id 1"),
        ({"nodes_featureids": [1, 0, 0]}, "read feature 1, but its input has 1 columns"),
        ({"nodes_featureids": [-1, 0, 0]}, "nodes_featureids holds -1"),
        ({"nodes_modes": ["BRANCH_ISH", "LEAF", "LEAF"]}, "BRANCH_ISH"),
        ({"target_ids": [0, 1]}, "holds 1, which is out of range"),
        ({"base_values": [1.0, 2.0]}, "2 base_values for 1 targets"),
        ({"post_transform": "CUBE"}, "CUBE"),
    ],
)
def test_faulty_trees_are_refused(change, message):
    attributes = forests.by_id([stump({0: 1.0}, {0: 2.0})]) | change
    node = ml_node("TreeEnsembleRegressor", name="mine", n_targets=1, **attributes)
    with pytest.raises(onnxjit.ModelError, match=f"TreeEnsembleRegressor 'mine'.*{message}"):
        onnxjit.compile(chain([node], SIDES, "Y"))
