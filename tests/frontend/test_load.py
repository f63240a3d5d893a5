import io

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxjit
from tests.support.models import chain, ml_node, normal, parse

MODEL = parse("(float[N, 300] x) => (y) { y = Add(x, w) }", w=normal(300))
X = normal(2, 300)


def test_every_kind_of_source(tmp_path):
    data, path = MODEL.SerializeToString(), tmp_path / "model.onnx"
    onnx.save(onnx.load_from_string(data), path, save_as_external_data=True, location="weights")
    for source in MODEL, data, io.BytesIO(data), path, str(path):
        np.testing.assert_array_equal(onnxjit.compile(source)(X), X + normal(300))
    assert MODEL.SerializeToString() == data


def test_nodes_in_any_order_and_initializers_listed_as_inputs():
    model = parse("(float[1] x, float[1] w) => (y) { y = Neg(s) s = Add(x, w) }", w=np.float32([2]))
    assert onnxjit.compile(model)([1]) == [-3]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"", "empty"), (MODEL.SerializeToString()[:500], "cut short")],
)
def test_unreadable_files_are_named(tmp_path, content, message):
    path = tmp_path / "broken.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(onnxjit.ModelError, match=rf"broken\.onnx.*{message}"):
        onnxjit.compile(path)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, lost)", "Add 'y' reads 'lost', which nothing defines"),
        ("y = Add(x, z) z = Neg(y)", "cycle"),
        ("y = Add(x)", "input 1 is missing"),
        ("y = MatMul(x, x)", r"MatMul 'y': cannot multiply float32\[2, 3\] by float32\[2, 3\]"),
        ("y = Softmax<axis=2>(x)", "axis 2 does not exist"),
        ("i = Cast<to=7>(x) y = Add(x, i)", "float32 and int64"),
    ],
)
def test_models_that_contradict_themselves(body, message):
    with pytest.raises(onnxjit.ModelError, match=message):
        onnxjit.compile(parse(f"(float[2, 3] x) => (y) {{ {body} }}"))


def test_every_missing_operator_is_listed_at_once():
    nodes = [
        helper.make_node("Neg", ["X"], ["a"]),
        helper.make_node("Frobnicate", ["a"], ["b"], "first", domain="acme"),
        helper.make_node("Twiddle", ["b"], ["Y"]),
    ]
    model = chain(nodes, X, "Y")
    with pytest.raises(onnxjit.UnsupportedError, match=r"(?s)Frobnicate \(acme.*'first'.*Twiddle"):
        onnxjit.compile(model)
    np.testing.assert_array_equal(onnxjit.compile(model, outputs=["a"])(X), -X)


def test_a_future_opset_is_refused_but_a_future_ir_version_is_not():
    with pytest.raises(onnxjit.UnsupportedError, match="opset 999"):
        onnxjit.compile(parse("(float[1] x) => (y) { y = Neg(x) }", opset=999))
    model = parse("(float[1] x) => (y) { y = Neg(x) }")
    model.ir_version = 999
    assert onnxjit.compile(model)([1]) == [-1]


def test_names_never_reach_the_source():
    name = "'\"\nraise SystemExit # PWNED"
    model = chain([helper.make_node("Softmax", ["X"], [name], name)], X, [name])
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = name
    function = onnxjit.compile(model)
    np.testing.assert_allclose(function(X).sum(axis=1), 1, rtol=1e-6)
    assert "def kernel" in function.source and "PWNED" not in function.source


def test_local_functions_nest_and_pass_attributes_on():
    model = parse(
        """(float[N] x) => (y) { t = mine.Twice<slope = 0.5>(x) y = mine.Twice(t) }
        <domain: "mine", opset_import: ["mine" : 1]>
        Twice<slope: float = 0.25>(x) => (y) {
            t = mine.Once<a: float = @slope>(x) y = mine.Once<a: float = @slope>(t)
        }
        <domain: "mine", opset_import: ["" : 21]>
        Once<a>(x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }"""
    )
    assert onnxjit.compile(model)([-64, 3]).tolist() == [-1, 3]


