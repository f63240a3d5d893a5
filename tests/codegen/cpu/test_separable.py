"""A depthwise convolution in one kernel with the products around it."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxjit
from onnxjit.codegen.cpu.convolutions.separable import FusedSeparable, fuse_separable
from onnxjit.codegen.cpu.convolutions.separable_writer import SeparableWriter
from onnxjit.ir.conv import Window
from tests.support.effort import examples
from tests.support.launches import run_launches, setting
from tests.support.models import assert_matches_peer, normal, optimized, parse, peer

WHOLE = "product, depthwise convolution, product, by lines"
FRONT = "product, depthwise convolution, by lines"
BACK = "depthwise convolution, product, by lines"
SAME = Window(3, 1, 1, 1, 1)
LINES = {
    "point": "a = Conv(x, point) b = Relu(a)",
    "stem": "a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, stem) b = Sigmoid(a)",
    "nothing": "b = Conv<group = 24>(x, lone)",
}


def block(
    windows=(SAME, SAME),
    first="point",
    rest="y = Conv(d, last)",
    outputs="y",
    inner=40,
    shape="[N, 24, H, W]",
):
    """`rest` finishes the depthwise convolution's result, `d`."""
    taps, strides, dilations, before, after = map(list, zip(*windows, strict=True))
    inner = 24 if first == "nothing" else inner
    weights = {
        "point": normal(inner, 24, 1, 1) / 5,
        "stem": normal(inner, 24, 2, 3) / 12,
        "lone": normal(24, 1, 2, 2),
        "middle": normal(inner, 1, *taps) / 3,
        "bias": normal(inner),
        "last": normal(24, inner, 1, 1) / 6,
    }
    text = f"""(float{shape} x) => ({outputs}) {{
        {LINES[first]}
        c = Conv<group = {inner}, strides = {strides}, dilations = {dilations},
                 pads = {before + after}>(b, middle, bias)
        d = HardSwish(c)
        {rest}
    }}"""
    return parse(text, **weights)


def chained(function):
    return [kind for kind in (WHOLE, FRONT, BACK) if f"kernel {kind}" in function.explain()]


WINDOWS = st.builds(
    Window, *(st.integers(1, most) for most in (5, 3, 2)), *[st.sampled_from([0, 1, 4])] * 2
)


@examples(8)
@given(
    windows=st.tuples(WINDOWS, WINDOWS).filter(lambda pair: pair[0].taps * pair[1].taps > 1),
    first=st.sampled_from(list(LINES)),
    ends=st.booleans(),
    inner=st.sampled_from([21, 64, 130]),
    batch=st.integers(1, 3),
    width=st.sampled_from([90, 177]),
)
def test_any_share_of_the_lines_on_guarded_buffers(windows, first, ends, inner, batch, width):
    rest = "y = Conv(d, last)" if ends or first == "nothing" else "y = Neg(d)"
    graph = optimized(block(windows, first, rest, inner=inner, shape=[batch, 24, 51, width]))
    (node,) = (
        n
        for n in fuse_separable(graph.nodes, graph.outputs, setting().target, 1)
        if isinstance(n.op, FusedSeparable)
    )
    x = normal(*node.inputs[0].shape)
    (want,) = node.op.evaluate({}, x, *(value.read({}) for value in node.inputs[1:]))
    launch = SeparableWriter(node, setting()).launch()
    for pieces in 1, 4, 1000:
        (got,) = run_launches(node, [launch], x, pieces=pieces)
        np.testing.assert_allclose(got, want, atol=3e-5)


@pytest.mark.parametrize(
    ("rest", "outputs", "kinds"),
    [
        ("e = Conv(d, last) y = Add(e, x)", "y", [WHOLE]),
        ("e = Conv(d, last) f = Concat<axis = 1>(x, e) y = Softplus(f)", "y", [WHOLE]),
        ("y = Conv(d, last)", "y, b", [BACK]),
        ("y = Conv(d, last)", "y, d", [FRONT]),
        ("e = Add(d, b) y = Conv(e, last)", "y", [BACK]),
        ("y = Conv(d, last)", "y, b, d", []),
    ],
    ids=["residual", "into a Concat", "first kept", "second kept", "read twice", "both kept"],
)
def test_only_maps_that_nothing_else_reads_are_left_out(rest, outputs, kinds):
    calls = [(normal(2, 24, 14, 15),), (normal(1, 24, 1, 1),)]
    function = assert_matches_peer(block(rest=rest, outputs=outputs), *calls, atol=2e-5)
    assert chained(function) == kinds


def test_threads_and_njit_give_the_same_bits():
    model, x = block(first="stem", inner=96), normal(2, 24, 150, 90)
    alone, shared = (onnxjit.compile(model, threads=threads) for threads in (1, 2))
    assert chained(alone) == chained(shared) == [WHOLE]
    np.testing.assert_allclose(alone(x), *peer(model, x), atol=2e-5)
    np.testing.assert_array_equal(shared(x), alone(x))
    inner = shared.as_njit()
    np.testing.assert_array_equal(numba.njit(lambda x: inner(x))(x), alone(x))
