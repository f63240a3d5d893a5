"""Attention, spelled out. The fusion passes put it back together, as they do exporters' own."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from onnxjit.errors import UnsupportedError
from onnxjit.frontend.lowering import Subgraph
from onnxjit.frontend.ops.arithmetic.linear import matmul
from onnxjit.frontend.ops.layers.normalizations import over_nonzero
from onnxjit.frontend.ops.tensors.padding import pad_axis
from onnxjit.frontend.ops.tensors.shapes import concat
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, apply, const, index, where
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import BOOL, DType, Mismatch, TensorType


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
    q, k, v = (
        split_heads(q, q_num_heads),
        split_heads(k, kv_num_heads),
        split_heads(v, kv_num_heads),
    )
    if past_key is not None and past_value is not None:
        k, v = concat(past_key, k, axis=2), concat(past_value, v, axis=2)

    raw = Scores.of(q, k, scale)
    capped = raw.capped(softcap)
    scores = capped.plus(mask and _bias(mask, q.dtype, k.shape[2]))
    if lengths is not None:
        q.env.require(equal(lengths.size, q.shape[0]), "it needs a length for each sequence")
        lengths = lengths.reshape(q.shape[0])
    ahead = 0 if is_causal else right_window_size

    def limited(score: Expr, b: Size, h: Size, i: Size, j: Size) -> Expr:
        here = index(i + past) if lengths is None else lengths[b] + (i - q.shape[2])
        limits = [] if lengths is None else [lengths[b] > j]
        limits += [here + ahead >= j] * (ahead >= 0)
        limits += [here - left_window_size <= j] * (left_window_size >= 0)
        for allowed in limits:
            score = where(allowed, score, -math.inf)
        return score

    masked = scores.each(limited)
    weights = Scores(_softmax_or_zeros(masked.grouped))
    y = weights.mix(v.cast(q.dtype))
    shown = [raw, capped, masked, weights][qk_matmul_output_mode % 4]
    return [join_heads(y) if packed else y, k, v, shown.by_head]


@dataclass(frozen=True)
class Scores:
    """A number for each query and key.

    Where query heads share a key head, they are an axis after it, so that keys need no copies.
    """

    grouped: Tensor

    @staticmethod
    def of(q: Tensor, k: Tensor, scale: float | None) -> Scores:
        """Both are [batch, heads, positions, width]."""
        heads, shared = q.shape[1], k.shape[1]
        q.env.require(equal(heads % shared, 0), f"{heads} heads cannot share {shared}")
        if heads != shared:
            q = q.reshape(q.shape[0], shared, heads // shared, *q.shape[2:])
        factor = 1 / apply("sqrt", const(q.shape[-1], q.dtype)) if scale is None else scale
        return Scores(matmul(q, _beside(k.moved(3, 2), q)).map(lambda s: s * factor))

    @property
    def by_head(self) -> Tensor:
        return _ungrouped(self.grouped)

    def each(self, change: Callable[[Expr, Size, Size, Size, Size], Expr]) -> Scores:
        """`change` takes a score, and its batch, query head, query and key."""
        x = self.grouped

        def element(*at: Size) -> Expr:
            head = at[1] if x.rank == 4 else at[1] * x.shape[2] + at[2]
            return change(x[at], at[0], head, at[-2], at[-1])

        return Scores(x.tracer.build(x.shape, element))

    def capped(self, cap: float) -> Scores:
        return Scores((self.grouped / cap).apply("tanh") * cap) if cap > 0 else self

    def plus(self, bias: Tensor | None) -> Scores:
        if bias is None:
            return self
        shape = self.by_head.shape
        return self.each(lambda score, *at: score + bias.stretched(shape, at))

    def mix(self, v: Tensor) -> Tensor:
        """The values, as these weigh them."""
        return _ungrouped(matmul(self.grouped, _beside(v, self.grouped)))


def _beside(x: Tensor, grouped: Tensor) -> Tensor:
    return x if grouped.rank == 4 else x.reshape(*x.shape[:2], 1, *x.shape[2:])


def _ungrouped(x: Tensor) -> Tensor:
    return x.reshape(x.shape[0], sizes.product(x.shape[1:-2]), *x.shape[-2:])


def join_heads(y: Tensor) -> Tensor:
    return y.transpose(0, 2, 1, 3).reshape(y.shape[0], y.shape[2], y.shape[1] * y.shape[3])


def split_heads(x: Tensor, heads: int) -> Tensor:
    """As [batch, heads, positions, width]."""
    if x.rank == 4:
        return x
    if x.rank != 3 or heads < 1:
        raise Mismatch(f"it needs 4 dimensions, or 3 and a number of heads, not {x.value.type}")
    x.env.require(equal(x.shape[2] % heads, 0), f"a width of {x.shape[2]} is not {heads} heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)


def _bias(mask: Tensor, dtype: DType, keys: Size) -> Tensor:
    if mask.dtype == BOOL:
        mask = mask.map(lambda keep: where(keep, const(0, dtype), -math.inf))
    given = mask.shape[mask.axis(-1)]
    if not mask.env.decide(at_least(given, keys), likely=True):
        mask = pad_axis(mask, mask.rank - 1, 0, keys - given, value=-math.inf)
    return mask.cast(dtype)


def _softmax_or_zeros(scores: Tensor) -> Tensor:
    """A row that may attend to nothing gives zeros, where a softmax gives NaN."""
    peak = scores.max(-1, keepdims=True).map(lambda top: where(top.equals(-math.inf), 0, top))
    powers = (scores - peak).exp()
    return over_nonzero(powers, powers.sum(-1, keepdims=True))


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
    def modified(scores: Scores, graph: Subgraph | None) -> Tensor:
        results = graph(scores.by_head) if graph else [scores.grouped]
        if len(results) != 1 or not isinstance(results[0].value.type, TensorType):
            raise UnsupportedError("each modifier must give one tensor of a foreseeable shape.")
        if graph:
            results[0].require_shape(scores.by_head.shape, "modified scores")
        return results[0].cast(q.dtype).reshape(*scores.grouped.shape)

    q, k, v = (split_heads(x, 0) for x in (q, k, v))
    weights = Scores(_softmax_or_zeros(modified(Scores.of(q, k, scale), score_mod)))
    return Scores(modified(weights, prob_mod)).mix(v)
