"""Operators that are not in their file's opset but that onnxruntime runs, and missing imports."""

import numpy as np
import pytest

import onnxjit
from tests.support.models import (
    assert_matches_peer,
    assert_node_matches_peer,
    normal,
    parse,
    run_node,
)

IMAGE = normal(2, 3, 4, 5) + 1


@pytest.mark.parametrize("opset", [1, 8])
def test_experimental_operators(opset):
    text = """(float[N, 3, 4, 5] x) => (h, i, j, k) {
        a = ImageScaler<scale = 0.5, bias = [1.0, -2.0, 3.0]>(x)
        b = Affine<alpha = 2.0, beta = -1.0>(a) c = Scale<scale = 0.7>(b) d = ThresholdedRelu(c)
        e = ScaledTanh<alpha = 3.0, beta = 0.2>(d)
        f = ParametricSoftplus<alpha = 0.5, beta = 2.0>(e)
        h = Crop<border = [1, 2, 3, 0]>(f) i = Crop<border = [2, 1, 0, 0], scale = [2, 3]>(x)
        j = DynamicSlice(x, starts, ends, axes) k = Affine(x)
    }"""
    assert_matches_peer(parse(text, opset, starts=[1, -3], ends=[9, -1], axes=[1, 3]), [IMAGE])


@pytest.mark.parametrize("attributes", [{}, {"across_channels": 1, "normalize_variance": 0}])
def test_mean_variance_normalization_before_opset_9(attributes):
    assert_node_matches_peer("MeanVarianceNormalization", IMAGE, opset=8, **attributes)


@pytest.mark.parametrize(
    ("kind", "attributes", "message"),
    [
        ("Crop", {"border": [0, 3, 0, 2]}, "cannot crop"),
        ("Crop", {"border": [3, 0, 0, 0], "scale": [1, 3]}, "cannot crop"),
        ("ImageScaler", {"bias": [1.0]}, "1 biases for 3 channels"),
    ],
)
def test_attributes_that_do_not_fit(kind, attributes, message):
    with pytest.raises(onnxjit.ModelError, match=message):
        run_node(kind, IMAGE, opset=8, **attributes)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
@pytest.mark.parametrize(
    ("kind", "parameters"), [("LayerNormalization", 2), ("SimplifiedLayerNormalization", 1)]
)
def test_onnxruntimes_normalizations(kind, parameters, dtype, tolerance):
    inputs = IMAGE.astype(dtype), *(normal(5, dtype=dtype, seed=n) for n in range(parameters))
    options = {"opset": 14, "outputs": 1 + parameters, "rtol": tolerance, "atol": tolerance}
    assert_node_matches_peer(kind, *inputs, **options)


def test_a_model_with_no_opset_is_refused():
    model = parse("(float[N] x) => (y) { y = Softmax(x) }")
    del model.opset_import[:]
    with pytest.raises(onnxjit.ModelError, match="imports no opset"):
        onnxjit.compile(model)


def test_a_standard_domain_needs_no_import_of_its_own():
    model = parse("(float[N] x) => (y) { y = ai.onnx.ml.Binarizer(x) }")
    del model.opset_import[1:]
    assert_matches_peer(model, [normal(3)])


def test_functions_need_their_imports():
    model = parse("""(float[N] x) => (y) { y = other.F(x) }
        <domain: "other", opset_import: ["mine" : 1]> F(a) => (b) { b = Softmax(a) }""")
    with pytest.raises(onnxjit.ModelError, match="it uses 'F' of domain 'other'"):
        onnxjit.compile(model)
    model.opset_import.add(domain="other", version=1)
    with pytest.raises(onnxjit.ModelError, match="function 'F' uses 'Softmax'"):
        onnxjit.compile(model)
