"""A size or a value that was never seen compiles nothing."""

import numpy as np
import pytest

import onnxjit
from tests.support.models import (
    assert_matches_peer,
    host_steps,
    normal,
    parse,
    peer,
)


def variants(function):
    return function.explain().count("for inputs")


def test_a_float_range_over_a_length():
    model = parse(
        """(float[T, 3] x) => (y) {
            s = Shape<end = 1>(x) n = Squeeze(s) m = Cast<to = 1>(n) y = Range(start, m, step)
        }""",
        start=np.float32(0.5),
        step=np.float32(1.5),
    )
    function = assert_matches_peer(model, *([normal(n, 3)] for n in (9, 1, 2, 5, 300)))
    assert variants(function) == 1 and not host_steps(function)


def test_a_float_range_that_comes_with_the_call():
    model = parse("(float a, float b, float d) => (y) { y = Range(a, b, d) }")
    calls = np.float32([[0, 5, 1], [1, 2.25, 0.25], [4, -3, -2], [3, 1, 1]])
    function = assert_matches_peer(model, *([*map(np.array, call)] for call in calls))
    assert variants(function) == 1
    for bad in (0, 1, 0), (0, np.inf, 1), (np.nan, 1, 1):
        with pytest.raises(onnxjit.InputError, match="Range 'y': its delta is zero, or"):
            function(*bad)


def test_steps_that_come_with_the_call():
    model = parse("""(float[N] x, int64[1] a, int64[1] b, int64[1] axes, int64[1] d) => (y, r) {
        y = Slice(x, a, b, axes, d) r = Range(a, b, d)
    }""")
    function, x = onnxjit.compile(model), normal(30)
    for a, b, d in (2, 20, 3), (1, 28, 5), (3, 9, 1), (25, 4, -2), (20, 1, -7):
        y, r = function(x, [a], [b], [0], [d])
        assert (y.tolist(), r.tolist()) == (x[a:b:d].tolist(), list(range(a, b, d)))
    assert variants(function) == 3  # up to the cut, and the rest for each direction


@pytest.mark.parametrize(
    ("steps", "factor"),
    [
        ("a = Mul(f, c) b = Floor(a)", 0.5),
        ("a = Div(f, c) b = Ceil(a)", 3),
        ("b = Div(f, c)", 160),
        ("a = Sub(c, f) m = Mul(a, c) b = Neg(m)", 1.25),
    ],
)
def test_a_length_that_passes_through_floats_stays_symbolic(steps, factor):
    model = parse(
        f"""(bool[N] x) => (y) {{
            s = Shape(x) f = Cast<to = 1>(s) {steps} n = Cast<to = 7>(b) y = Expand(one, n)
        }}""",
        c=np.float32(factor),
        one=True,
    )
    function = assert_matches_peer(model, *([np.ones(n, bool)] for n in (2, 7, 159, 160, 481)))
    assert variants(function) == 1 and not host_steps(function)
    # float32 no longer holds every length, and the model's own arithmetic decides.
    vast = np.ones(2**24 + 319, bool)
    assert function(vast).shape == peer(model, vast)[0].shape


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_pictures_of_any_size_are_resized_smoothly(mode):
    model = parse(
        f"""(float[1, 2, H, W] x) => (y) {{
            y = Resize<mode = "{mode}", antialias = 1>(x, , , size)
        }}""",
        size=[1, 2, 12, 9],
    )
    calls = ([normal(1, 2, *sides)] for sides in [(40, 31), (12, 9), (5, 70), (100, 4), (13, 10)])
    assert variants(assert_matches_peer(model, *calls, atol=2e-5)) == 1


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_scales_that_come_with_the_call(mode):
    text = f'(float[1, 2, H, W] x, float[4] s) => (y) {{ y = Resize<mode = "{mode}">(x, , s) }}'
    scales = [(1.5, 2), (0.7, 3.25), (1.05, 0.5), (2.3456, 0.123)]
    calls = [(normal(1, 2, 100, 10 + n), np.float32([1, 1, *s])) for n, s in enumerate(scales)]
    function = onnxjit.compile(parse(text))
    for x, s in calls:
        fixed = parse(text.replace(", float[4] s", ""), s=s)
        np.testing.assert_allclose(function(x, s), onnxjit.compile(fixed)(x), atol=1e-6)
        assert function(x, s).shape == peer(fixed, x)[0].shape
    assert variants(function) == 2
    for bad in 0, -1, np.nan, np.inf:
        with pytest.raises(onnxjit.InputError, match="scales must be positive"):
            function(x, [1, 1, 2, bad])