def test_a_function_that_calls_itself():
    text = """(float[N] x) => (y) { y = mine.F(x) }
        <domain: "mine", opset_import: ["mine" : 1]> F(x) => (y) { y = mine.F(x) }"""
    with pytest.raises(onnxjit.ModelError, match="'F' calls itself"):
        onnxjit.compile(parse(text))


def test_an_opset_older_than_broadcasting():
    text = "(float[2, 3, 2] x) => (float[2, 3, 2] y) { y = Add<broadcast = 1, axis = 1>(x, b) }"
    model = parse(text, opset=6, b=np.float32([1, 2, 3]))
    assert onnxjit.compile(model)(np.zeros((2, 3, 2)))[1].tolist() == [[1, 1], [2, 2], [3, 3]]


def test_sparse_and_external_tensors(tmp_path):
    model = parse("(float[2, 2] x) => (y) { t = Add(x, s) y = Mul(t, w) }", w=np.float32([2, 3]))
    values, places = map(onnx.numpy_helper.from_array, (np.float32([5]), np.int64([2])), "sp")
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2, 2]))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert onnxjit.compile(tmp_path / "m.onnx")(np.ones((2, 2))).tolist() == [[2, 3], [12, 3]]
    with pytest.raises(onnxjit.ModelError, match="Pass the model's path"):
        onnxjit.compile((tmp_path / "m.onnx").read_bytes())


@pytest.mark.parametrize("fault", ["missing", "short", "above", "absolute", "linked"])
def test_external_data_must_be_whole_and_in_the_folder(tmp_path, fault):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "outside").write_bytes(bytes(1200))
    (folder / "short").write_bytes(bytes(1196))
    (folder / "linked").symlink_to(tmp_path / "outside")
    model = onnx.load_from_string(MODEL.SerializeToString())
    (weights,) = model.graph.initializer
    weights.ClearField("raw_data")
    weights.data_location = weights.EXTERNAL
    place = {"above": "../outside", "absolute": str(tmp_path / "outside")}.get(fault, fault)
    weights.external_data.add(key="location", value=place)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(onnxjit.ModelError, match=r"m\.onnx: tensor 'w' cannot be read"):
        onnxjit.compile(folder / "m.onnx")


@pytest.mark.parametrize("size", [299, 301, -300, 1 << 40])
def test_bytes_that_disagree_with_their_shape(size):
    model = onnx.load_from_string(MODEL.SerializeToString())
    model.graph.initializer[0].dims[0] = size
    with pytest.raises(onnxjit.ModelError, match="tensor 'w'"):
        onnxjit.compile(model)


def test_an_attribute_of_the_wrong_type():
    with pytest.raises(onnxjit.ModelError, match="'axis' of Softmax 'y' must be of type INT"):
        onnxjit.compile(parse('(float[2] x) => (y) { y = Softmax<axis = "last">(x) }'))


def test_a_name_that_is_not_utf8():
    file = parse("(float[N] x) => (why) { why = Neg(x) }").SerializeToString()
    assert onnxjit.compile(file.replace(b"why", b"w\xffy"))([2]) == [-2]


def test_labels_never_reach_the_source():
    labels = ["'\"\nraise SystemExit # PWNED", "{PWNED}\\"]
    nodes = [
        ml_node(
            "LinearClassifier",
            outputs=["label", "scores"],
            coefficients=[1.0, -1.0],
            intercepts=[0.0, 0.0],
            classlabels_strings=labels,
        ),
        ml_node("LabelEncoder", ["label"], ["code"], keys_strings=labels, values_int64s=[7, 8]),
    ]
    function = onnxjit.compile(chain(nodes, normal(1, 1), ["label", "code"]))
    assert [y.tolist() for y in function([[1], [-1]])] == [labels, [7, 8]]
    assert "def kernel" in function.source and "PWNED" not in function.source


def test_a_map_with_keys_of_no_type():
    model = parse("(map(int64, float) x) => (y) { y = ai.onnx.ml.CastMap(x) }")
    model.graph.input[0].type.map_type.key_type = 999
    with pytest.raises(onnxjit.ModelError, match="999"):
        onnxjit.compile(model)
