"""onnx's own node tests, for every case whose operators and types onnxjit claims."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import onnxjit
from onnxjit.frontend.entry import entry, input_ports
from onnxjit.frontend.load import load


def claimed(case):
    try:
        model = load(case.model)
        entry(model, input_ports(model, {}), None)
    except onnxjit.UnsupportedError:
        return False
    return True


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


with warnings.catch_warnings(action="ignore"):
    CASES = [case for case in load_model_tests(kind="node") if claimed(case)]


def test_the_claim_is_broad():
    assert len(CASES) > 1300


EXPECTED_FAILURES = {
    r"small_log_probability.*expanded": "the graph rounds 1 + 1e-17 to 1 before its logarithm",
    r"training_dropout(_default)?(_mask)?$": "training is refused",
    r"dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts taps past the padding, which onnxruntime and PyTorch do not"
    ),
}


def marked(case):
    reasons = (why for pattern, why in EXPECTED_FAILURES.items() if re.search(pattern, case.name))
    marks = [pytest.mark.xfail(reason=reason) for reason in reasons]
    return pytest.param(case, id=case.name, marks=marks)


@pytest.mark.parametrize("case", [marked(case) for case in CASES])
def test_node(case):
    prepared = onnxjit.backend.prepare(case.model)
    for inputs, outputs in case.data_sets:
        results = prepared.run([as_array(value) for value in inputs])
        for got, want in zip(results, map(as_array, outputs), strict=True):
            want = np.asarray(want)
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=case.rtol, atol=case.atol)
            else:
                np.testing.assert_array_equal(got, want)
