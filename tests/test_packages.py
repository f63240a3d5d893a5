import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skl2onnx import to_onnx
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import onnxjit
from onnxjit.packages import contents
from tests.support.models import normal, parse
from tests.support.packages import package, zipped

ROWS = [[0.25, 0.5, 0.125], [0.5, 0.125, 0.5]]
PROBABILITY, LABEL = "classificationProbOutput", "classificationLabelOutput"
ABC = ["a", "b", "c"]
X = normal(60, 3)
SPECIES = np.array(["wren", "auk", "tit"])[X.argmax(axis=1)]
SAME = parse("(float[N, 3] x) => (p) { p = Abs(x) }")
MANY = parse(
    """(float[N, 3] x) => (p, sum, flat, names, best, count, deep) {
        p = Abs(x) sum = ReduceSum(x, one) flat = ReduceSum<keepdims = 0>(x, one)
        names = Identity(listed) best = ArgMax<axis = 1, keepdims = 0>(x) count = Cast<to = 7>(x)
        deep = Unsqueeze(p, last) }""",
    one=[1],
    last=[2, 3],
    listed=[70, 80, 90],
)
COLOURS = "(float[N, 3, 2, 4] x) => (y) { y = ReduceMean<keepdims = 0>(x, axes) }"
IMAGE = {"inputTensorDimNames": ["batch", "channel", "height", "width"]}
IMAGE |= {"height": 2, "width": 4, "channel": 3}


@pytest.fixture
def load(tmp_path):
    def load(model, function, labels=None, **fields):
        return onnxjit.load_package(
            package(tmp_path / "p.zip", model, labels, function=function, **fields)
        )

    return load


def test_one_probability_tensor(load):
    loaded = load(SAME, "Classification", ABC, classificationLabelOutput="ignored")
    scored = pickle.loads(pickle.dumps(loaded)).score(ROWS, top=2)
    assert scored == [[("b", 0.5), ("a", 0.25)], [("a", 0.5), ("c", 0.5)]]
    assert (scored[0][0].label, scored[0][0].probability) == ("b", 0.5)
    assert [len(loaded.score(pd.DataFrame(ROWS), top)[0]) for top in (None, 9)] == [3, 3]
    with pytest.raises(onnxjit.InputError, match="top must be"):
        loaded.score(ROWS, top=0)


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()], ids=type)
def test_a_classifier_names_its_own_classes(load, estimator, zipmap):
    model = to_onnx(estimator.fit(X, SPECIES), X, options={"zipmap": zipmap})
    named = {"classificationProbOutput": "probabilities", "classificationLabelOutput": "label"}
    scored = load(model, "classification", ABC, **({} if zipmap else named)).score(X[:3])
    for row, want in zip(scored, estimator.predict_proba(X[:3]), strict=True):
        assert [item.label for item in row] == estimator.classes_[np.argsort(-want)].tolist()
        np.testing.assert_allclose(
            [item.probability for item in row], np.sort(want)[::-1], atol=1e-5
        )


def test_labels_among_several_outputs(load):
    def best(labels, top=1, **fields):
        loaded = load(MANY, "classification", labels, classificationProbOutput="deep", **fields)
        return [item.label for item in loaded.score(ROWS, top)[0]]

    assert best(ABC, 2) == ["b", "a"]
    assert best(ABC, 2, classificationLabelOutput="names") == [80, 70]
    assert best(None, classificationLabelOutput="best") == [1]
    with pytest.raises(onnxjit.InputError, match="only the best class"):
        best(None, 2, classificationLabelOutput="best")


@pytest.mark.parametrize(
    ("label", "want"),
    [
        ("Identity(best)", [1, 0, 2]),
        ("Cast<to = 1>(best)", [1.0, 0.0, 2.0]),
        ("Cast<to = 8>(best)", ["1", "0", "2"]),
        ("Gather(doses, best)", [1.5, 0.5, 2.5]),
        ("Identity(doses)", [1.5, 0.5, 2.5]),
        ("Neg(best)", [-1]),
    ],
)
def test_a_label_output_overrules_the_label_file(tmp_path, label, want):
    model = parse(
        f"""(float[N, 3] x) => (label, p) {{
            p = Softmax(x) best = ArgMax<axis = 1, keepdims = 0>(x) label = {label} }}""",
        doses=np.float32([0.5, 1.5, 2.5]),
    )
    metadata = {"function": "classification", PROBABILITY: "p", LABEL: "label"}
    files = {"m.onnx": model.SerializeToString(), "metadata.json": json.dumps(metadata)}
    for labels in "a\nb\nc", "a", b"\xff":
        path = zipped(tmp_path / "p.zip", files | {"label.txt": labels})
        row, _ = onnxjit.load_package(path).score(ROWS)
        assert [repr(item.label) for item in row] == list(map(repr, want))
        assert row[0].probability == pytest.approx(np.exp(0.5) / np.exp(ROWS[0]).sum())


