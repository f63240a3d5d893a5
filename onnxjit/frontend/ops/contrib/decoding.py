"""onnxruntime's operators for language models: rotary positions, and attention over a cache."""

from __future__ import annotations

import math
from typing import Any

from onnxjit.frontend.ops.arithmetic.activations import softmax
from onnxjit.frontend.ops.contrib.attention import pieces, refuse
from onnxjit.frontend.ops.layers.attention import Scores, join_heads, split_heads
from onnxjit.frontend.ops.tensors.indexing import checked, flat
from onnxjit.frontend.ops.tensors.padding import pad_axis
from onnxjit.frontend.ops.tensors.scattering import scatter
from onnxjit.frontend.ops.tensors.shapes import concat, strided
from onnxjit.frontend.registry import contrib
from onnxjit.frontend.tensor import Tensor, combine, extents
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, const, index, where
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import INT64, Mismatch


@contrib("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    half = rotary_embedding_dim // 2 or cos.shape[cos.axis(1)]
    heads = x
    if x.rank == 3:
        count = num_heads if rotary_embedding_dim else x.shape[2] // (2 * half)
        heads = split_heads(x, x.env.number(count))
    batch, _, length, _ = heads.shape
    if positions.rank < 2:  # that of the first token
        first = positions.scalar("position_ids").cast(INT64)
        positions = x.tracer.build((batch, length), lambda b, i: first[()] + i)
    y = _rotated(heads, positions, cos, sin, half, interleaved)
    return join_heads(y) if x.rank == 3 else y


def _rotated(
    x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, half: Size, interleaved: int
) -> Tensor:
    """Turns `half` pairs in each head of `[batch, heads, positions, width]`."""
    sin.require_shape(cos.shape, "sin_cache")
    positions.require_shape((x.shape[0], x.shape[2]), "position_ids")
    problem = f"a cache of {sizes.show(cos.shape)} cannot turn {half} pairs of {x.shape[3]}"
    x.env.require(at_least(cos.shape[cos.axis(1)], half), problem)
    x.env.require(at_least(x.shape[3], 2 * half), problem)
    places = checked(positions, cos.shape[0])

    def element(b: Size, h: Size, i: Size, *at: Size) -> Expr:
        pair, side = at if interleaved else at[::-1]
        own, other = (2 * pair + s if interleaved else s * half + pair for s in (side, 1 - side))
        turn = places[b, i], pair
        return x[b, h, i, own] * cos[turn] + x[b, h, i, other] * (sin[turn] * (2 * side - 1))

    y = x.tracer.build((*x.shape[:3], *((half, 2) if interleaved else (2, half))), element)
    y, rest = y.reshape(*x.shape[:3], 2 * half), x.shape[3] - 2 * half
    return y if rest == 0 else concat(y, strided(x, {3: (2 * half, 1, rest)}), axis=3)


@contrib("GroupQueryAttention")
def group_query_attention(
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_places: Tensor,
    total: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    **attributes: Any,
) -> list[Tensor]:
    names = "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"
    flags = "k_quant_type", "v_quant_type", "sliding_window_cache"
    refuse(attributes, *flags, **dict(zip(names, others, strict=False)))
    if k is None or v is None:
        width = q.shape[q.axis(2)] // (num_heads + 2 * kv_num_heads)
        q, k, v = pieces(q, [num_heads * width, kv_num_heads * width, kv_num_heads * width])
    q, k, v = split_heads(q, num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    for x in k, v:
        x.require_shape((q.shape[0], kv_num_heads, *q.shape[2:]), "key or value")
    tracer, (batch, _, new, _), (length,) = q.tracer, q.shape, extents(total)
    held = 0 if past_key is None else past_key.shape[past_key.axis(2)]
    # A cache with room to spare keeps its length.
    room = held + sizes.positive(length - held)
    q.env.require(at_least(room, new), f"{new} new tokens do not fit a total of {length}")

    q.env.require(equal(last_places.size, batch), "it needs seqlens_k for each sequence")
    ends, is_first = last_places.reshape(batch).cast(INT64) + 1, index(new).equals(length)
    starts = ends.map(lambda end: where(is_first, 0, end - new))
    fits = tracer.build([batch], lambda b: starts[b].within(held + 1) & ends[b].within(room + 1))
    fits.reduce("min", 0, keepdims=False).require("its seqlens_k do not fit the cache")
    starts = starts.map(lambda start: start.clip(0, room - new))

    if attributes.get("do_rotary"):
        if cos is None or sin is None:
            raise Mismatch("it has no cos_cache or sin_cache to rotate by")
        places = _places(starts, new, positions, is_first)
        turn = places, cos, sin, cos.shape[cos.axis(1)], attributes.get("rotary_interleaved", 0)
        q, k = _rotated(q, *turn), _rotated(k, *turn)
    k, v = _appended(past_key, k, starts, room), _appended(past_value, v, starts, room)

    def limited(score: Expr, b: Size, h: Size, i: Size, j: Size) -> Expr:
        seen = starts[b] + i >= j if attributes.get("causal", 1) else ends[b] > j
        if (window := attributes.get("local_window_size", -1)) >= 0:
            seen &= starts[b] + (i - window) < j
        return where(seen, score, -math.inf)

    raw = Scores.of(q, k, attributes.get("scale") or None)
    bias = bias and pad_axis(bias, bias.axis(3), 0, room - bias.shape[3])
    scores = raw.capped(attributes.get("softcap", 0)).plus(bias).each(limited).grouped
    if sinks is None and attributes.get("smooth_softmax", 0) == 1:
        sinks = tracer.constant(0, q.dtype).expand((num_heads,))
    weights = Scores(softmax(scores, axis=-1) if sinks is None else _draining(scores, sinks))
    shown = weights if attributes.get("qk_output") == 2 else raw
    return [join_heads(weights.mix(v)), k, v, shown.by_head]


def _places(starts: Tensor, new: Size, given: Tensor | None, is_first: Expr) -> Tensor:
    """Each new token's position. In a first prompt, only the first that is given counts."""
    if given is not None:
        given.env.require(at_least(given.size, 1), "its position_ids are empty")

    def place(b: Size, i: Size) -> Expr:
        if given is None:
            return starts[b] + i
        return where(is_first, given[0, 0] + i, given.stretched((starts.size, new), (b, i)))

    return starts.tracer.build((starts.size, new), place)


def _appended(past: Tensor | None, new: Tensor, starts: Tensor, room: Size) -> Tensor:
    """A cache of `room` positions, with the new ones from `starts` on, and zeros after them."""
    tracer, (batch, heads, count, width) = new.tracer, new.shape
    parts, held = [], 0 if past is None else past.shape[2]
    if past is not None:
        past.require_shape((batch, heads, held, width), "past")
        parts.append(
            tracer.build(past.shape, lambda *at: where(starts[at[0]] > at[2], past[at], 0))
        )
    parts.append(tracer.build((batch, heads, room - held, width), lambda *_: const(0, new.dtype)))
    rows = tracer.build(
        (batch, heads, count), lambda b, h, i: flat([b, h, starts[b] + i], (batch, heads, room))
    )
    return scatter(concat(*parts, axis=2), 3, rows, new)


def _draining(scores: Tensor, sinks: Tensor) -> Tensor:
    """A softmax in which each head has one more score, which takes its share and has no value."""
    sinks.require_shape((sizes.product(scores.shape[1:-2]),), "head_sink")
    sinks = sinks.reshape(*scores.shape[1:-2], 1, 1)
    peak = combine("max", scores.max(-1, keepdims=True), sinks)
    powers = (scores - peak).exp()
    total = powers.sum(-1, keepdims=True) + (sinks - peak).exp()
    return powers * total.map(lambda t: 1 / t)
