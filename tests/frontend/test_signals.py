"""Fourier transforms, sampling and random numbers."""

import numpy as np
import pytest
from scipy import stats

import onnxjit
from tests.support.models import assert_node_matches_peer, normal, parse, run_node


@pytest.mark.parametrize("n", [1, 12, 400, 1024, 1031, 6000])
@pytest.mark.parametrize("inverse", [0, 1])
def test_dft(n, inverse):
    x = normal(2, n, 2)
    want = (np.fft.ifft if inverse else np.fft.fft)(np.float64(x) @ [1, 1j])
    got = run_node("DFT", x, None, np.int64(1), inverse=inverse, constant=[2]) @ [1, 1j]
    np.testing.assert_allclose(got, want, atol=2e-6 * np.abs(want).max())


def test_stft():
    x, window = normal(2, 3000, 1), np.float32(np.hanning(400))
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, axis=1)[:, ::160]
    got = run_node("STFT", x, np.int64(160), window, constant=(1, 2)) @ [1, 1j]
    np.testing.assert_allclose(got, np.fft.rfft(np.float64(frames) * window), atol=1e-4)


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(mode, padding):
    options = {"mode": mode, "padding_mode": padding, "align_corners": mode == "linear"}
    x, grid = normal(2, 3, 7, 6), normal(2, 5, 9, 2)
    assert_node_matches_peer("GridSample", x, grid, atol=2e-5, **options)


@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align(ratio):
    boxes = np.float32([[0, 0, 9, 9], [2.5, 1, 30, 4], [-3, 4, 2, 4.5]])
    options = {"output_height": 3, "output_width": 2, "sampling_ratio": ratio, "atol": 1e-5}
    assert_node_matches_peer("RoiAlign", normal(2, 4, 10, 12), boxes, [1, 0, 1], **options)


@pytest.mark.parametrize(
    ("node", "law"),
    [
        ("RandomNormalLike<mean = 3.0, scale = 2.0, seed = 1.0>", stats.norm(3, 2)),
        ("RandomUniformLike<low = -1.0, high = 4.0, seed = 1.0>", stats.uniform(-1, 5)),
    ],
)
def test_random_numbers_follow_their_law_and_their_seed(node, law):
    model, x = parse(f"(float[N] x) => (y) {{ y = {node}(x) }}"), normal(20_000)
    function = onnxjit.compile(model)
    first, second = function(x), function(x)
    assert stats.kstest(first, law.cdf).pvalue > 0.001
    assert np.abs(np.corrcoef([first, second, np.roll(first, 1)])[0, 1:]).max() < 0.03
    np.testing.assert_array_equal(onnxjit.compile(model)(x), first)


def test_two_draws_in_one_graph_differ():
    text = "(float[N] x) => (y) { a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b) }"
    assert 1.2 < onnxjit.compile(parse(text))(normal(5000)).std() < 1.6


def test_multinomial():
    shares = np.float32([[0.1, 0.6, 0.3]])
    draws = run_node("Multinomial", np.log(shares) + 5, sample_size=20_000, seed=1.0)
    np.testing.assert_allclose(np.bincount(draws[0]) / draws.size, shares[0], atol=0.02)


def test_the_phase_of_a_constant_frame_is_a_number():
    """Kokoro's vocoder divides the parts of each bin, also where the voice is silent."""
    levels = np.linspace(-1, 1, 2000, dtype=np.float32)[:, None, None]
    window = np.float32(np.hanning(21)[:20])
    y = run_node("STFT", np.tile(levels, (1, 20, 1)), np.int64(5), window, constant=(1, 2))
    assert y.any(axis=-1).all()