def test_only_a_classifier_that_needs_the_label_file_reads_it(tmp_path):
    for model, function in (SAME, "feature_extraction"), (MAPS, "classification"):
        files = {"m.onnx": model.SerializeToString(), "label.txt": b"\xff", "old/label.txt": ""}
        files["metadata.json"] = json.dumps({"function": function})
        assert len(onnxjit.load_package(zipped(tmp_path / "p.zip", files)).score(ROWS)) == 2


@pytest.mark.parametrize(
    ("function", "fields"),
    [
        ("regression", {}),
        ("feature_extraction", {}),
        ("classification", {"labels": ["a"]}),
        ("clustering", {"clusteringDistanceOutput": "p"}),
    ],
)
def test_rows_are_counted_at_each_call(load, function, fields):
    model = parse("(float[N, 3] x) => (p) { p = Reshape(x, column) }", column=[-1, 1])
    with pytest.raises(onnxjit.ModelError, match="has 6 rows, but needs one for each of 2"):
        load(model, function, **fields).score(ROWS)


def test_rows_of_several_inputs_in_every_form(load):
    model = parse("(float[N, 1] a, float[N, 1] b) => (y) { y = Sub(a, b) }")
    loaded = load(model, "regression")
    assert loaded.score(pd.DataFrame({"b": [1.0, 2.0], "a": [5.0, 9.0]})).tolist() == [4, 7]
    assert loaded.score({"b": 1.0, "a": 5.0}).tolist() == [4]
    assert loaded.score({"b": np.ones((0, 1)), "a": np.ones((0, 1))}).tolist() == []


def test_values_and_features(load):
    assert load(MANY, "regression", regressionOutput="sum").score(ROWS).tolist() == [0.875, 1.125]
    assert load(SAME, "FEATURE_EXTRACTION").score(ROWS).tolist() == ROWS


def test_clusters(load):
    means = KMeans(3, random_state=0).fit(X)
    scored = load(to_onnx(means, X), "clustering", clusteringDistanceOutput="scores").score(X, 2)
    assert [row[0].cluster for row in scored] == means.labels_.tolist()
    np.testing.assert_allclose(
        [row[1].distance for row in scored], np.sort(means.transform(X))[:, 1], 1e-4
    )
    (likeliest,), _ = load(SAME, "clustering", clusteringProbOutput="p").score(ROWS, 1)
    assert likeliest._asdict() == {"cluster": 1, "probability": 0.5}


def test_image_files(load, tmp_path):
    files = [tmp_path / "red.png", tmp_path / "grey.png"]
    Image.new("RGBA", (9, 5), (200, 10, 30, 255)).save(files[0])
    Image.new("L", (3, 3), 7).save(files[1])
    first = parse(COLOURS.replace("N", "1"), axes=[2, 3])
    assert load(first, "classification", list("rgb"), **IMAGE).score(files, 1) == [
        [("r", 200)],
        [("r", 7)],
    ]
    last = parse(COLOURS.replace("3, 2, 4", "4, 2, 3"), axes=[1, 2])
    order = {"inputTensorDimNames": ["Batch", "Width", "Height", "Channel"]}
    features = load(last, "feature_extraction", **IMAGE | order)
    assert features.score(files * 10).tolist() == [[200, 10, 30], [7, 7, 7]] * 10
    with pytest.raises(onnxjit.InputError, match=r"p\.zip cannot be read as an image"):
        features.score(tmp_path / "p.zip")
    with pytest.raises(onnxjit.UnsupportedError, match="does not apply 'mean'"):
        load(first, "feature_extraction", mean=[1, 2, 3], **IMAGE).score(files)
    pairs = load(parse(COLOURS.replace("N", "2"), axes=[2, 3]), "feature_extraction", **IMAGE)
    assert pairs.score(np.ones((2, 3, 2, 4))).shape == (2, 3)
    with pytest.raises(onnxjit.InputError, match="batch size of 1 or a dynamic one"):
        pairs.score(files)


PICTURES = parse(COLOURS, axes=[2, 3])
TWO_PICTURES = parse("(float[N, 3, 2, 4] x, float[N, 3] z) => (y) { y = Neg(z) }")
POOLED = parse("(float[N, 3] x) => (p) { p = ReduceMax(x, first) }", first=[0])
MAPS = to_onnx(LogisticRegression().fit(X, SPECIES), X)


