"""Models converted as users convert them, against the library that trained them."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, neural_network, preprocessing, tree
from sklearn.pipeline import make_pipeline

import onnxjit

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
X = np.float32(RNG.standard_normal((1500, 6)) * [1, 10, 0.1, 1, 1, 1] + [0, 100, 0, 0, 0, 0])
X[:, 5] = RNG.integers(0, 30, len(X))
Y = np.sin(2 * X[:, 0]) + X[:, 2] * X[:, 3] * 10 + X[:, 5] % 3
HOLES = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
TARGETS = {
    "number": Y,
    "numbers": np.stack([Y, X[:, 0], -Y], axis=1),
    "two": (np.median(Y) < Y).astype(int),
    "five": Y.argsort().argsort() * 5 // len(Y),
}
TARGETS["words"] = np.array(["ä", "b'", 'c"', "d\n", ""])[TARGETS["five"]]
PORTS = [("X", FloatTensorType([None, 6]))]


def check(estimator, model, x):
    function = onnxjit.compile(model)
    for rows in x[1000:], x[1000:1001], x[1001:1008], x[:0]:
        result, count = function(rows), len(rows)
        sample = rows if count else x[:1]
        if hasattr(estimator, "predict_proba"):
            want = estimator.predict_proba(sample)[:count]
            np.testing.assert_allclose(np.asarray(result[1]), want, atol=2e-5)
            clear = np.diff(np.sort(want)[:, -2:]).ravel() > 1e-4
            np.testing.assert_array_equal(
                result[0][clear], estimator.predict(sample)[:count][clear]
            )
        else:
            want = estimator.predict(sample)[:count]
            np.testing.assert_allclose(result.ravel(), want.ravel(), atol=2e-5)


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (tree.DecisionTreeClassifier(random_state=0), "words"),
        (ensemble.RandomForestRegressor(10, random_state=0), "number"),
        (ensemble.RandomForestRegressor(10, max_depth=5, random_state=0), "numbers"),
        (ensemble.RandomForestClassifier(10, random_state=0), "two"),
        (ensemble.ExtraTreesClassifier(10, random_state=0), "five"),
        (ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0), "two"),
        (ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0), "five"),
        (ensemble.AdaBoostClassifier(n_estimators=5, random_state=0), "five"),
        (linear_model.LogisticRegression(), "two"),
        (linear_model.LogisticRegression(), "words"),
        (linear_model.Ridge(), "numbers"),
        (neural_network.MLPClassifier((20, 10), max_iter=20, random_state=0), "five"),
        (
            neural_network.MLPRegressor(hidden_layer_sizes=(20,), max_iter=20, random_state=0),
            "number",
        ),
    ],
    ids=lambda item: item if isinstance(item, str) else type(item).__name__,
)
def test_scikit_learn(estimator, target):
    pipeline = make_pipeline(preprocessing.StandardScaler(), estimator)
    # Without the whole numbers: they fall on thresholds, where the converter's rounding decides.
    x = X[:, :5]
    pipeline.fit(x[:1000], TARGETS[target][:1000])
    check(pipeline, to_onnx(pipeline, x[:1]), x)


def test_an_isolation_forest():
    forest = ensemble.IsolationForest(n_estimators=4, random_state=0).fit(X[:1000])
    model = to_onnx(forest, X[:1], target_opset={"": 17, "ai.onnx.ml": 3})
    scores = onnxjit.compile(model)(X[1000:]).scores
    np.testing.assert_allclose(scores.ravel(), forest.decision_function(X[1000:]), atol=1e-5)


@pytest.mark.parametrize("target", ["number", "two", "five"])
def test_lightgbm_with_categories_and_missing_values(target):
    kind = lightgbm.LGBMRegressor if target == "number" else lightgbm.LGBMClassifier
    estimator = kind(n_estimators=20, min_data_per_group=5, verbose=-1, n_jobs=1)
    estimator.fit(HOLES[:1000], TARGETS[target][:1000], categorical_feature=[5])
    model = onnxmltools.convert_lightgbm(estimator, initial_types=PORTS)
    assert b"BRANCH_EQ" in model.SerializeToString()
    check(estimator, model, HOLES)


@pytest.mark.parametrize("target", ["number", "two", "five"])
def test_xgboost_with_missing_values(target):
    kind = xgboost.XGBRegressor if target == "number" else xgboost.XGBClassifier
    estimator = kind(n_estimators=20, n_jobs=1).fit(HOLES[:1000], TARGETS[target][:1000])
    check(estimator, onnxmltools.convert_xgboost(estimator, initial_types=PORTS), HOLES)
