"""Layers and whole networks against onnxruntime, at sizes that only the call knows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onnxjit
from bench import networks
from onnxjit.compiler.jit import Jit
from tests.support.models import assert_matches_peer, assert_same, normal, parse, peer

IMAGES = [[normal(2, 6, 9, 14)], [normal(1, 6, 20, 7)]]
SMALL = st.integers(1, 3)


def layer(text, opset=21, **constants):
    return parse(f"(float[N, 6, H, W] x) => (y) {{ {text} }}", opset, **constants)


def attributes(**values):
    pairs = (
        f"{k}={list(v) if isinstance(v, tuple) else v}".replace("'", '"') for k, v in values.items()
    )
    return f"<{', '.join(pairs)}>"


@settings(max_examples=25)
@given(
    op=st.sampled_from(["MaxPool", "AveragePool", "LpPool"]),
    kernel=st.tuples(*[st.integers(2, 4)] * 2),
    strides=st.tuples(SMALL, SMALL),
    dilations=st.sampled_from([(1, 1), (2, 1)]),
    pads=st.tuples(*[st.integers(0, 1)] * 4),
    ceil_mode=st.integers(0, 1),
)
def test_pooling_against_numpy(op, kernel, strides, dilations, pads, ceil_mode):
    settings = attributes(
        kernel_shape=kernel, strides=strides, dilations=dilations, pads=pads, ceil_mode=ceil_mode
    )
    function = onnxjit.compile(layer(f"y = {op}{settings}(x)"))
    pool = {"MaxPool": np.max, "AveragePool": np.mean, "LpPool": np.linalg.norm}[op]

    def taps(axis, size):
        span, before = (kernel[axis] - 1) * dilations[axis], pads[axis]
        stop = size + pads[axis + 2] - span + ceil_mode * (strides[axis] - 1)
        starts = range(-before, min(stop, size), strides[axis])
        return [
            [t for t in range(s, s + span + 1, dilations[axis]) if 0 <= t < size] for s in starts
        ]

    for (x,) in IMAGES:
        rows, columns = taps(0, x.shape[2]), taps(1, x.shape[3])
        want = [
            [pool(x[:, :, r][..., c].astype(float), axis=(2, 3)) for c in columns] for r in rows
        ]
        assert_same([function(x)], [np.float32(want).transpose(2, 3, 0, 1)])


@settings(max_examples=15)
@given(
    kernel=st.tuples(SMALL, st.integers(1, 5)),
    strides=st.tuples(SMALL, SMALL),
    dilations=st.sampled_from([(1, 1), (1, 2)]),
    pads=st.tuples(*[st.integers(0, 2)] * 4),
    group=st.sampled_from([1, 2, 6]),
)
def test_transposed_convolution(kernel, strides, dilations, pads, group):
    extra = (strides[0] - 1, 0)
    settings = attributes(
        strides=strides, dilations=dilations, pads=pads, group=group, output_padding=extra
    )
    model = layer(
        f"y = ConvTranspose{settings}(x, w, b)", w=normal(6, 3, *kernel), b=normal(3 * group)
    )
    assert_matches_peer(model, *IMAGES, atol=1e-4)


@pytest.mark.parametrize(
    ("kernel", "outputs", "options"),
    [
        ((3, 4), 9, {"strides": (2, 2), "pads": (1, 0, 0, 1)}),
        ((3, 5), 3, {"strides": (2, 3)}),
        ((2, 1), 1, {"strides": (3, 2), "group": 6}),
        ((2, 3), 3, {"strides": (1, 2), "dilations": (2, 3)}),
    ],
    ids=["uneven phases", "few outputs", "phases with no taps", "dilated"],
)
def test_transposed_convolution_keeps_a_nan_in_its_window(kernel, outputs, options):
    x = normal(2, 6, 5, 7)
    x[0, 1, 2, 3], x[1, 4, 0, 6], x[1, 0, 4, 1] = np.nan, np.inf, -np.inf
    model = layer(f"y = ConvTranspose{attributes(**options)}(x, w)", w=normal(6, outputs, *kernel))
    assert_matches_peer(model, [x], atol=1e-5)


@pytest.mark.parametrize(
    "sizing", ["output_shape=[36, 56]", 'auto_pad="SAME_UPPER"', 'auto_pad="SAME_LOWER"']
)
def test_what_a_transposed_kernel_does_not_reach_goes_at_the_end(sizing):
    w, (x,) = normal(6, 3, 2, 1), IMAGES[0]
    model = layer(f"y = ConvTranspose<strides=[4, 4], {sizing}>(x, w)", w=w)
    padded = layer("y = ConvTranspose<strides=[4, 4], output_padding=[2, 3]>(x, w)", w=w)
    assert_same([onnxjit.compile(model)(x)], peer(padded, x), atol=1e-5)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
@pytest.mark.parametrize(("taps", "stride"), [(4, 1), (3, 2), (1, 2), (2, 3)])
def test_automatic_padding(auto_pad, taps, stride):
    settings = attributes(auto_pad=f'"{auto_pad}"', strides=(stride, stride))
    assert_matches_peer(
        layer(f"y = Conv{settings}(x, w)", w=normal(5, 6, taps, taps)), *IMAGES, atol=1e-4
    )


@pytest.mark.parametrize("scales", [(2, 2), (0.5, 1.5)])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("transform", ["half_pixel", "asymmetric", "align_corners"])
def test_resize(mode, transform, scales):
    settings = attributes(mode=f'"{mode}"', coordinate_transformation_mode=f'"{transform}"')
    model = layer(f"y = Resize{settings}(x, , s)", s=np.float32([1, 1, *scales]))
    assert_matches_peer(model, *IMAGES, atol=2e-5)


@pytest.mark.parametrize(
    ("opset", "text"),
    [
        (7, 'y = Upsample<mode="linear", scales=[1.0, 1.0, 2.0, 3.0]>(x)'),
        (9, "y = Upsample(x, s)"),
        (10, "y = Resize(x, s)"),
        (10, 'y = Pad<mode="reflect", pads=[0, 0, 3, 0, 0, 0, 1, 2]>(x)'),
        (10, "y = Pad<value=1.5, pads=[0, 1, -2, 0, 0, 0, 1, -1]>(x)"),
        (21, "y = InstanceNormalization(x, c, c)"),
        (21, "y = GroupNormalization<num_groups=2>(x, c, c)"),
        (21, "y = LRN<size=3, alpha=0.5>(x)"),
        (21, "m, y = MaxPool<kernel_shape=[2, 3], pads=[1, 1, 0, 1], storage_order=1>(x)"),
        (21, 'y = Einsum<equation="nchw,c,mchw->wnm">(x, c, x)'),
    ],
)
def test_other_layers(opset, text):
    model = layer(text, opset, s=np.float32([1, 1, 2, 1.5]), c=normal(6))
    assert_matches_peer(model, *IMAGES, atol=1e-4)


def test_sizes_scaled_in_floats_need_no_host_step():
    text = "h = Shape(x) f = Cast<to=1>(h) m = Mul(f, s) i = Cast<to=7>(m) y = Resize(x, , , i)"
    function = assert_matches_peer(layer(text, s=np.float32([1, 1, 2, 3])), *IMAGES)
    assert "host" not in function.explain()


def test_a_decoder_with_a_cache_that_starts_empty():
    model = parse(
        """(float[B, 2, S, 8] x, float[B, 2, P, 8] past) => (y, present) {
            present = Concat<axis=2>(past, x) k = Transpose<perm=[0, 1, 3, 2]>(present)
            s = MatMul(x, k) p = Softmax(s) y = MatMul(p, present)
        }"""
    )
    calls = [
        (normal(2, 2, new, 8), normal(2, 2, past, 8)) for new, past in [(70, 0), (1, 70), (1, 71)]
    ]
    function = assert_matches_peer(model, *calls, atol=1e-5)
    assert "[MatMul 's', Softmax 'p', MatMul 'y']" in function.explain()


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        (lambda: networks.resnet((1, 1), width=8), [(1, 3, 33, 47), (3, 3, 64, 20), (0, 3, 9, 9)]),
        (lambda: networks.yolox(width=6), [(1, 3, 64, 96), (2, 3, 32, 32)]),
        (lambda: networks.encoder(layers=1, width=24, heads=2), [(1, 1, 24), (3, 61, 24)]),
    ],
    ids=["resnet", "detector", "encoder"],
)
def test_a_new_batch_image_or_sequence_compiles_nothing(monkeypatch, build, shapes):
    model = build()
    function = onnxjit.compile(model, threads=3)
    assert "host" not in function.explain()
    monkeypatch.delattr(Jit, "variant")
    for shape in shapes:
        got = function(normal(*shape))
        if shape[0]:
            assert_same([got], peer(model, normal(*shape)), rtol=1e-3, atol=1e-4)
        assert len(got) == shape[0]


def test_strict_precision_turns_winograd_off():
    model = parse("(float[N, 32, 40, 40] x) => (y) { y = Conv(x, w) }", w=normal(32, 32, 3, 3))
    assert "Winograd" in onnxjit.compile(model).explain()
    assert "Winograd" not in onnxjit.compile(model, precision="strict").explain()


@pytest.mark.parametrize(
    ("node", "constants", "given", "shape"),
    [
        ('Pad<mode = "edge">(x, k)', [0, 0, 1, 1, 0, 0, 1, 1], (0, 2, 3, 3), (0, 2, 5, 5)),
        ('Resize<mode = "linear">(x, "", k)', np.float32([1, 1, 2, 2]), (1, 2, 0, 3), (1, 2, 0, 6)),
        ("Conv<group = 2>(x, k)", np.ones((4, 0, 1, 1), "f4"), (1, 0, 3, 3), (1, 4, 3, 3)),
    ],
    ids=["pad", "resize", "conv"],
)
def test_empty_images(node, constants, given, shape):
    model = parse(f"(float[N, {given[1]}, H, W] x) => (y) {{ y = {node} }}", k=constants)
    y = onnxjit.compile(model)(np.ones(given))
    np.testing.assert_array_equal(y, np.zeros(shape, np.float32), strict=True)


@pytest.mark.parametrize(("low", "high"), [(0, 6), (-np.inf, 0.1), (np.nan, 1), (2, 1)])
def test_constant_bounds_are_literals_and_keep_nan(low, high):
    low, high, x = np.float32(low), np.float32(high), np.float32([-7, 0.1, 3, np.nan, np.inf])
    f = onnxjit.compile(parse("(float[N] x) => (y) { y = Clip(x, a, b) }", a=low, b=high))
    np.testing.assert_array_equal(f(x), np.minimum(np.maximum(x, low), high))
    assert f.source.count("load(") == 1


def test_an_axis_that_is_named_twice_counts_once():
    x = normal(2, 6, 3, 4)
    y = onnxjit.compile(layer("y = MeanVarianceNormalization<axes=[1, -3]>(x)"))(x)
    centred = x - x.mean(axis=1, keepdims=True, dtype=float)
    np.testing.assert_allclose(y, centred / centred.std(axis=1, keepdims=True), atol=1e-5)