@pytest.mark.parametrize(
    ("model", "function", "fields", "message"),
    [
        (SAME, "ranking", {}, "'function' is 'ranking'"),
        (parse("(float[N] x) => (y) { y = Abs(x) }"), "regression", {}, "needs 2 dimensions"),
        (SAME, "regression", {}, r"shape \[N, 3\], not \[batch, 1\]"),
        (MANY, "regression", {}, "'regressionOutput' is required"),
        (MANY, "regression", {"regressionOutput": "lost"}, "is 'lost', but the outputs are"),
        (MANY, "regression", {"regressionOutput": "flat"}, r"shape \[N\], not"),
        (MAPS, "regression", {"regressionOutput": "output_probability"}, "must be a tensor"),
        (MANY, "feature_extraction", {}, "'featureExtractionOutput' is required"),
        (MANY, "feature_extraction", {"featureExtractionOutput": "count"}, "float or double"),
        (MANY, "feature_extraction", {"featureExtractionOutput": "deep"}, r"not \[batch, length"),
        (SAME, "classification", {}, r"needs label\.txt\."),
        (SAME, "classification", {"labels": ["a"]}, "1 labels, but 'p' has 3 classes"),
        (MANY, "classification", {"labels": ABC}, f"'{PROBABILITY}' is required"),
        (MANY, "classification", {PROBABILITY: "p"}, f"label.txt or '{LABEL}'"),
        (POOLED, "feature_extraction", {}, "a row for each row"),
        (POOLED, "classification", {"labels": ABC}, "a row for each row"),
        (POOLED, "clustering", {"clusteringProbOutput": "p"}, "a row for each row"),
        (MAPS, "classification", {LABEL: "output_probability"}, "must name a tensor"),
        (MAPS, "classification", {PROBABILITY: "output_label"}, "must name the sequence"),
        (SAME, "clustering", {}, "exactly one of"),
        (SAME, "clustering", {"clusteringProbOutput": "p", "clusteringDistanceOutput": "p"}, "one"),
        (PICTURES, "clustering", IMAGE, "images are for classification"),
        (TWO_PICTURES, "feature_extraction", IMAGE, "one numeric input"),
        (PICTURES, "feature_extraction", {}, "'inputTensorDimNames' must list"),
        (PICTURES, "feature_extraction", IMAGE | {"width": None}, "needs 'width'"),
        (PICTURES, "feature_extraction", IMAGE | {"height": 4}, "'height' is 4, but"),
        (PICTURES, "feature_extraction", IMAGE | {"channel": 1}, "must have 3 channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_rule_has_its_error(load, model, function, fields, message):
    with pytest.raises(onnxjit.ModelError, match=rf"p\.zip: .*{message}"):
        load(model, function, **fields)


FILES = {"m.onnx": SAME.SerializeToString(), "metadata.json": '{"function": "classification"}'}


def test_files_as_people_save_them(tmp_path):
    files = {f"birds/{name.upper()}": content for name, content in FILES.items()}
    files["birds/METADATA.JSON"] = FILES["metadata.json"].encode("utf-8-sig")
    files |= {"birds/Label.txt": "\ufeffa \r\n\r\nø\r\nc\r\n\r\n", "__MACOSX/birds/._m.onnx": ""}
    zipfile.ZipFile(zipped(tmp_path / "p.zip", files)).extractall(tmp_path)
    for path in tmp_path / "p.zip", tmp_path / "birds":
        assert [item.label for item in onnxjit.load_package(path).score(ROWS)[0]] == list("øac")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m.onnx": None}, r"one \*\.onnx file, but holds none"),
        ({"other.onnx": "x"}, r"holds \['m.onnx', 'other.onnx'\]"),
        ({"metadata.json": None}, "one metadata.json"),
        ({"metadata.json": "{function}"}, "not valid JSON"),
        ({"metadata.json": "[]"}, "must hold an object"),
        ({"metadata.json": "{}"}, "needs 'function'"),
        ({"label.txt": "ø".encode("cp1252")}, "UTF-8"),
        ({"label.txt": "a" * 2000}, "over the limit"),
    ],
)
def test_faulty_files(tmp_path, monkeypatch, change, message):
    monkeypatch.setattr(contents, "MAX_TEXT_BYTES", 1000)
    files = {name: content for name, content in (FILES | change).items() if content}
    with pytest.raises(onnxjit.ModelError, match=message):
        onnxjit.load_package(zipped(tmp_path / "p.zip", files))


def test_what_is_not_a_package(tmp_path):
    (tmp_path / "m.onnx").write_bytes(FILES["m.onnx"])
    for name in "m.onnx", "missing.zip":
        with pytest.raises(onnxjit.ModelError, match="cannot be read as a folder or a zip"):
            onnxjit.load_package(tmp_path / name)
