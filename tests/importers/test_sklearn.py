"""Each converter against scikit-learn. Most run on onnxruntime, which needs no compile."""

import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    isotonic,
    linear_model,
    model_selection,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from onnxjit.importers.sklearn.preprocessing import _UFUNCS
from tests.support.trained import (
    COMPLETE,
    MILD,
    NUMBERS,
    assert_agrees,
    compiled,
    in_classes,
    on_peer,
    orders,
)

pytestmark = pytest.mark.filterwarnings("ignore")

SEEN, Y = orders(300)
UNSEEN = orders(200, seed=1)[0]
TWO, THREE = np.median(Y) < Y, np.array(["b", "c", "a"])[in_classes(Y, 3)]
VALUES, FLAGS = np.c_[Y, Y * Y], np.c_[TWO, THREE == "c"] * 1
ALL = list(SEEN)

STUMPS = tree.DecisionTreeClassifier(max_depth=3, random_state=0)
FOREST = ensemble.RandomForestClassifier(4, max_depth=6, random_state=0)
BOOSTER = lightgbm.LGBMClassifier(n_estimators=4, verbose=-1, n_jobs=1)
Calibrated, Histograms = calibration.CalibratedClassifierCV, ensemble.HistGradientBoostingClassifier

MODELS = [
    (LogisticRegression(), MILD, THREE),
    (linear_model.SGDClassifier("modified_huber", random_state=0), MILD, THREE),
    (linear_model.SGDClassifier("log_loss", random_state=0), MILD, THREE),
    (linear_model.RidgeClassifier(), MILD, TWO * 2.0),
    (Ridge(), COMPLETE, VALUES),
    (linear_model.PoissonRegressor(), MILD, abs(Y)),
    (FOREST, NUMBERS, THREE),
    (ensemble.ExtraTreesRegressor(3, random_state=0), NUMBERS, VALUES),
    (STUMPS, NUMBERS, FLAGS),
    (ensemble.GradientBoostingClassifier(n_estimators=3), COMPLETE, THREE),
    (ensemble.GradientBoostingClassifier(n_estimators=3, loss="exponential"), COMPLETE, TWO),
    (ensemble.GradientBoostingRegressor(n_estimators=3, init=Ridge()), MILD, Y),
    (Histograms(max_iter=3), [*NUMBERS, "town", "shop"], THREE),
    (ensemble.HistGradientBoostingRegressor(max_iter=3, loss="gamma"), NUMBERS, abs(Y)),
    (ensemble.IsolationForest(n_estimators=4, max_features=2, random_state=0), NUMBERS, None),
    (ensemble.AdaBoostClassifier(n_estimators=4), COMPLETE, THREE),
    (ensemble.AdaBoostClassifier(LogisticRegression(), n_estimators=2), MILD, TWO),
    (ensemble.AdaBoostRegressor(n_estimators=5, random_state=0), COMPLETE, Y),
    (ensemble.BaggingClassifier(n_estimators=3, max_features=2, random_state=0), NUMBERS, THREE),
    (ensemble.BaggingClassifier(svm.LinearSVC(), 3, random_state=0), MILD, THREE),
    (ensemble.BaggingRegressor(n_estimators=2, random_state=0), NUMBERS, Y),
    (ensemble.VotingClassifier([("a", STUMPS), ("b", BOOSTER)], voting="soft"), NUMBERS, THREE),
    (ensemble.VotingClassifier([("a", STUMPS), ("b", FOREST)], weights=[1, 2]), NUMBERS, THREE),
    (ensemble.VotingRegressor([("a", Ridge()), ("b", svm.SVR())]), COMPLETE, Y),
    (ensemble.StackingClassifier([("a", svm.SVC()), ("b", STUMPS)], passthrough=True), MILD, TWO),
    (multiclass.OneVsRestClassifier(BOOSTER), NUMBERS, THREE),
    (multiclass.OneVsRestClassifier(LogisticRegression()), MILD, FLAGS),
    (multiclass.OneVsOneClassifier(svm.LinearSVC()), MILD, THREE),
    (multioutput.MultiOutputRegressor(Ridge()), MILD, VALUES),
    (multioutput.MultiOutputClassifier(STUMPS), NUMBERS, FLAGS),
    (Calibrated(FOREST, method="isotonic", cv=2), NUMBERS, THREE),
    (Calibrated(BOOSTER, cv=2), [*NUMBERS, "town"], TWO),
    (Calibrated(svm.SVC(), method="temperature", cv=2), MILD, TWO),
    (isotonic.IsotonicRegression(), ["u"], Y),
    (model_selection.GridSearchCV(STUMPS, {"max_depth": [2]}, cv=2), NUMBERS, TWO),
    (model_selection.FixedThresholdClassifier(FOREST, threshold=0.3), NUMBERS, TWO),
    (compose.TransformedTargetRegressor(Ridge(), func=np.log1p, inverse_func=np.expm1), MILD, Y**2),
    (compose.TransformedTargetRegressor(Ridge(), transformer=StandardScaler()), MILD, Y),
    (feature_selection.RFE(LogisticRegression(), n_features_to_select=2), MILD, TWO),
    (naive_bayes.GaussianNB(), COMPLETE, THREE),
    (naive_bayes.ComplementNB(), MILD, THREE),
    (naive_bayes.BernoulliNB(binarize=1), MILD, TWO),
    (naive_bayes.CategoricalNB(min_categories=9), ["count", "u"], THREE),
    (discriminant_analysis.QuadraticDiscriminantAnalysis(), MILD, THREE),
    (neural_network.MLPClassifier(5, max_iter=3, random_state=0), MILD, FLAGS),
    (
        neural_network.MLPRegressor(hidden_layer_sizes=5, activation="tanh", max_iter=3),
        MILD,
        VALUES,
    ),
    (svm.SVC(kernel="poly"), MILD, THREE),
    (svm.OneClassSVM(), COMPLETE, None),
    (neighbors.KNeighborsClassifier(), MILD, THREE),
    (neighbors.KNeighborsRegressor(weights="distance", algorithm="brute"), MILD, Y),
    (cluster.KMeans(3, random_state=0), MILD, None),
    (make_pipeline(decomposition.PCA(2), FOREST), MILD, TWO),
    (make_pipeline(preprocessing.RobustScaler(), BOOSTER), NUMBERS, TWO),
    (preprocessing.MinMaxScaler(clip=True), NUMBERS, None),
    (preprocessing.MaxAbsScaler(), NUMBERS, None),
    (preprocessing.Binarizer(threshold=1), COMPLETE, None),
    (preprocessing.KBinsDiscretizer(7), COMPLETE, None),
    (preprocessing.Normalizer("l1"), MILD, None),
    (preprocessing.PolynomialFeatures(3), MILD, None),
    (preprocessing.PowerTransformer(), ["gain", "count"], None),
    (preprocessing.PowerTransformer("box-cox"), MILD, None),
    (make_union(SimpleImputer(add_indicator=True), MissingIndicator()), NUMBERS, None),
    (make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()), ["town", "note"], Y),
    (preprocessing.TargetEncoder(), ["town", "shop", "note", "flag"], THREE),
]


