"""Every convolution strategy against NumPy in float64, on guarded buffers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from onnxjit.codegen.cpu import machine
from onnxjit.codegen.cpu.conv import direct_launch
from onnxjit.codegen.cpu.depthwise import depthwise_launch, is_depthwise
from onnxjit.codegen.cpu.lanes import VOCABULARY
from onnxjit.codegen.cpu.listing import Listing
from onnxjit.codegen.cpu.winograd import WinogradWriter, patch_side
from onnxjit.codegen.source import Source
from onnxjit.ir import expr, sizes
from onnxjit.ir.builder import make_node
from onnxjit.ir.conv import Conv, Window
from onnxjit.ir.graph import Constant, Value
from onnxjit.ir.matmul import no_epilogue
from onnxjit.ir.sizes import Symbol
from onnxjit.ir.types import TensorType
from tests.support.effort import examples
from tests.support.launches import run_launches
from tests.support.models import normal

SAME = Window(3, 1, 1, 1, 1)


def exact(x, w, windows, groups=1):
    x = np.pad(x.astype(float), [(0, 0), *((v.before, v.after) for v in windows), (0, 0)])
    seen = sliding_window_view(x, [v.span for v in windows], tuple(range(1, x.ndim - 1)))
    strides, dilations = ([slice(None, None, v[n]) for v in windows] for n in (1, 2))
    seen = np.moveaxis(seen[:, *strides, :, *dilations], x.ndim - 1, -1)
    pairs = zip(np.split(seen, groups, -1), np.split(w, groups, -1), strict=True)
    return np.concatenate([np.tensordot(a, b, w.ndim - 1) for a, b in pairs], -1)


def conv_node(w, windows, groups=1, constant=True, sides=None, is_sparse=False):
    """With an epilogue that adds each element's channel, so that a misplaced one shows."""
    sides = sides or [sizes.of(Symbol(name)) for name in "HWD"[: len(windows)]]
    x = Value(TensorType(w.dtype, (sizes.of(Symbol("N")), *sides, w.shape[-2] * groups)))
    weights = Constant.of(w) if constant else Value(TensorType(w.dtype, w.shape))
    channel = expr.index(sizes.axes(w.ndim)[-1]).cast(w.dtype)
    op = Conv(no_epilogue(w.dtype, w.ndim) + channel, tuple(windows), groups, is_sparse=is_sparse)
    return make_node(op, [x, weights])


def error(node, writer, x, w, *others):
    (got,) = run_launches(node, [writer], x, *others)
    want = exact(x, w, node.op.windows, node.op.groups)
    assert got.shape == want.shape
    return np.abs(got - want - np.arange(w.shape[-1])).max(initial=0) / np.sqrt(w[..., 0].size)


WINDOWS = st.builds(
    Window, *(st.integers(1, most) for most in (4, 3, 2)), *[st.sampled_from([0, 0, 1, 3])] * 2
)


