import numpy as np

from onnxjit.passes.channel_scales import fold_channel_scales
from tests.support.models import normal, parse
from tests.support.passes import after, kinds

WEIGHTS = {name: normal(4, seed=seed) for seed, name in enumerate(["b", "scale", "shift", "mean"])}
WEIGHTS |= {"w": normal(4, 4, 2), "variance": np.float32([1, 2, 0.1, 9])}
LAYERS = """c = Conv(x, w, b) n = BatchNormalization(c, scale, shift, mean, variance)
            d = Conv(n, w) y = BatchNormalization(d, scale, shift, mean, variance)"""


def folded(outputs):
    model = parse(f"(float[N, 4, 9] x) => ({outputs}) {{ {LAYERS} }}", **WEIGHTS)
    return after(fold_channel_scales, model, normal(2, 4, 9), rtol=1e-5, atol=1e-5)


def test_each_batch_normalisation_leaves_one_bias():
    assert kinds(folded("y")) == ["Map", "Conv", "Map", "Conv", "Map", "Map"]


def test_a_product_that_is_read_elsewhere_keeps_its_weights():
    graph = folded("y, d")
    second = [node for node in graph.nodes if type(node.op).__name__ == "Conv"][1]
    np.testing.assert_array_equal(second.inputs[1].array, WEIGHTS["w"].transpose(2, 1, 0))
