"""Every convolution strategy against NumPy in float64, on guarded buffers."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from onnxjit.codegen.cpu.convolutions.depthwise import depthwise_launch, is_depthwise
from onnxjit.codegen.cpu.convolutions.direct import direct_launch
from onnxjit.codegen.cpu.convolutions.indirection import Indirection
from onnxjit.codegen.cpu.convolutions.winograd import WinogradWriter, patch_side
from onnxjit.codegen.cpu.convolutions.winograd_lines import LineWriter, line_cut
from onnxjit.codegen.cpu.source import CpuSource
from onnxjit.ir import expr, sizes
from onnxjit.ir.builder import make_node
from onnxjit.ir.conv import Conv, Window
from onnxjit.ir.graph import Constant, Value
from onnxjit.ir.matmul import no_epilogue
from onnxjit.ir.sizes import Symbol
from onnxjit.ir.types import TensorType
from tests.support.effort import examples
from tests.support.launches import run_launches, setting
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
    launch = (depthwise_launch if is_depthwise(node, setting().target) else direct_launch)(
        node, setting()
    )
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
    assert is_depthwise(node, setting().target)
    assert error(node, depthwise_launch(node, setting()), x, w) < 1e-5


@pytest.mark.parametrize("inputs", [40, 700], ids=["several taps a chunk", "several chunks a tap"])
def test_sums_longer_than_a_chunk(inputs):
    w = normal(3, 3, inputs, 20)
    node = conv_node(w, [SAME, SAME])
    assert error(node, direct_launch(node, setting()), normal(1, 5, 7, inputs), w) < 1e-5


def taps_and_depth(node):
    source = CpuSource(setting())
    indirection = Indirection(node, source, source.view(node.inputs[0]))
    return indirection.taps, indirection.depth


def test_a_joined_tap_sees_nothing_of_the_lines_around_it():
    w, windows = normal(3, 7, 3, 9), [SAME, Window(7, 2, 1, 9, 8)]
    node = conv_node(w, windows)
    assert taps_and_depth(node) == (3, 21)
    launch = direct_launch(node, setting())
    for width in 1, 5, 40:
        x = normal(2, 6, width, 3)
        x[0, 2, -1] = x[1, 4, 0] = np.nan
        want = exact(x, w, windows) + np.arange(9)
        np.testing.assert_allclose(*run_launches(node, [launch], x), want, atol=1e-4)


def test_taps_that_lie_end_to_end_across_axes():
    w, windows = normal(3, 1, 2, 9), [Window(3, 2), Window(1)]
    node = conv_node(w, windows, sides=[11, 1])
    assert taps_and_depth(node) == (1, 6)
    assert error(node, direct_launch(node, setting()), normal(2, 11, 1, 2), w) < 1e-5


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
    launch = WinogradWriter(node, setting(), side).launch()
    for image in images:
        assert error(node, launch, normal(*image, inputs), w) < bound


FORMS = pytest.mark.parametrize(
    ("side", "kernel", "stride"),
    [(4, (3, 3), 1), (2, (3, 3), 1), (2, (5, 5), 1), (2, (3, 3), 2), (4, (3, 2), 1)],
)
SCALES = np.float32(10) ** np.linspace(-4, 4, 21, dtype=np.float32)  # of the input's channels


def winograd(x, side, kernel, stride):
    """The result, the true one, and the sum of the sizes of each output's terms."""
    w = normal(*kernel, len(SCALES), 70) / (SCALES[:, None] * 10)
    node = conv_node(w, [Window(taps, stride, 1, taps // 2, taps // 2) for taps in kernel])
    (y,) = run_launches(node, [WinogradWriter(node, setting(), side).launch()], x)
    with np.errstate(all="ignore"):
        want, size = exact(x, w, node.op.windows), exact(np.abs(x), np.abs(w), node.op.windows)
    return y, want + np.arange(70), size


@FORMS
@pytest.mark.parametrize("mark", [np.nan, np.inf, -3.4e38, 1e7, -9999, 65535])
def test_winograd_keeps_a_mark_in_its_windows(side, kernel, stride, mark):
    x = normal(18, 13, 14, len(SCALES)) * SCALES
    for n in range(16):  # at each place in a patch, in one channel or in all
        x[n, 4 + n // 4, 4 + n % 4, 10 if n % 3 else slice(10, None)] = mark
    x[16, :, 6:, 10:] = x[17, 0, 0, 10] = x[17, -1, -1, 10] = mark
    y, want, size = winograd(x, side, kernel, stride)
    finite = np.isfinite(want)
    np.testing.assert_array_equal(y[~finite], want[~finite])
    fits = size < np.finfo(np.float32).max  # no partial sum can overflow
    np.testing.assert_array_less(np.abs(y[fits] - want[fits]), 5e-6 * size[fits] + 1e-5)


@FORMS
def test_winograd_gives_zero_for_a_window_of_zeros(side, kernel, stride):
    x = normal(2, 13, 14, len(SCALES)) * SCALES
    x[0, 6:] = x[1, :, :7] = 0
    y, want, _ = winograd(x, side, kernel, stride)
    blank = (want == np.arange(70)).all(axis=-1)
    np.testing.assert_array_equal(y[blank], want[blank])
    np.testing.assert_allclose(y, want, atol=5e-5)


def test_ordinary_images_are_not_convolved_again():
    """Repair reads the weights as they are, so once they are cleared it gives itself away."""
    w, x = normal(3, 3, len(SCALES), 64) / SCALES[:, None], normal(4, 21, 22, len(SCALES))
    x[0], x[1] = np.maximum(x[0] - 1, 0), np.exp(1.5 * x[1])
    x[2, :6], x[3, :, 9:] = 0, 0.5
    node = conv_node(w, [SAME, SAME])
    launch, want = WinogradWriter(node, setting(), 4).launch(), exact(x * SCALES, w, [SAME, SAME])
    w[...] = 0
    np.testing.assert_allclose(
        *run_launches(node, [launch], x * SCALES), want + range(64), atol=0.01
    )
    x[0, 5, 5] = 1e4
    assert (run_launches(node, [launch], x * SCALES)[0][0, 5, 5] == range(64)).all()


def test_weights_that_are_not_finite_rule_winograd_out(target):
    w = normal(3, 3, 64, 64)
    w[1, 1, 0, 0] = np.inf
    assert patch_side(conv_node(w, [SAME, SAME], sides=[56, 56]), target) is None


def test_small_maps_do_not_repay_larger_weights(target):
    def choice(size, channels):
        return patch_side(
            conv_node(normal(3, 3, channels, channels), [SAME, SAME], sides=[size] * 2), target
        )

    assert (choice(56, 64), choice(1, 256)) == (4, None)


@pytest.mark.parametrize("cut", [-9, 0.3], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    ("windows", "groups", "depth"),
    [([Window(1, 2)] * 2, 1, 64), ([SAME, SAME], 2, 70), ([SAME, Window(3)], 1, 24)],
)
def test_skipping_zeros_changes_no_bit(windows, groups, depth, cut):
    if not setting().target.has_avx2:
        pytest.skip("only these processors skip zeros")
    w = normal(*(window.taps for window in windows), depth, 128 * groups)
    x, results = normal(2, 7, 9, depth * groups), []
    for is_sparse in False, True:
        node = conv_node(w, windows, groups, is_sparse=is_sparse)
        launch = direct_launch(node, setting())
        assert ("skipping zeros" in launch.strategy) == is_sparse
        results += run_launches(node, [launch], np.where(x > cut, x, 0))
    np.testing.assert_array_equal(*results)


def line_launch(node):
    cut = line_cut(node, setting().target)
    assert cut is not None
    return LineWriter(node, setting(), cut).launch()


@examples(10)
@given(
    taps=st.sampled_from([3, 4, 5, 7, 11]),
    dilation=st.sampled_from([1, 1, 2, 12]),
    pads=st.tuples(*[st.sampled_from([0, 1, 40])] * 2),
    channels=st.sampled_from([(32, 32), (37, 70), (64, 24)]),
    form=st.sampled_from(["line", "rows", "column"]),
)
def test_winograd_along_a_line(taps, dilation, pads, channels, form):
    window, length = Window(taps, 1, dilation, *pads), sizes.of(Symbol("L"))
    others = {"line": ([], []), "rows": ([3], []), "column": ([], [1])}[form]

    def placed(own, change):
        return [*map(change, others[0]), own, *map(change, others[1])]

    w = normal(*placed(taps, lambda _: 1), *channels)
    node = conv_node(w, placed(window, lambda _: Window(1)), sides=placed(length, int))
    launch = line_launch(node)
    for batch, extra in (1, 0), (2, 5), (0, 20), (2, 33), (1, 700):
        x = normal(batch, *placed(window.span + extra, int), channels[0])
        assert error(node, launch, x, w) < 2e-5


@pytest.mark.parametrize("window", [SAME, Window(5, 1, 2, 4, 4), Window(7, 1, 3, 9, 9)], ids=str)
def test_winograd_along_a_line_keeps_a_mark_in_its_windows(window):
    scales, marks = np.tile(SCALES, 2), [np.nan, np.inf, -3.4e38, 1e7, -9999, 65535]
    w = normal(window.taps, len(scales), 70) / (scales[:, None] * 10)
    x = normal(12 * len(marks) + 1, 90, len(scales)) * scales
    for n, (mark, place) in enumerate(itertools.product(marks, range(40, 52))):
        x[n, place, 10 if n % 5 else slice(10, 21)] = mark
    x[-1, 30:] = 0
    node = conv_node(w, [window])
    (y,) = run_launches(node, [line_launch(node)], x)
    with np.errstate(all="ignore"):
        want, size = exact(x, w, [window]) + np.arange(70), exact(abs(x), abs(w), [window])
    finite, fits = np.isfinite(want), size < np.finfo(np.float32).max
    np.testing.assert_array_equal(y[~finite], want[~finite])
    np.testing.assert_array_less(np.abs(y[fits] - want[fits]), 5e-6 * size[fits] + 1e-5)
    np.testing.assert_array_equal(y[-1, 39:], want[-1, 39:])


def test_short_lines_and_few_channels_are_convolved_directly(target):
    def choice(length, channels):
        node = conv_node(normal(5, channels, channels), [Window(5)], sides=[length])
        return line_cut(node, target)

    assert (choice(4000, 64).points, choice(8, 64), choice(4000, 2)) == (8, None, None)
