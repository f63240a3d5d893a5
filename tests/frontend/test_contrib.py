"""onnxruntime's own operators, against onnxruntime, on drawn shapes and options."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onnxjit
from tests.support.models import as_list, assert_same, host_steps, normal, peer, single

drawn = settings(max_examples=12)
flag, few = st.booleans(), st.integers(1, 3)
lengths = st.sampled_from([1, 2, 5, 19, 40])


def model_of(kind, *inputs, outputs=1, constant=(), open_axes=True, **attributes):
    """Sizes of batches and sequences are left open, as exporters leave them."""
    options = {name: value for name, value in attributes.items() if value is not None}
    model, feed = single(
        kind, *inputs, outputs=outputs, domain="com.microsoft", constant=constant, **options
    )
    for port in model.graph.input if open_axes else ():
        dims = port.type.tensor_type.shape.dim
        for axis in {3: (0, 1), 4: (0, 2)}.get(len(dims), ()):
            dims[axis].dim_param = f"{port.name}_{axis}"
    return model, feed


def check(kind, *inputs, compared=None, **options):
    model, feed = model_of(kind, *inputs, **options)
    got, want = as_list(onnxjit.compile(model)(*feed)), peer(model, *feed, as_written=True)
    places = compared or range(len(want))
    assert_same([got[n] for n in places], [want[n] for n in places], rtol=1e-4, atol=2e-5)


def maybe(draw, value):
    return value if draw(flag) else None


@pytest.mark.parametrize(
    ("kind", "has_bias", "attributes"),
    [
        ("Gelu", False, {}),
        ("BiasGelu", True, {}),
        ("FastGelu", False, {}),
        ("FastGelu", True, {}),
        ("QuickGelu", False, {}),
        ("QuickGelu", False, {"alpha": 1.0}),
    ],
)
def test_gelu(kind, has_bias, attributes):
    check(kind, 3 * normal(2, 5, 21), *[normal(21)] * has_bias, **attributes)


@drawn
@given(st.tuples(flag, flag, flag, flag), lengths, st.sampled_from([None, 0.25]))
def test_fused_matmul(flags, rows, alpha):
    def stored(x, turned, batch_turned):
        x = x.swapaxes(-1, -2) if turned else x
        return np.ascontiguousarray(np.moveaxis(x, -2, 0) if batch_turned else x)

    a, b = stored(normal(2, 3, rows, 7), *flags[::2]), stored(normal(2, 3, 7, 9), *flags[1::2])
    names = "transA", "transB", "transBatchA", "transBatchB"
    check("FusedMatMul", a, b, alpha=alpha, **dict(zip(names, map(int, flags), strict=True)))


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu", "alpha": 0.5, "beta": 2.0},
        {"activation": "Tanh"},
        {"activation": "Sigmoid"},
        {"activation": "Softplus"},
        {"activation": "Softsign"},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "Elu", "activation_alpha": 0.7},
        {"activation": "ThresholdedRelu", "activation_alpha": 0.7},
        {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 1.1},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
        {"activation": "ScaledTanh", "activation_alpha": 0.3, "activation_beta": 0.4},
        {"activation": "ParametricSoftplus", "activation_alpha": 0.3, "activation_beta": 0.4},
    ],
    ids=lambda attributes: attributes["activation"],
)
def test_fused_gemm(attributes):
    check("FusedGemm", normal(5, 7), normal(9, 7), normal(9), transB=1, **attributes)


@pytest.mark.parametrize(
    ("activation", "parameters", "has_residual"),
    [
        ("Relu", None, True),
        ("Sigmoid", None, False),
        ("Tanh", None, True),
        ("LeakyRelu", [0.2], False),
        ("Clip", [-0.5, 1.0], True),
        ("HardSigmoid", [0.3, 0.4], False),
    ],
)
def test_fused_conv(activation, parameters, has_residual):
    inputs = normal(2, 4, 7, 9), normal(6, 2, 3, 3), normal(6), *[normal(2, 6, 4, 9)] * has_residual
    window = {"group": 2, "pads": [1] * 4, "strides": [2, 1], "constant": [1, 2]}
    check("FusedConv", *inputs, activation=activation, activation_params=parameters, **window)


@drawn
@given(st.data(), flag, few, lengths, st.sampled_from([8, 21]), st.sampled_from([None, 0.01]))
def test_skip_normalization(data, is_simplified, batch, length, width, epsilon):
    skip = normal(*data.draw(st.sampled_from([(batch,), (1,), ()])), length, width, seed=1)
    vectors = [maybe(data.draw, normal(width, seed=n)) for n in range(2 - is_simplified)]
    kind = f"Skip{'Simplified' * is_simplified}LayerNormalization"
    inputs = normal(batch, length, width), skip, normal(width, seed=2), *vectors
    check(kind, *inputs, outputs=4, epsilon=epsilon, compared=[0, 3])


@drawn
@given(st.data(), few, lengths)
def test_embedding(data, batch, length):
    def ids(most, rows=batch):
        return np.random.default_rng(most).integers(most, size=(rows, length), dtype=np.int32)

    segments = maybe(data.draw, (ids(2), normal(2, 12))) or (None, None)
    mask = maybe(data.draw, np.int32(np.arange(length) < length - np.arange(batch)[:, None]))
    places = maybe(data.draw, ids(40, data.draw(st.sampled_from([1, batch]))))
    tables = normal(30, 12), normal(40, 12), segments[1], normal(12), normal(12, seed=1)
    check("EmbedLayerNormalization", ids(30), segments[0], *tables, mask, places, outputs=3)


def masks(batch, queries, keys):
    ends, rng = np.maximum(keys - np.arange(batch), 1), np.random.default_rng(0)
    kinds = ends, np.r_[ends, ends // 2], np.arange(keys) < ends[:, None]
    kinds += ((rng.random((batch, queries, keys)) < 0.7) | (np.arange(keys) == 0),)
    return [None, *map(np.int32, kinds)]


def score_biases(batch, heads, queries, keys):
    return st.sampled_from([None, normal(batch, heads, queries, keys), normal(1, 1, queries, keys)])


@settings(max_examples=20)
@given(st.data(), few, lengths, few, st.sampled_from([0, 3]), flag)
def test_attention(data, batch, length, heads, earlier, is_causal):
    widths = [4 * heads, 4 * heads, 4 * heads if earlier or data.draw(flag) else 6 * heads]
    past = normal(2, batch, heads, earlier, 4) if earlier else None
    mask = data.draw(st.sampled_from(masks(batch, length, earlier + length)))
    bias = None if earlier else data.draw(score_biases(batch, heads, length, length))
    inputs = normal(batch, length, 10), normal(10, sum(widths)) / 3, normal(sum(widths))
    check(
        "Attention",
        *(*inputs, mask, past, bias),
        outputs=1 + bool(earlier),
        constant=[1, 2],
        num_heads=heads,
        qkv_hidden_sizes=widths if widths[2] != widths[0] else None,
        unidirectional=int(is_causal),
        scale=maybe(data.draw, 0.3),
        mask_filter_value=maybe(data.draw, -2.0),
    )


@settings(max_examples=20)
@given(st.data(), few, lengths, few, st.sampled_from(["self", "past", "cross", "cached"]))
def test_multi_head_attention(data, batch, length, heads, form):
    def has_no_starts(mask):
        return mask is None or len(mask) == batch

    keys, earlier = length if form in ("self", "past") else 7, 3 * (form == "past")
    shape = (batch, heads, keys, 4) if form == "cached" else (batch, keys, 4 * heads)
    k, v = (normal(*shape, seed=n) for n in (1, 2))
    bias = normal(12 * heads) * (np.arange(12 * heads) < 4 * heads if form == "cached" else 1)
    mask = data.draw(st.sampled_from(masks(batch, length, earlier + keys)).filter(has_no_starts))
    score_bias = data.draw(score_biases(batch, heads, length, earlier + keys))
    past = [normal(batch, heads, earlier, 4, seed=n) for n in (1, 2)] * bool(earlier)
    check(
        "MultiHeadAttention",
        *(normal(batch, length, 4 * heads), k, v, maybe(data.draw, bias), mask, score_bias, *past),
        outputs=3 if earlier else 1,
        num_heads=heads,
        unidirectional=int(keys == length and data.draw(flag)),
        scale=maybe(data.draw, 0.3),
    )


def test_multi_head_attention_takes_packed_inputs():
    """onnxruntime's CPU kernel does not, so it gets them apart."""
    packed = normal(2, 5, 3, 3, 4)
    q, k, v = (np.ascontiguousarray(packed[:, :, :, n]).reshape(2, 5, 12) for n in range(3))
    model, feed = model_of("MultiHeadAttention", q, k, v, num_heads=3)
    for inputs in [packed], [q, packed[:, :, :, 1:]]:
        function = onnxjit.compile(model_of("MultiHeadAttention", *inputs, num_heads=3)[0])
        assert_same([function(*inputs)], peer(model, *feed), atol=1e-5)


