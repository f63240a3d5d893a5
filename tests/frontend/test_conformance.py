"""onnx's own backend suite: every node test, simple model and light model."""

import re
import warnings

import numpy as np
import pytest
from onnx.backend.test import BackendTest

import onnxjit

# By a pattern of names: what the test must raise, and why.
EXPECTED_FAILURES = {
    r"test_(adagrad|adam|(nesterov_)?momentum|gradient_of)_": (
        onnxjit.UnsupportedError,
        "training is not supported",
    ),
    r"test_bernoulli_|training_dropout(_default)?(_mask)?_cpu": (
        AssertionError,
        "it expects NumPy's own draws",
    ),
    r"small_log_probability_float(32|64).*expanded(_ver18)?_cpu": (
        AssertionError,
        "the graph adds a tiny term to 1",
    ),
    r"test_dft_inverse(_opset19)?_cpu": (
        AssertionError,
        "it expects float32 rounding noise where the result is 0",
    ),
    r"test_loop16_seq_none": (
        TypeError,
        "the suite's comparison raises on a sequence that holds a scalar",
    ),
    r"dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        AssertionError,
        "it counts taps past the padding, which onnxruntime and PyTorch do not",
    ),
}

with warnings.catch_warnings(action="ignore"):
    SUITE = {
        name: case
        for case in BackendTest(onnxjit.backend, __name__).test_cases.values()
        for name in vars(case)
        if re.fullmatch(r"test_.*_cpu", name)
    }


def reasons(name):
    return [why for pattern, why in EXPECTED_FAILURES.items() if re.search(pattern, name)]


def marked(name):
    marks = [pytest.mark.xfail(raises=error, reason=why) for error, why in reasons(name)]
    return pytest.param(name, marks=marks)


@pytest.mark.conformance
@pytest.mark.parametrize("name", [marked(name) for name in sorted(SUITE)])
def test_backend(name, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("ONNX_HOME", str(tmp_path_factory.getbasetemp()))
    # An expected failure must not pass by luck.
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed=None: np.random.Generator(np.random.PCG64(seed or 0))
    )
    getattr(SUITE[name](name), name)()


def test_nearly_all_node_tests_are_expected_to_pass():
    nodes = [name for name, case in SUITE.items() if "Node" in case.__name__]
    assert len(nodes) > 2000 and sum(not reasons(name) for name in nodes) >= 0.98 * len(nodes)
