"""Attention, spelled out. The fusion passes put it back together, as they do exporters' own."""

from __future__ import annotations

import math

from onnxjit.errors import UnsupportedError
from onnxjit.frontend.lowering import Subgraph
from onnxjit.frontend.ops.arithmetic.linear import matmul
from onnxjit.frontend.ops.layers.normalizations import over_nonzero
from onnxjit.frontend.ops.tensors.padding import pad_axis
from onnxjit.frontend.ops.tensors.shapes import concat
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir.expr import Expr, apply, const, index, where
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import BOOL, Mismatch, TensorType


@operator("Attention", since=23)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int,
    softcap: float,
    qk_matmul_output_mode: int,
    scale: float | None = None,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Tensor]:
    packed, past = q.rank == 3, 0 if past_key is None else past_key.shape[past_key.axis(2)]
    q, k, v = _heads(q, q_num_heads), _heads(k, kv_num_heads), _heads(v, kv_num_heads)
    if past_key is not None and past_value is not None:
        k, v = concat(past_key, k, axis=2), concat(past_value, v, axis=2)

    raw = _scores(q, k, scale)
    capped = (raw / softcap).apply("tanh") * softcap if softcap > 0 else raw
    scores = capped if mask is None else capped + _bias(mask, capped)
    if lengths is not None:
        q.env.require(equal(lengths.size, q.shape[0]), "it needs a length for each sequence")
        lengths = lengths.reshape(q.shape[0])
    ahead = 0 if is_causal else right_window_size

    def limited(b: Size, h: Size, i: Size, j: Size) -> Expr:
        here = index(i + past) if lengths is None else lengths[b] + (i - q.shape[2])
        limits = [] if lengths is None else [lengths[b] > j]
        limits += [here + ahead >= j] * (ahead >= 0)
        limits += [here - left_window_size <= j] * (left_window_size >= 0)
        score = scores[b, h, i, j]
        for allowed in limits:
            score = where(allowed, score, -math.inf)
        return score

    masked = q.tracer.build(scores.shape, limited)
    weights = _softmax_or_zeros(masked)
    y = matmul(weights, _shared(v, q.shape[1]).cast(q.dtype))
    if packed:
        y = y.transpose(0, 2, 1, 3).reshape(y.shape[0], y.shape[2], y.shape[1] * y.shape[3])
    return [y, k, v, [raw, capped, masked, weights][qk_matmul_output_mode % 4]]


def _heads(x: Tensor, heads: int) -> Tensor:
    """As [batch, heads, positions, width]."""
    if x.rank == 4:
        return x
    if x.rank != 3 or heads < 1:
        raise Mismatch(f"it needs 4 dimensions, or 3 and a number of heads, not {x.value.type}")
    x.env.require(equal(x.shape[2] % heads, 0), f"a width of {x.shape[2]} is not {heads} heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)


def _shared(x: Tensor, heads: Size) -> Tensor:
    """Repeats each key or value head for the query heads that share it."""
    share = heads // x.shape[1]
    x.env.require(equal(share * x.shape[1], heads), f"{heads} heads cannot share {x.shape[1]}")
    return x.tracer.build(
        (x.shape[0], heads, *x.shape[2:]), lambda b, h, *at: x[b, h // share, *at]
    )


def _bias(mask: Tensor, scores: Tensor) -> Tensor:
    if mask.dtype == BOOL:
        mask = mask.map(lambda keep: where(keep, const(0, scores.dtype), -math.inf))
    given, keys = mask.shape[mask.axis(-1)], scores.shape[3]
    if not mask.env.decide(at_least(given, keys), likely=True):
        mask = pad_axis(mask, mask.rank - 1, 0, keys - given, value=-math.inf)
    return mask.cast(scores.dtype).expand(scores.shape)


def _softmax_or_zeros(scores: Tensor) -> Tensor:
    """A row that may attend to nothing gives zeros, where a softmax gives NaN."""
    peak = scores.max(3, keepdims=True).map(lambda top: where(top.equals(-math.inf), 0, top))
    powers = (scores - peak).exp()
    return over_nonzero(powers, powers.sum(3, keepdims=True))


@operator("FlexAttention", domain="ai.onnx.preview")
def flex_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    score_mod: Subgraph | None = None,
    prob_mod: Subgraph | None = None,
) -> Tensor:
    def modified(x: Tensor, graph: Subgraph | None) -> Tensor:
        results = graph(x) if graph else [x]
        if len(results) != 1 or not isinstance(results[0].value.type, TensorType):
            raise UnsupportedError("each modifier must give one tensor of a foreseeable shape.")
        return results[0].cast(x.dtype)

    q, k, v = (_heads(x, 0) for x in (q, k, v))
    weights = _softmax_or_zeros(modified(_scores(q, k, scale), score_mod))
    return matmul(modified(weights, prob_mod), _shared(v, q.shape[1]))


def _scores(q: Tensor, k: Tensor, scale: float | None) -> Tensor:
    factor = 1 / apply("sqrt", const(q.shape[3], q.dtype)) if scale is None else scale
    return matmul(q, _shared(k, q.shape[1]).transpose(0, 1, 3, 2)).map(lambda s: s * factor)