def describe(model):
    return "-".join(type(part).__name__ for _, part in getattr(model, "steps", [("", model)]))


@pytest.mark.parametrize(("model", "columns", "y"), MODELS, ids=[describe(m[0]) for m in MODELS])
def test_converters(model, columns, y):
    model = clone(model).fit(SEEN[columns], y)
    assert_agrees(model, UNSEEN[columns], on_peer(model, UNSEEN[columns]), tolerance=1e-7)


def test_calibration_of_a_booster_that_sums_in_float32():
    model = Calibrated(xgboost.XGBClassifier(n_estimators=3, n_jobs=1), cv=2)
    model.fit(SEEN[NUMBERS], TWO)
    assert_agrees(model, UNSEEN[NUMBERS], on_peer(model, UNSEEN[NUMBERS]), tolerance=1e-6)


@settings(max_examples=40)
@given(
    st.sampled_from([OneHotEncoder, preprocessing.OrdinalEncoder]),
    st.sampled_from([{}, {"min_frequency": 26}, {"max_categories": 3}]),
    st.sampled_from([None, "first", "if_binary"]),
    st.sampled_from(["NaN", "None and NaN", "imputed"]),
)
def test_drawn_encoders(kind, rare, drop, nulls):
    def prepared(table):
        note = table.note.astype(object).where(table.note.notna() | (table.u > 1), None)
        return table.assign(note=note) if nulls == "None and NaN" else table

    options = {"handle_unknown": "infrequent_if_exist", "drop": drop}
    if kind is not OneHotEncoder:
        options = {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    imputer = SimpleImputer(strategy="most_frequent", add_indicator=True)
    texts = make_pipeline(imputer if nulls == "imputed" else None, kind(**options | rare))
    numbers = kind(**options | rare), ["shop", "flag", "count"]
    columns = compose.make_column_transformer((texts, ["town", "note"]), numbers)
    columns.fit(prepared(SEEN))
    assert_agrees(columns, prepared(UNSEEN), on_peer(columns, prepared(UNSEEN)))


def test_every_ufunc():
    from scipy import special

    functions = [getattr(np, name, None) or getattr(special, name) for name in _UFUNCS]
    union = make_union(*map(FunctionTransformer, functions))
    x = np.array([[0, 1e-12, -1e-9, 1e-4, 0.3, -0.7, 1, -1, 2.5, -3.5, 40, np.inf, np.nan]]).T
    want = np.hstack([function(x) for function in functions])
    np.testing.assert_allclose(compiled(union.fit(x), x)[0], want, 1e-12)


def test_a_compiled_pipeline_on_untidy_columns():
    columns = compose.make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), NUMBERS),
        (
            make_pipeline(
                SimpleImputer(strategy="constant", fill_value="none"),
                OneHotEncoder(handle_unknown="ignore"),
            ),
            ["town", "note"],
        ),
        (OneHotEncoder(), ["shop"]),
    )
    model = make_pipeline(columns, Calibrated(FOREST, method="isotonic", cv=2)).fit(SEEN, THREE)
    assert_agrees(model, UNSEEN, compiled(model, UNSEEN[ALL[::-1]]))


def test_float32_is_computed_with_as_scikit_learn_does():
    x = (SEEN[MILD].round(1) + 1000).astype(np.float32)
    model = make_pipeline(preprocessing.MinMaxScaler(), StandardScaler()).fit(x)
    np.testing.assert_array_equal(on_peer(model, x, example=x)[0], model.transform(x), strict=True)


def test_a_row_at_the_edge_of_a_bin_after_a_logarithm():
    x = SEEN[MILD].round(1)
    model = make_pipeline(FunctionTransformer(np.log1p), preprocessing.KBinsDiscretizer(9)).fit(x)
    assert_agrees(model, x, on_peer(model, x))


@pytest.mark.parametrize(
    "vectorizer", [CountVectorizer(), TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)]
)
def test_texts(vectorizer):
    texts = ["A good, good film", "Une idée très bonne", "bad film: 2 out of 10", "x"]
    model = make_pipeline(vectorizer, naive_bayes.MultinomialNB()).fit(texts, [1, 1, 0, 0])
    unseen = [*texts, "TRÈS bad a film", ""]
    assert_agrees(model, unseen, on_peer(model, unseen))
