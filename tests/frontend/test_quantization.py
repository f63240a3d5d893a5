import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

import onnxjit
from onnxjit.frontend.ops.layers.packed import FORMATS
from tests.support.models import (
    assert_node_matches_peer,
    host_steps,
    normal,
    parse,
    peer,
    run_node,
    single,
)

RNG = np.random.default_rng(0)
NETWORK = parse(
    """(float[N, 3, 12, 12] x) => (float[N, 10] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1) b = LeakyRelu(a) c = Conv(b, w2) d = Sigmoid(c)
        e = Mul(c, d) f = Add(e, b) g = Concat<axis = 1>(f, b)
        h = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(g) i = GlobalAveragePool(h)
        j = Flatten(i) k = MatMul(j, w3) y = Gemm<transB = 1>(k, w4, b4)
    }""",
    w1=normal(8, 3, 3, 3) / 5,
    b1=normal(8),
    w2=normal(8, 8, 1, 1) / 3,
    w3=normal(16, 12) / 4,
    w4=normal(10, 12) / 3,
    b4=normal(10),
)
del NETWORK.opset_import[1:]
IMAGES = normal(6, 3, 12, 12)


def integers(dtype, *shape):
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": IMAGES}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_what_onnxruntimes_quantiser_writes(form, per_channel, tmp_path):
    paths = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
    onnx.save(NETWORK, paths[0])
    # Without VNNI, onnxruntime's own sums saturate unless the weights keep to 7 bits.
    options = {"per_channel": per_channel, "reduce_range": True}
    unsigned = quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(*paths, weight_type=unsigned, **options)
    else:
        form = quantization.QuantFormat[form]
        quantization.quantize_static(*paths, Samples(), form, activation_type=unsigned, **options)
    function = onnxjit.compile(paths[1])
    (want,) = peer(onnx.load(paths[1]), IMAGES, as_written=True)
    errors = np.abs(function(IMAGES) - want) / (np.ptp(want) / 255)
    assert errors.max() < 1.1 and np.mean(errors > 0.1) < 0.1 and not host_steps(function)


@pytest.mark.parametrize("depth", [7, 5000])
@pytest.mark.parametrize("constant", [(), (1, 3)])
def test_integer_products_are_exact(depth, constant):
    a, b, zeros = integers(np.uint8, 9, depth), integers(np.int8, depth, 20), integers(np.int8, 20)
    a[0], b[:, 0], zeros[0] = 255, 127, -128
    got = run_node("MatMulInteger", a, b, np.uint8(0), zeros, constant=constant)
    np.testing.assert_array_equal(got, np.int32(a) @ (np.int32(b) - zeros), strict=True)


def test_integer_convolutions_are_exact():
    x, w = integers(np.uint8, 1, 64, 20, 20), integers(np.uint8, 32, 64, 3, 3)
    zeros = np.uint8(9), np.uint8(120)
    assert_node_matches_peer("ConvInteger", x, w, *zeros, pads=[1] * 4, constant=(1, 2, 3))


def test_four_bit_weights():
    packed, scales = integers(np.uint8, 12, 3, 16), normal(36) / 8
    attributes = {"K": 80, "N": 12, "block_size": 32, "bits": 4, "domain": "com.microsoft"}
    inputs = normal(2, 80), packed, scales, integers(np.uint8, 24)
    assert_node_matches_peer("MatMulNBits", *inputs, constant=(1, 2, 3), atol=1e-5, **attributes)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FORMATS)
def test_packed_blocks(name):
    elements, size, _ = FORMATS[name]
    attributes = {"format": f"gguf:{name}", "shape": [20, 2 * elements], "opset": 29}
    model, (x,) = single("DequantizePacked", integers(np.uint8, 40 * size), **attributes)
    (want,) = ReferenceEvaluator(model).run(None, {"x0": x})
    np.testing.assert_array_equal(onnxjit.compile(model)(x), want)
