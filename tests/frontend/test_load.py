import io

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxjit
from tests.support.models import chain, normal, parse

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