@examples(40)
@given(
    windows=st.lists(WINDOWS, min_size=1, max_size=3),
    channels=st.sampled_from(
        [
            (1, 3, 24),
            (1, 17, 65),
            (1, 1, 1),
            (3, 5, 7),
            (32, 1, 1),
            (21, 1, 1),
            (2, 1, 2),
            (8, 4, 4),
            (3, 8, 8),
            (5, 2, 2),
        ]
    ),
    constant=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float32, np.float64]),
    seed=st.integers(0, 99),
)
def test_direct_and_depthwise(windows, channels, constant, dtype, seed):
    groups, inputs, outputs = channels
    w = normal(*(window.taps for window in windows), inputs, groups * outputs, dtype=dtype)
    node, rng = conv_node(w, windows, groups, constant), np.random.default_rng(seed)
    launch = (depthwise_launch if is_depthwise(node) else direct_launch)(node, {})
    for batch in 0, 1, 3:
        sides = [window.span + rng.integers(60 // len(windows) ** 2) for window in windows]
        x = normal(batch, *sides, groups * inputs, dtype=dtype)
        assert error(node, launch, x, w, *[w] * (not constant)) < 100 * np.finfo(dtype).eps


@pytest.mark.parametrize(
    ("groups", "size", "along", "width"),
    [
        (32, 1, SAME, 14),
        (21, 1, Window(7, 2, 1, 3, 3), 23),
        (5, 1, Window(31, 1, 2, 30, 0), 300),
        (270, 1, SAME, 3),
        (9, 2, Window(3, 2), 23),
        (8, 2, Window(5, 1, 1, 2, 2), 1),
    ],
)
def test_small_groups_share_a_vector(groups, size, along, width):
    w, x = normal(3, along.taps, size, groups * size), normal(2, 9, width, groups * size)
    node = conv_node(w, [SAME, along], groups, sides=x.shape[1:3])
    assert is_depthwise(node)
    assert error(node, depthwise_launch(node, {}), x, w) < 1e-5


@pytest.mark.parametrize("inputs", [40, 700], ids=["several taps a chunk", "several chunks a tap"])
def test_sums_longer_than_a_chunk(inputs):
    w = normal(3, 3, inputs, 20)
    node = conv_node(w, [SAME, SAME])
    assert error(node, direct_launch(node, {}), normal(1, 5, 7, inputs), w) < 1e-5


def taps_and_depth(node):
    source = Source(VOCABULARY, {})
    listing = Listing(node, source, source.view(node.inputs[0]))
    return listing.taps, listing.depth


def test_a_joined_tap_sees_nothing_of_the_lines_around_it():
    w, windows = normal(3, 7, 3, 9), [SAME, Window(7, 2, 1, 9, 8)]
    node = conv_node(w, windows)
    assert taps_and_depth(node) == (3, 21)
    launch = direct_launch(node, {})
    for width in 1, 5, 40:
        x = normal(2, 6, width, 3)
        x[0, 2, -1] = x[1, 4, 0] = np.nan
        want = exact(x, w, windows) + np.arange(9)
        np.testing.assert_allclose(*run_launches(node, [launch], x), want, atol=1e-4)


def test_taps_that_lie_end_to_end_across_axes():
    w, windows = normal(3, 1, 2, 9), [Window(3, 2), Window(1)]
    node = conv_node(w, windows, sides=[11, 1])
    assert taps_and_depth(node) == (1, 6)
    assert error(node, direct_launch(node, {}), normal(2, 11, 1, 2), w) < 1e-5


@pytest.mark.parametrize(
    ("side", "taps", "stride", "bound"),
    [(2, 3, 1, 1e-5), (4, 3, 1, 2e-5), (2, 5, 1, 2e-5), (2, 3, 2, 1e-5)],
)
@examples(6)
@given(
    inputs=st.sampled_from([3, 16, 37]),
    outputs=st.sampled_from([5, 48, 70]),
    pads=st.tuples(*[st.integers(0, 2)] * 4),
    images=st.lists(
        st.tuples(st.integers(0, 2), *[st.integers(5, 30)] * 2), min_size=4, max_size=4
    ),
)
def test_winograd(side, taps, stride, bound, inputs, outputs, pads, images):
    w = normal(taps, taps, inputs, outputs)
    node = conv_node(w, [Window(taps, stride, 1, *pads[:2]), Window(taps, stride, 1, *pads[2:])])
    launch = WinogradWriter(node, {}, side).launch()
    for image in images:
        assert error(node, launch, normal(*image, inputs), w) < bound


@pytest.mark.parametrize(("side", "taps"), [(2, 3), (4, 3), (2, 5)])
@pytest.mark.parametrize("at", range(6, 10))
def test_winograd_spreads_a_nan_at_most_two_pixels_further(side, taps, at):
    reach = taps // 2
    node = conv_node(normal(taps, taps, 4, 4), [Window(taps, 1, 1, reach, reach)] * 2)
    x = normal(1, 16, 16, 4)
    x[0, at, at, 0] = np.nan
    (y,) = run_launches(node, [WinogradWriter(node, {}, side).launch()], x)
    distance = np.abs(np.indices((16, 16)) - at).max(axis=0)
    assert np.isnan(y[0, distance <= reach]).all()
    assert not np.isnan(y[0, distance > reach + 2]).any()


def test_winograd_at_stride_2_keeps_a_nan_in_its_windows():
    w, windows, x = normal(3, 3, 4, 4), [SAME._replace(stride=2)] * 2, normal(4, 16, 16, 4)
    x[range(4), range(6, 10), range(7, 11), 0] = np.nan
    node = conv_node(w, windows)
    (y,) = run_launches(node, [WinogradWriter(node, {}, 2).launch()], x)
    np.testing.assert_array_equal(np.isnan(y), np.isnan(exact(x, w, windows)))


def test_small_maps_do_not_repay_larger_weights():
    def choice(size, channels):
        return patch_side(
            conv_node(normal(3, 3, channels, channels), [SAME, SAME], sides=[size] * 2)
        )

    assert (choice(56, 64), choice(1, 256)) == (4, None)


@pytest.mark.skipif(not machine.AVX2, reason="only these processors skip zeros")
@pytest.mark.parametrize("cut", [-9, 0.3], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    ("windows", "groups", "depth"),
    [([Window(1, 2)] * 2, 1, 64), ([SAME, SAME], 2, 70), ([SAME, Window(3)], 1, 24)],
)
def test_skipping_zeros_changes_no_bit(windows, groups, depth, cut):
    w = normal(*(window.taps for window in windows), depth, 128 * groups)
    x, results = normal(2, 7, 9, depth * groups), []
    for is_sparse in False, True:
        node = conv_node(w, windows, groups, is_sparse=is_sparse)
        launch = direct_launch(node, {})
        assert ("skipping zeros" in launch.strategy) == is_sparse
        results += run_launches(node, [launch], np.where(x > cut, x, 0))
    np.testing.assert_array_equal(*results)