def test_a_scale_that_float32_holds_low_needs_one_more_variant_and_no_more():
    model = parse("(float[1, N] x) => (y) { y = Resize(x, , s) }", s=np.float32([1, 1.05]))
    function = onnxjit.compile(model)
    for n in 33, 40, 60, 100, 120, 180, 200:
        assert function(normal(1, n)).shape == peer(model, normal(1, n))[0].shape
    assert variants(function) == 2


def test_regions_that_come_with_the_call():
    model = parse(
        """(float[2, 1, 9, 8] x, float[8] roi) => (y) {
            y = Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize">(
                x, roi, , size
            )
        }""",
        size=[2, 1, 5, 6],
    )
    boxes = [(0.1, 0.2, 0.9, 0.7), (0.3, 0.25, 0.5, 1.2), (0.05, 0.5, 0.75, 0.95)]
    calls = ((normal(2, 1, 9, 8), np.float32([0, 0, *b[:2], 1, 1, *b[2:]])) for b in boxes)
    assert variants(assert_matches_peer(model, *calls, atol=1e-5)) == 2


@pytest.mark.parametrize(("inverse", "onesided"), [(0, 0), (0, 1), (1, 0)])
def test_transforms_of_any_length(inverse, onesided):
    node = f"DFT<inverse = {inverse}, onesided = {onesided}>"
    function = onnxjit.compile(parse(f"(float[B, N, 1] x) => (y) {{ y = {node}(x) }}"))
    exact = np.fft.ifft if inverse else np.fft.rfft if onesided else np.fft.fft
    for n in 1, 2, 4, 13, 14, 500, 1031:
        want = exact(np.float64(normal(2, n)))
        got = function(normal(2, n)[..., None]) @ [1, 1j]
        np.testing.assert_allclose(got, want, atol=2e-7 * np.abs(want).max())
    assert variants(function) == 1


def test_frames_and_hops_that_come_with_the_call():
    model = parse("(float[1, N, 1] x, int64 hop, float[W] w) => (y) { y = STFT(x, hop, w) }")
    calls = [
        (normal(1, 90 + w, 1), np.array(hop), normal(w)) for hop, w in [(8, 16), (5, 30), (7, 9)]
    ]
    assert variants(assert_matches_peer(model, *calls, atol=2e-4)) == 2


def test_one_mask_gives_one_count():
    model = parse("""(float[N] x, float[N] z) => (y) {
        m = Greater(x, z) a = Compress(x, m) b = Compress(z, m) y = Sub(a, b)
    }""")
    function = assert_matches_peer(model, *((normal(n), normal(n, seed=1)) for n in (9, 2, 30)))
    assert variants(function) == 1 and len(host_steps(function)) == 1


def test_independent_counts_stop_the_kernels_once():
    steps = "".join(
        f"g{n} = Greater(x, t{n}) c{n} = Compress(x, g{n}) y{n} = Slice(c{n}, zero, two) "
        for n in range(3)
    )
    limits = {f"t{n}": np.float32(n - 1) for n in range(3)}
    text = f"(float[N] x) => (y) {{ {steps} y = Concat<axis = 0>(y0, y1, y2) }}"
    model = parse(text, zero=[0], two=[2], **limits)
    function = assert_matches_peer(model, *([normal(n)] for n in (20, 3, 1, 0)))
    assert variants(function) == 1 and len(host_steps(function)) == 1


def test_sizes_that_an_exporter_left_unnamed_may_differ():
    model = parse("(float[A, 3, B] x) => (y) { y = Relu(x) }")
    for dim in model.graph.input[0].type.tensor_type.shape.dim[::2]:
        dim.dim_param = "?"
    assert variants(assert_matches_peer(model, [normal(2, 3, 5)])) == 1


def test_explain_says_why_each_variant_was_made():
    model = parse("""(float[N, 3] a, float[M, 3] b, int64[1] axes) => (y) {
        s = Add(a, b) y = ReduceSum(s, axes)
    }""")
    function = onnxjit.compile(model)
    for rows, axis in (4, 0), (4, 1), (1, 0):
        function(normal(4, 3), normal(rows, 3), [axis])
    lines = (line.split(None, 1) for line in function.explain().splitlines())
    assert [rest for first, rest in lines if first == "why"] == [
        "the likeliest call",
        "the first call to get here",
        "ReduceSum 'y' depends on an operand, and a call had [1]",
        "Add 's' assumed N == M, and a call had N = 4, M = 1",
        "the first call to get here",
    ]
