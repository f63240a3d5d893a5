"""The stand-ins for other interfaces, against the originals."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import onnxjit
from tests.support.models import assert_same

X, Y = load_iris(return_X_y=True)
X = X.astype(np.float32)
MODEL = to_onnx(DecisionTreeClassifier(max_depth=3).fit(X, Y), X[:1]).SerializeToString()


def observe(runtime):
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = runtime.InferenceSession(MODEL, options, providers=["CPUExecutionProvider"])
    ports = [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]
    meta = session.get_modelmeta()
    facts = meta.producer_name, meta.graph_name, meta.domain, meta.version, meta.description
    results = session.run(None, {"X": X}) + session.run(["output_probability"], {"X": X[:1]})
    return (ports, facts, meta.custom_metadata_map, session.get_providers()), results


def test_a_program_for_onnxruntime_runs_unchanged():
    (ours, got), (theirs, want) = observe(onnxjit), observe(onnxruntime)
    assert ours == theirs
    assert_same(got, want)
    assert type(got[1]) is list and type(got[1][0]) is dict


def test_session_errors():
    with pytest.raises(onnxjit.InputError, match="no output 'z'"):
        onnxjit.InferenceSession(MODEL).run(["z"], {"X": X})
    with pytest.raises(onnxjit.DeviceError, match="CPUExecutionProvider"):
        onnxjit.InferenceSession(MODEL, providers=["CoreMLExecutionProvider"])


def test_a_missing_gpu_is_never_passed_over_in_silence():
    absent = "CUDAExecutionProvider", {"device_id": 999}
    with pytest.raises(onnxjit.DeviceError):
        onnxjit.InferenceSession(MODEL, providers=[absent])
    with pytest.warns(UserWarning, match="in place of CUDA"):
        session = onnxjit.InferenceSession(MODEL, providers=[absent, "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_the_backend_runs_a_node():
    (y,) = onnxjit.backend.run_node(helper.make_node("Sub", ["a", "b"], ["y"]), [X, X[0]])
    np.testing.assert_array_equal(y, X - X[0])
    assert onnxjit.backend.supports_device("CPU") and not onnxjit.backend.supports_device(
        "CUDA:999"
    )
