import pickle
import sys

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn import cluster, decomposition, ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import onnxjit
from tests.support.models import normal

pytestmark = pytest.mark.filterwarnings("error:The compiled model")

X = normal(120, 4, dtype=np.float64).round(2)
FRAME = pd.DataFrame(X, columns=["a b", "c", "d", "e"])
VALUE = X[:, 0] * 3 + X[:, 1] ** 2
CLASS = np.digitize(VALUE, [-1, 2])
QUIET_CATBOOST = {"iterations": 5, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
LIGHTGBM = {"n_estimators": 5, "verbose": -1, "n_jobs": 1}
XGBOOST = {"n_estimators": 5, "n_jobs": 1}


@pytest.mark.parametrize("rows", [X, FRAME], ids=["array", "frame"])
@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (linear_model.LogisticRegression(), np.array(["no", "maybe", "yes"])[CLASS]),
        (ensemble.GradientBoostingClassifier(n_estimators=5), CLASS > 0),
        (lightgbm.LGBMClassifier(**LIGHTGBM), CLASS),
        (xgboost.XGBClassifier(**XGBOOST), CLASS),
        (catboost.CatBoostClassifier(**QUIET_CATBOOST), CLASS),
        (make_pipeline(StandardScaler(), lightgbm.LGBMClassifier(**LIGHTGBM)), CLASS),
    ],
    ids=["linear", "boosting", "lightgbm", "xgboost", "catboost", "pipeline"],
)
def test_classifiers(estimator, target, rows):
    label, probabilities = onnxjit.from_estimator(estimator.fit(rows, target), rows)(rows)
    np.testing.assert_array_equal(label, estimator.predict(rows).ravel())
    np.testing.assert_allclose(probabilities, estimator.predict_proba(rows), atol=1e-5)
    assert type(probabilities) is np.ndarray


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.Ridge(),
        lightgbm.LGBMRegressor(**LIGHTGBM),
        xgboost.XGBRegressor(**XGBOOST),
        catboost.CatBoostRegressor(**QUIET_CATBOOST),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_regressors_keep_their_columns_names(estimator):
    function = onnxjit.from_estimator(estimator.fit(FRAME, VALUE), FRAME, threads=1)
    shuffled = FRAME[["e", "c", "a b", "d"]].assign(id="x")
    got = pickle.loads(pickle.dumps(function))(shuffled).ravel()
    np.testing.assert_allclose(got, estimator.predict(FRAME), atol=1e-5)


def test_boosters():
    parameters = {"objective": "binary", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(X, CLASS > 0), 5)
    np.testing.assert_allclose(
        onnxjit.from_estimator(booster, X)(X)[1][:, 1], booster.predict(X), 1e-5
    )
    matrix = xgboost.DMatrix(FRAME, VALUE)
    booster = xgboost.train({"nthread": 1}, matrix, 5)
    got = onnxjit.from_estimator(booster, FRAME)(FRAME).ravel()
    np.testing.assert_allclose(got, booster.predict(matrix), atol=1e-5)
    assert booster.feature_names == list(FRAME)


def test_transformers_clusters_and_texts():
    components = decomposition.PCA(2).fit(X)
    np.testing.assert_allclose(
        onnxjit.from_estimator(components, X)(X), components.transform(X), atol=1e-5
    )
    means = cluster.KMeans(3, random_state=0).fit(X)
    function = onnxjit.from_estimator(means, X, outputs=["label"], shapes={"N": 7})
    np.testing.assert_array_equal(function(X[:7]), means.labels_[:7])
    texts = ["good film", "bad film", "good good plot"]
    model = make_pipeline(CountVectorizer(), linear_model.LogisticRegression()).fit(
        texts, [1, 0, 1]
    )
    assert onnxjit.from_estimator(model, texts)(texts)[0].tolist() == model.predict(texts).tolist()


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_pipeline_of_named_columns(library):
    city = np.array(["Oslo", "Lima", "Pune"])[CLASS].tolist()
    age = np.where(X[:, 2] > 1, np.nan, X[:, 3])
    frame = library.DataFrame({"id": range(120), "home city": city, "age": age, "kids": CLASS})
    columns = make_column_transformer(
        (OneHotEncoder(), ["home city"]), (SimpleImputer(), ["age", "kids"])
    )
    model = make_pipeline(columns, linear_model.Ridge()).fit(frame, VALUE)
    function = onnxjit.from_estimator(model, frame)
    np.testing.assert_allclose(function(frame).ravel(), model.predict(frame), atol=1e-5)
    record = {"age": age[0], "home city": city[0], "kids": CLASS[0]}
    np.testing.assert_allclose(function(record).item(), model.predict(frame)[0], atol=1e-5)


def test_what_the_converter_loses_is_counted():
    model = linear_model.LinearRegression().fit([[2**30], [2**30 + 1]], [0, 1])
    x = 2**30 + np.array([[0.0], [20], [50], [128]])  # float32 holds only the first and the last
    worst = r"on 2 of 4 example rows. The worst is row 2: \[0\.\], where predict gives \[50"
    with pytest.warns(UserWarning, match=worst):
        onnxjit.from_estimator(model, x)


def test_a_forest_s_missing_values_are_right_or_reported(recwarn):
    x = np.where(normal(120, 4, seed=1) > 0.8, np.nan, X)
    forest = ensemble.RandomForestRegressor(5, random_state=0).fit(x, VALUE)
    wrong = np.abs(onnxjit.from_estimator(forest, x)(x).ravel() - forest.predict(x)) > 1e-3
    reports = [str(w.message) for w in recwarn if "differs" in str(w.message)]
    assert len(reports) == wrong.any() and all(f" {wrong.sum()} of 120" in r for r in reports)


def test_what_cannot_be_converted(monkeypatch):
    categories = FRAME.assign(c=pd.Categorical(CLASS * 10))
    for estimator, rows, message in [
        (object(), X, "object is not a model of"),
        (linear_model.Ridge(), X, "Ridge cannot be converted"),
        (FunctionTransformer(np.sin).fit(X), X, "cannot be converted"),
        (linear_model.Ridge().fit(X, VALUE), X[:0], "empty"),
        (linear_model.Ridge().fit(X, VALUE), X[0], "a dense matrix"),
        (lightgbm.LGBMRegressor(**LIGHTGBM).fit(categories, VALUE), categories, "into codes"),
    ]:
        with pytest.raises(onnxjit.OnnxJitError, match=message):
            onnxjit.from_estimator(estimator, rows)
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(onnxjit.UnsupportedError, match=r"onnxjit\[estimators\]"):
        onnxjit.from_estimator(linear_model.Ridge(), X)


def test_xgboost_on_flags_and_categories():
    flags = FRAME.assign(c=CLASS > 0)
    model = xgboost.XGBRegressor(**XGBOOST).fit(flags, VALUE)
    got = onnxjit.from_estimator(model, flags)(flags).ravel()
    np.testing.assert_allclose(got, model.predict(flags), atol=1e-5)
    categories = FRAME.assign(c=pd.Categorical(CLASS * 10))
    model = xgboost.XGBRegressor(**XGBOOST, enable_categorical=True).fit(categories, VALUE)
    with pytest.raises(onnxjit.UnsupportedError, match="categorical splits"):
        onnxjit.from_estimator(model, categories)
