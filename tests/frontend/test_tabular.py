"""Linear models and preprocessing, against onnxruntime."""

import numpy as np
import pytest

import onnxjit
from tests.support.models import assert_matches_peer, chain, ml_node, normal

X = normal(40, 5)
X[0] = 0


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize("labels", [[4, 2], [0, 1, 2], list("abcdefg")])
def test_linear_classifier(transform, labels):
    node = ml_node(
        "LinearClassifier",
        outputs="LS",
        coefficients=normal(len(labels) * 5).tolist(),
        intercepts=normal(len(labels)).tolist(),
        post_transform=transform,
        **{"classlabels_strings" if "a" in labels else "classlabels_ints": labels},
    )
    assert_matches_peer(chain([node], X, "LS"), [X], [X[:1]])


def test_one_row_of_coefficients_scores_the_second_label():
    attributes = {"coefficients": [2.0], "intercepts": [0.0], "classlabels_ints": [5, 6]}
    x = np.float32([[-1], [0], [0.125]])
    labels, scores = onnxjit.compile(
        chain([ml_node("LinearClassifier", outputs="LS", **attributes)], x, "LS")
    )(x)
    assert (labels.tolist(), scores.tolist()) == ([5, 5, 6], [[2, -2], [0, 0], [-0.25, 0.25]])


@pytest.mark.parametrize(
    ("kind", "attributes", "x"),
    [
        ("Normalizer", {"norm": "MAX"}, X),
        ("Normalizer", {"norm": "L1"}, X.astype(np.float64)),
        ("Normalizer", {"norm": "L2"}, (X * 9).astype(np.int64)),
        ("Scaler", {"offset": [1.5], "scale": [-2.0]}, (X * 9).astype(np.int32)),
        ("Binarizer", {"threshold": 0.0}, X),
        ("LinearRegressor", {"coefficients": [0.5] * 15, "intercepts": [1.0] * 3, "targets": 3}, X),
        (
            "Imputer",
            {"imputed_value_floats": [1.0, 2.0, 3.0, 4.0, 5.0], "replaced_value_float": np.nan},
            np.where(X > 1, np.nan, X),
        ),
        (
            "LabelEncoder",
            {
                "keys_int64s": [9, -3, 0, 4, 2],
                "values_floats": [1.0, 2, 3, 4, 5],
                "default_float": 7.0,
            },
            (X * 5).astype(np.int64),
        ),
        ("LabelEncoder", {"keys_floats": [1.0, -0.0], "values_strings": ["a", "b"]}, np.rint(X)),
    ],
)
def test_preprocessing(kind, attributes, x):
    assert_matches_peer(chain([ml_node(kind, **attributes)], x, "Y"), [x], [x[:1]])
