"""scikit-learn's other models and transformers, converted as users do, against scikit-learn."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common import data_types as types
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    ensemble,
    feature_extraction,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

import onnxjit
from tests.support.models import as_list, assert_matches_peer, host_steps, normal

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
X, NEW = normal(200, 5), normal(37, 5)
Y = X[:, 0] * X[:, 1] + X[:, 2]
TWO, FOUR = (Y > 0).astype(int), np.array(list("wxyz"))[Y.argsort().argsort() // 50]
MEMBERS = [
    ("a", linear_model.LogisticRegression()),
    ("b", tree.DecisionTreeClassifier(max_depth=3, random_state=0)),
    ("c", naive_bayes.GaussianNB()),
]
WORDS = "the quick brown fox jumps over my lazy dog and Naps in sun".split()
TEXTS = np.array([" ".join(RNG.choice(WORDS, RNG.integers(1, 9))) for _ in range(60)], object)


def name(item):
    return type(item).__name__ if hasattr(item, "fit") else ""


def outputs(estimator, x=NEW, **options):
    function = onnxjit.compile(to_onnx(estimator, x[:1], **options))
    results = as_list(function(x))
    for whole, first in zip(results, as_list(function(x[:1])), strict=True):
        assert np.asarray(first).shape[1:] == np.asarray(whole).shape[1:]
    assert len(host_steps(function)) <= 2  # labels and ZipMap
    return [np.asarray(result) for result in results]


@pytest.mark.parametrize("y", [TWO, FOUR], ids=["two", "four"])
@pytest.mark.parametrize(
    "estimator",
    [
        naive_bayes.GaussianNB(),
        naive_bayes.BernoulliNB(),
        neighbors.KNeighborsClassifier(7),
        calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        ensemble.VotingClassifier(MEMBERS, voting="soft", flatten_transform=False),
        ensemble.StackingClassifier(MEMBERS, cv=2),
        ensemble.BaggingClassifier(linear_model.LogisticRegression(), 3, random_state=0),
    ],
    ids=name,
)
def test_classifiers(estimator, y):
    labels, scores = outputs(estimator.fit(X, y))
    np.testing.assert_allclose(scores, estimator.predict_proba(NEW), atol=2e-5)
    np.testing.assert_array_equal(labels, estimator.predict(NEW))


@pytest.mark.parametrize("y", [TWO, FOUR], ids=["two", "four"])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("probability", [False, True])
def test_support_vector_classifiers(kernel, probability, y):
    estimator = svm.SVC(kernel=kernel, probability=probability, random_state=0).fit(X, y)
    model = to_onnx(estimator, X[:1], options={"zipmap": False})
    labels, scores = assert_matches_peer(
        model, [NEW], [NEW[:1]], atol=3e-3 if probability else 1e-4
    )(NEW)
    np.testing.assert_array_equal(labels, estimator.predict(NEW))
    if probability:  # libsvm stops iterating at an error of 0.005 over the number of classes
        np.testing.assert_allclose(scores, estimator.predict_proba(NEW), atol=3e-3)


@pytest.mark.parametrize(
    "estimator",
    [
        svm.SVR(),
        svm.NuSVR(kernel="poly"),
        svm.OneClassSVM(),
        neighbors.KNeighborsRegressor(3),
        cluster.KMeans(4, random_state=0),
        mixture.GaussianMixture(3, random_state=0),
        mixture.GaussianMixture(3, covariance_type="diag", random_state=0),
    ],
    ids=name,
)
def test_predictions(estimator):
    got = outputs(estimator.fit(X, Y))[0]
    np.testing.assert_allclose(got.ravel(), estimator.predict(NEW), atol=2e-5)


@pytest.mark.parametrize("options", [None, {"optim": "cdist"}])
def test_a_gaussian_process_in_float64(options):
    estimator = gaussian_process.GaussianProcessRegressor(
        gaussian_process.kernels.RBF(), alpha=0.1, optimizer=None
    ).fit(X, Y)
    (got,) = outputs(estimator, NEW.astype(float), options=options)
    np.testing.assert_allclose(got.ravel(), estimator.predict(NEW.astype(float)), atol=1e-9)


@pytest.mark.parametrize(
    "transformer",
    [
        decomposition.PCA(3, whiten=True),
        decomposition.TruncatedSVD(2),
        preprocessing.PolynomialFeatures(2),
        preprocessing.PowerTransformer(),
        preprocessing.KBinsDiscretizer(4, encode="onehot-dense"),
        preprocessing.RobustScaler(),
    ],
    ids=name,
)
def test_transformers(transformer):
    (got,) = outputs(transformer.fit(X))
    np.testing.assert_allclose(got, transformer.transform(NEW), atol=2e-5)


def test_columns_of_strings_and_numbers_with_holes():
    def table(rows):
        cities = RNG.choice(["Oslo", "Åre", "", "Rome"], rows).astype(object)
        sizes = RNG.choice(["S", "M", "L"], rows).astype(object)
        ages = np.where(RNG.random(rows) < 0.2, np.nan, RNG.integers(0, 90, rows))
        return np.stack([cities, sizes, ages.astype(object)], axis=1)

    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [0]),
        (preprocessing.OrdinalEncoder(), [1]),
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), [2]),
    )
    estimator = make_pipeline(columns, linear_model.LogisticRegression()).fit(table(200), FOUR)
    ports = [(port, types.StringTensorType([None, 1])) for port in ("city", "size")]
    ports += [("age", types.FloatTensorType([None, 1]))]
    function, new = onnxjit.compile(to_onnx(estimator, initial_types=ports)), table(30)
    new[0, 0] = "unseen"
    labels, scores = function(*new.T)
    np.testing.assert_allclose(np.asarray(scores), estimator.predict_proba(new), atol=1e-5)
    np.testing.assert_array_equal(labels, estimator.predict(new))
    assert [step.split()[1] for step in host_steps(function)][:-2] == ["find_columns"]


@pytest.mark.parametrize(
    "vectorizer",
    [
        text.CountVectorizer(),
        text.CountVectorizer(ngram_range=(1, 3), binary=True),
        text.TfidfVectorizer(ngram_range=(1, 2)),
        text.TfidfVectorizer(lowercase=False, norm="l1"),
    ],
)
def test_text(vectorizer):
    ports = [("text", types.StringTensorType([None, 1]))]
    function = onnxjit.compile(to_onnx(vectorizer.fit(TEXTS[:40]), initial_types=ports))
    new = [*TEXTS[40:], "", "Nothing known", "THE FOX, the dog!"]
    np.testing.assert_allclose(function(new), vectorizer.transform(new).toarray(), atol=1e-6)


def test_a_dict_as_input():
    records = [{"a": 1.0, "b": 2.0}, {"c": 3.0}]
    vectorizer = feature_extraction.DictVectorizer(sparse=False).fit(records)
    kind = types.DictionaryType(types.StringTensorType([1]), types.FloatTensorType([1]))
    function = onnxjit.compile(to_onnx(vectorizer, initial_types=[("X", kind)]))
    for record in *records, {"new": 5, "b": -1}, {}:
        for given in record, {"X": record}, [record]:
            np.testing.assert_array_equal(function(given), vectorizer.transform([record]))
    with pytest.raises(onnxjit.InputError, match="keys are strings"):
        function({1: 2.0})
