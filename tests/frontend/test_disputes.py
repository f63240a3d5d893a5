"""Cases on which runtimes disagree, or once did. docs/numerics.md gives the rules."""

import numpy as np
import pytest

import onnxjit
from tests.support.models import assert_matches_peer, assert_same, normal, parse, run_node

ROW = np.arange(5, dtype=np.float32)
LIKE_PYTORCH = '<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'


def resizing(scale, settings):
    text = f"(float[1, W] x) => (y) {{ y = Resize{settings}(x, , s) }}"
    return parse(text, s=np.float32([1, scale]))


def ramp(width):
    return np.arange(width, dtype=np.float32)[None]


def test_empty_axes_squeeze_nothing():
    x = normal(1, 2, 1)
    assert_same([run_node("Squeeze", x, np.int64([]), constant=[1])], [x.squeeze(())])


@pytest.mark.parametrize(("kind", "want"), [("MaxPool", [1, 3]), ("AveragePool", [0.5, 2.5])])
def test_valid_padding_has_no_partial_window(kind, want):
    options = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "auto_pad": "VALID"}
    assert run_node(kind, ROW[None, None], **options).tolist() == [[want]]


@pytest.mark.parametrize(
    ("start", "end", "want"),
    [(-1, 2**63 - 1, []), (-1, 2**31 - 1, []), (-9, -(2**63), [0]), (9, -9, [4, 3, 2, 1, 0])],
)
def test_a_backward_slice_clamps_as_the_text_says(start, end, want):
    bounds = (np.int64([number]) for number in (start, end, 0, -1))
    assert run_node("Slice", ROW, *bounds, constant=range(5)).tolist() == want


@pytest.mark.parametrize(("top", "bottom"), [(1, 3), (1, 7), (2, 3), (11, 10)])
def test_a_scale_is_the_fraction_that_it_stands_for(top, bottom):
    function = onnxjit.compile(resizing(top / bottom, LIKE_PYTORCH))
    want = [place * bottom // top for place in range(210 * top // bottom)]
    assert function(ramp(210)).tolist() == [want]


def test_old_resizing_by_a_fraction():
    model = parse("(float[1, W] x) => (y) { y = Resize(x, s) }", opset=10, s=np.float32([1, 1 / 3]))
    assert_matches_peer(model, [ramp(14)])


@pytest.mark.parametrize("scale", [1.05, 0.7])
def test_scaled_sizes_are_onnxruntimes(scale):
    """100 * 1.05 gives 104, 20 * 1.05 gives 21, and 5 * 1.05 is a copy."""
    calls = ([ramp(width)] for width in (5, 20, 33, 100))
    assert_matches_peer(resizing(scale, '<mode = "linear">'), *calls)


def test_an_empty_sequence_leaves_the_state_as_it_was():
    w, h, c = normal(1, 4, 1), normal(1, 2, 1), normal(1, 2, 1, seed=1)
    for steps, lengths in (0, None), (2, np.int32([0, 0])):
        got = run_node("LSTM", normal(steps, 2, 1), w, w, None, lengths, h, c, outputs=3)
        assert_same(got, [np.zeros((steps, 1, 2, 1), np.float32), h, c])


def test_an_antialiased_resize_keeps_a_nan_in_its_windows():
    x = np.ones((1, 1, 1, 30), np.float32)
    x[..., 14] = np.nan
    options = {"constant": [3], "mode": "linear", "antialias": 1}
    y = run_node("Resize", x, None, None, np.array([1, 1, 1, 12]), **options).ravel()
    centres = (np.arange(12) + 0.5) * 2.5 - 0.5
    np.testing.assert_array_equal(np.isnan(y), abs(centres - 14) < 2.5)
