import numpy as np
import pytest
from onnx import helper, numpy_helper

import onnxjit
from tests.support.models import chain, lowered

RANDOM = np.random.default_rng(0)
KEYS = {
    "one": np.array([3]),
    "dense": np.arange(-50, 5000),
    "high bits": np.arange(-500, 500) << 52,
    "repeated": RANDOM.integers(0, 20, 100),
    "floats": np.float32([0.0, np.nan, np.inf, -np.inf, 0.1, 1e-45, *RANDOM.standard_normal(300)]),
    "doubles": np.array([-0.0, 0.1, 5e-324, 1e300, -np.nan]),
}


def encoder(keys):
    tensors = {"keys": keys, "values": np.arange(len(keys)) + 10, "default": np.array([-7])}
    attributes = {f"{name}_tensor": numpy_helper.from_array(x) for name, x in tensors.items()}
    node = helper.make_node("LabelEncoder", ["X"], ["Y"], domain="ai.onnx.ml", **attributes)
    return chain([node], keys, ["Y"], ml=4)


@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_numbers_are_found_as_in_a_dictionary(keys):
    x = np.concatenate([keys, -keys, keys + 1, np.zeros(1, keys.dtype)])
    table = {key if key == key else None: place + 10 for place, key in enumerate(keys.tolist())}
    want = [table.get(item if item == item else None, -7) for item in x.tolist()]
    assert lowered(encoder(keys)).evaluate({}, x)[0].tolist() == want
    assert onnxjit.compile(encoder(keys))(x).tolist() == want


def test_tables_of_every_size_share_a_kernel():
    assert len({onnxjit.compile(encoder(KEYS[name])).source for name in ("one", "dense")}) == 1