def turns(pairs):
    angles = np.arange(64)[:, None] * 0.3 ** np.arange(pairs)
    return np.float32(np.cos(angles)), np.float32(np.sin(angles))


@drawn
@given(few, lengths, few, flag, flag, flag, flag)
def test_rotary_embedding(batch, length, heads, in_heads, interleaved, is_partial, has_each):
    x = normal(batch, heads, length, 16) if in_heads else normal(batch, length, 16 * heads)
    places = np.random.default_rng(0).integers(64, size=(batch, length)) if has_each else [3]
    part = {"rotary_embedding_dim": 8, "num_heads": heads} if is_partial else {}
    inputs = x, places, *turns(4 if is_partial else 8)
    check("RotaryEmbedding", *inputs, interleaved=int(interleaved), **part)


def decoder_inputs(batch, new, earlier, shared, group, spare=0):
    q, (k, v) = normal(batch, new, 16 * shared * group), normal(2, batch, new, 16 * shared)
    past = normal(2, batch, shared, earlier + spare, 16)
    ends = earlier + new - np.arange(batch) * (new == 1 and earlier > batch)
    return [q, k, v, *past, np.int32(ends - 1), np.array(earlier + new, np.int32)]


@settings(max_examples=30)
@given(st.data(), few, lengths, st.sampled_from([0, 4, 17]), few, few, st.sampled_from([0, 0, 45]))
def test_group_query_attention(data, batch, new, earlier, shared, group, spare):
    draw, heads = data.draw, shared * group
    batch = 1 if earlier and new > 1 else batch  # as onnxruntime demands
    inputs = decoder_inputs(batch, new, earlier, shared, group, spare)
    if draw(flag):
        inputs[:3] = np.concatenate(inputs[:3], axis=2), None, None
    if not earlier + spare and draw(flag):
        inputs[3:5] = None, None
    rotates = draw(flag)
    places = maybe(draw, np.arange(batch * new).reshape(batch, new) % 9 + 2) if rotates else None
    inputs += [*(turns(8) if rotates else (None, None)), places]
    inputs += [draw(score_biases(batch, heads, new, earlier + new)), maybe(draw, normal(heads))]
    check(
        "GroupQueryAttention",
        *inputs,
        outputs=3,
        num_heads=heads,
        kv_num_heads=shared,
        do_rotary=int(rotates),
        rotary_interleaved=maybe(draw, 1),
        scale=maybe(draw, 0.4),
        softcap=maybe(draw, 1.5),
        local_window_size=maybe(draw, 3),
        smooth_softmax=maybe(draw, 1),
    )


