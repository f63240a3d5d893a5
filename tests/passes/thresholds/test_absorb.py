import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import onnxjit
from onnxjit.ir import ordinals
from onnxjit.passes.thresholds.absorb import absorb_into_thresholds
from tests.support import forests
from tests.support.models import chain, ml_node
from tests.support.passes import after, kinds

VALUES = [0.0, 1.0, -2.5, 0.1, 1e-40, 3e38, np.inf, -np.inf]
FACTORS = st.lists(
    st.floats(width=32, allow_nan=False, allow_infinity=False).filter(bool), min_size=2, max_size=2
)


def behind(nodes, dtype, features=2, leaves=3):
    rng = np.random.default_rng(0)
    modes = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
    trees = [
        forests.grow(rng, leaves, 2, modes, VALUES, lambda: {0: float(rng.integers(999))})
        for _ in range(25)
    ]
    return chain(
        [*nodes, forests.regressor(trees, inputs=["Z"])], np.ones((1, features), dtype), ["Y"]
    )


def constant(values):
    return helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(values))


def absorbed(model, dtype, features=2):
    """Checked on both sides of every new threshold, where a wrong one would show."""
    rng = np.random.default_rng(1)
    graph = after(absorb_into_thresholds, model, forests.probes(rng, VALUES, 50, features, dtype))
    tests = next(node.op.tests for node in graph.nodes if hasattr(node.op, "tests"))
    values = ordinals.from_ordinal(
        np.concatenate([tests.threshold, tests.low, tests.high]), tests.dtype
    )
    return after(absorb_into_thresholds, model, forests.probes(rng, values, 1000, features, dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@settings(max_examples=20)
@given(offset=FACTORS, scale=FACTORS)
def test_a_scaler_of_any_sign_and_size(dtype, offset, scale):
    model = behind([ml_node("Scaler", outputs=["Z"], offset=offset, scale=scale)], dtype)
    assert kinds(absorbed(model, dtype)) == ["Forest", "Map"]


@pytest.mark.parametrize(
    ("op", "operands"), [("Add", "cX"), ("Sub", "cX"), ("Mul", "cX"), ("Div", "Xc")]
)
def test_arithmetic_with_constants(op, operands):
    nodes = [constant(np.float32([3.3, -0.7])), helper.make_node(op, list(operands), ["Z"])]
    assert kinds(absorbed(behind(nodes, np.float32), np.float32)) == ["Forest", "Map"]


@pytest.mark.parametrize(
    ("op", "operands", "factor"), [("Mul", "Xc", 0), ("Add", "Xc", np.inf), ("Div", "cX", 1)]
)
def test_steps_that_are_not_monotone_stay(op, operands, factor):
    nodes = [constant(np.float32([2, factor])), helper.make_node(op, list(operands), ["Z"])]
    assert kinds(absorbed(behind(nodes, np.float32), np.float32)) == ["Map", "Forest", "Map"]


def test_a_cast_and_a_choice_of_columns():
    nodes = [
        constant(np.array([4, 1])),
        helper.make_node("Cast", ["X"], ["F"], to=1),
        helper.make_node("Gather", ["F", "c"], ["Z"], axis=1),
    ]
    model = behind(nodes, np.float64, features=5)
    graph = absorbed(model, np.float64, features=5)
    assert kinds(graph) == ["Forest", "Map"] and graph.nodes[0].inputs == graph.inputs


@pytest.mark.parametrize(("own", "other"), [(np.float32, np.float64), (np.float64, np.float32)])
def test_the_other_float_is_converted_until_that_has_cost_a_compile(own, other, monkeypatch):
    monkeypatch.setattr("onnxjit.function.callable.MAX_CONVERTED", 15_000)
    function = onnxjit.compile(behind([helper.make_node("Identity", ["X"], ["Z"])], own))
    x = forests.probes(np.random.default_rng(0), VALUES, 3000, 2, np.float32).astype(other)
    want, variants = function(x.astype(own)), []
    for rows in [x[:2000]] * 10 + [x] * 5:
        np.testing.assert_array_equal(function(rows), want[: len(rows)])
        variants.append(function.explain().count("for inputs"))
    assert variants == [1] * 13 + [2] * 2


@pytest.mark.parametrize("leaves", [3, 300], ids=["swept", "walked"])
@pytest.mark.filterwarnings("ignore:overflow")
def test_float64_for_a_float32_input_is_read_in_place(leaves, monkeypatch):
    monkeypatch.setattr("onnxjit.function.callable.MAX_CONVERTED", 0)
    monkeypatch.setattr("onnxjit.function.callable.MIN_IN_PLACE", 0)
    function = onnxjit.compile(
        behind([helper.make_node("Identity", ["X"], ["Z"])], np.float32, leaves=leaves)
    )
    near = np.array(VALUES)[:, None] * (1 + np.arange(-8, 9) * 2.0**-26)
    x = forests.probes(np.random.default_rng(0), near.ravel(), 3000, 2, np.float64)
    for rows in x, *np.split(x[:200], 200):
        np.testing.assert_array_equal(function(rows), function(rows.astype(np.float32)))
    steps = function.explain().split("for inputs [float64[N, 2]]:\n")[1].splitlines()[1:]
    assert len(steps) == 2 and "TreeEnsembleRegressor" in steps[0]
