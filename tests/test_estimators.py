"""`from_estimator` and `to_onnx`: their names and shapes, their proof, and what they refuse."""

import pickle
import sys

import lightgbm
import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from sklearn import cluster, decomposition, ensemble, linear_model, svm
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    SplineTransformer,
    StandardScaler,
)

import onnxjit
from onnxjit import InputError, UnsupportedError, importers
from onnxjit.importers import trees
from onnxjit.importers.model import write
from tests.support.models import peer
from tests.support.trained import MILD, NUMBERS, assert_agrees, on_peer, orders

SEEN, Y = orders(200)
X, TWO = SEEN[MILD].to_numpy(), np.median(Y) < Y
CLASSIFIER = [("output_label", (5,)), ("output_probability", (5, 2))]


@pytest.mark.parametrize(
    ("estimator", "y", "outputs"),
    [
        (LogisticRegression(), TWO, CLASSIFIER),
        (linear_model.Perceptron(), TWO, CLASSIFIER),
        (svm.SVC(), TWO, CLASSIFIER),
        (svm.LinearSVC(), TWO, [("label", (5,)), ("probabilities", (5, 1))]),
        (Ridge(), Y, [("variable", (5, 1))]),
        (cluster.KMeans(2), None, [("label", (5,)), ("scores", (5, 2))]),
        (ensemble.IsolationForest(n_estimators=2), None, [("label", (5, 1)), ("scores", (5, 1))]),
        (decomposition.PCA(2), None, [("variable", (5, 2))]),
    ],
    ids=lambda item: type(item).__name__,
)
def test_names_and_shapes_are_those_of_the_usual_converters(estimator, y, outputs):
    model = write(importers.from_fitted(estimator.fit(X, y))).proto
    onnx.checker.check_model(model, full_check=True)
    assert [port.name for port in model.graph.input] == ["X"]
    pairs = zip(model.graph.output, on_peer(estimator, X[:5]), strict=True)
    assert [(port.name, y.shape) for port, y in pairs] == outputs


def test_options_and_names_from_example_rows():
    model = Ridge().fit(X, Y)
    function = onnxjit.from_estimator(model, SEEN[MILD], shapes={"N": 7}, threads=1)
    assert function.inputs[0].shape == (7, 3)
    assert_agrees(model, X[:7], [pickle.loads(pickle.dumps(function))(SEEN[:7])])


@pytest.fixture(scope="module")
def pipeline():
    table = SEEN[["u", "note", "v"]].fillna("new").rename(columns={"u": "2nd try", "v": "variable"})
    steps = (StandardScaler(), ["2nd try", "variable"]), (OneHotEncoder(), ["note"])
    model = make_pipeline(make_column_transformer(*steps), Ridge()).fit(table.assign(id="x"), Y)
    return model, table, onnxjit.from_estimator(model)


def test_a_pipeline_has_an_input_for_each_column_that_it_reads(pipeline):
    model, table, function = pipeline
    assert [port.name for port in function.inputs] == ["_2nd_try", "note", "variable_"]
    assert_agrees(model, table, [function(pl.from_pandas(table))])
    first = table.iloc[0].tolist()
    assert_agrees(
        model, table[:1], [function(_2nd_try=first[0], note=first[1], variable_=first[2])]
    )


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("2nd try", np.nan, "column '2nd try' is missing or infinite where it reaches Ridge"),
        ("variable", -np.inf, "column 'variable' is infinite where it reaches StandardScaler"),
        ("note", "worn", "column 'note' holds a category that OneHotEncoder never saw"),
        ("note", None, "column 'note' holds a category that OneHotEncoder never saw"),
    ],
)
def test_a_row_that_the_estimator_refuses(pipeline, column, cell, message):
    model, table, function = pipeline
    table = table.copy()
    table.loc[[130, 170], column] = cell
    with pytest.raises(ValueError, match=r"NaN|infinity|unknown"):
        model.predict(table)
    with pytest.raises(InputError, match=f"In row 130, {message}"):
        function(table)
    with pytest.raises(Exception, match="out of data bounds"):
        peer(write(importers.from_fitted(model)).proto, *function.arrays(table))


@pytest.fixture(scope="module")
def booster():
    return lightgbm.LGBMRegressor(n_estimators=4, verbose=-1, n_jobs=1).fit(SEEN[NUMBERS], Y)


@pytest.mark.parametrize(
    ("field", "spoil", "rows"),
    [
        ("threshold", lambda threshold: threshold.astype(np.float32), "were made to check it"),
        ("threshold", lambda threshold: np.nextafter(threshold, -np.inf), "were made to check it"),
        ("nan_left", np.logical_not, "with a missing value"),
    ],
    ids=["float32", "less than", "missing"],
)
def test_a_faulty_import_is_caught_without_example_rows(booster, monkeypatch, field, spoil, rows):
    total = trees.total

    def faulty(x, forest, targets):
        spoilt = [trees.Tree(**vars(t) | {field: spoil(getattr(t, field))}) for t in forest]
        return total(x, spoilt, targets)

    monkeypatch.setattr(trees, "total", faulty)
    with pytest.raises(UnsupportedError, match=f"cannot be imported exactly.* rows (that )?{rows}"):
        onnxjit.from_estimator(booster)


def test_a_subclass_that_answers_otherwise_is_refused():
    class Clipped(Ridge):
        def predict(self, x):
            return super().predict(x).clip(max=3)

    class Strict(ensemble.HistGradientBoostingRegressor):
        def predict(self, x):
            return super().predict(np.asarray_chkfinite(x))

    with pytest.raises(UnsupportedError, match=r"differs from it on \d+ of 200 example rows"):
        onnxjit.from_estimator(Clipped().fit(X, Y), X)
    with pytest.raises(UnsupportedError, match="refuses rows with a missing value"):
        onnxjit.from_estimator(Strict(max_iter=2).fit(X, Y))


def test_what_cannot_be_imported(monkeypatch):
    dates = pd.DataFrame({"day": pd.to_datetime(SEEN["count"], unit="D")})
    for estimator, rows, message in [
        (object(), X, "object is not a model of"),
        (Ridge(), X, "Ridge is not fitted"),
        (lightgbm.LGBMRegressor(), X, "Is it fitted"),
        (FunctionTransformer(lambda x: x).fit(X), X, "calls <lambda>"),
        (SplineTransformer().fit(X), X, "SplineTransformer has no converter"),
        (OneHotEncoder().fit(dates), None, "neither text nor a number"),
        (Ridge().fit(X, Y), X[:0], "empty"),
        (Ridge().fit(X, Y), X[0], "a matrix"),
        (Ridge().fit(X, Y), X[:, :2], "Ridge refuses example_rows"),
    ]:
        with pytest.raises(onnxjit.OnnxJitError, match=message):
            onnxjit.from_estimator(estimator, rows)
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(UnsupportedError, match=r"onnxjit\[estimators\]"):
        onnxjit.from_estimator(decomposition.PCA().fit(X))


def test_to_onnx(booster, tmp_path):
    booster.booster_.save_model(tmp_path / "model.txt")
    for model in booster, tmp_path / "model.txt":
        proto = onnxjit.to_onnx(model)
        assert_agrees(booster, SEEN[NUMBERS], peer(proto, SEEN[NUMBERS].to_numpy()))
        assert_agrees(booster, SEEN[NUMBERS], [onnxjit.compile(proto.SerializeToString())(SEEN)])