def test_attention_may_look_both_ways():
    inputs = decoder_inputs(1, 5, 4, 2, 2)
    check("GroupQueryAttention", *inputs, outputs=3, num_heads=4, kv_num_heads=2, causal=0)


def test_what_a_cache_holds_past_its_end_does_not_count():
    inputs = decoder_inputs(1, 1, 4, 2, 2, spare=6)
    model, _ = model_of("GroupQueryAttention", *inputs, outputs=3, num_heads=4, kv_num_heads=2)
    want, *_ = peer(model, *inputs)
    inputs[3][:, :, 4:] = inputs[4][:, :, 4:] = np.nan
    function = onnxjit.compile(model)
    assert_same(function(*inputs)[:1], [want], atol=1e-5)
    with pytest.raises(onnxjit.InputError, match="seqlens_k do not fit the cache"):
        function(*inputs[:5], np.int32([10]), inputs[6])


@pytest.mark.parametrize(
    "option", [{"sliding_window_cache": 1}, {"k_quant_type": "PER_TENSOR"}], ids=str
)
def test_an_option_that_is_not_built_is_refused(option):
    inputs = decoder_inputs(1, 1, 4, 2, 2)
    model, _ = model_of("GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, **option)
    with pytest.raises(onnxjit.UnsupportedError, match=next(iter(option))):
        onnxjit.compile(model)


def test_an_encoder_needs_no_step_in_python():
    inputs = normal(2, 20, 8), normal(8, 24), normal(24), np.int32([20, 11])
    model, _ = model_of("Attention", *inputs, constant=[1, 2], num_heads=2)
    function = onnxjit.compile(model)
    assert not host_steps(function) and "queries in lanes" in function.explain()
