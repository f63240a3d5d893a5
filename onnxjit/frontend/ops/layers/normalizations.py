"""Normalisation layers, as they act at inference."""

from __future__ import annotations

from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir.expr import where
from onnxjit.ir.guard import equal
from onnxjit.ir.types import FLOAT32, Mismatch


def _standardized(x: Tensor, axes: range, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Also the mean and the inverse deviation. The variance is of centred values, for accuracy."""
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    variance = (centred * centred).mean(axes, keepdims=True)
    inverse = (variance + epsilon).sqrt().map(lambda deviation: 1 / deviation)
    return centred * inverse, mean, inverse


def _per_channel(parameter: Tensor, x: Tensor) -> Tensor:
    return parameter.cast(x.dtype).reshape(*parameter.shape, *[1] * (x.rank - 1 - parameter.rank))


@operator("BatchNormalization", since=7)
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
) -> list[Tensor]:
    running = []
    if training_mode:
        axes, stored = [0, *range(2, x.rank)], (mean, variance)
        centred = x - x.mean(axes, keepdims=True)
        mean, variance = (
            v.mean(axes, keepdims=True).reshape(x.shape[1]) for v in (x, centred * centred)
        )
        pairs = zip(stored, (mean, variance), strict=True)
        running = [old * momentum + new.cast(old.dtype) * (1 - momentum) for old, new in pairs]
    factor = _per_channel(scale, x) / (_per_channel(variance, x) + epsilon).sqrt()
    return [(x - _per_channel(mean, x)) * factor + _per_channel(bias, x), *running]


@operator("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    y, _, _ = _standardized(x, range(2, x.rank), epsilon)
    return y * _per_channel(scale, x) + _per_channel(bias, x)


@operator("GroupNormalization", since=18)
def group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int
) -> Tensor:
    channels = x.shape[x.axis(1)]
    if num_groups < 1:
        raise Mismatch("it has no groups")
    x.env.require(
        equal(channels % num_groups, 0), f"{channels} channels are not {num_groups} groups"
    )
    groups = x.reshape(x.shape[0], num_groups, channels // num_groups, *x.shape[2:])
    y, _, _ = _standardized(groups, range(2, groups.rank), epsilon)
    if scale.size == num_groups:  # before opset 21 the parameters are for groups
        return (y * _per_channel(scale, y) + _per_channel(bias, y)).reshape(*x.shape)
    return y.reshape(*x.shape) * _per_channel(scale, x) + _per_channel(bias, x)


@operator("LayerNormalization")  # onnxruntime's optimiser writes it before opset 17 too
def layer_normalization(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-5
) -> list[Tensor]:
    y, mean, inverse = _standardized(x, range(x.axis(axis), x.rank), epsilon)
    y = y.cast(scale.dtype) * scale
    return [y if bias is None else y + bias, mean.cast(FLOAT32), inverse.cast(FLOAT32)]


@operator("SimplifiedLayerNormalization")  # onnxruntime's name for it, with the inverse root too
@operator("RMSNormalization", since=23)
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, outputs: int
) -> list[Tensor]:
    root = ((x * x).mean(range(x.axis(axis), x.rank), keepdims=True) + epsilon).sqrt()
    y = (x / root).cast(scale.dtype) * scale
    return [y] if outputs == 1 else [y, root.map(lambda r: 1 / r).cast(FLOAT32)]


@operator("MeanVarianceNormalization", since=9)
def mean_variance_normalization(x: Tensor, *, axes: list[int], epsilon: float = 1e-9) -> Tensor:
    axes = axes or list(range(x.rank))
    centred = x - x.mean(axes, keepdims=True)
    return centred / ((centred * centred).mean(axes, keepdims=True).sqrt() + epsilon)


@operator("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int, p: int) -> Tensor:
    norm = abs(x).sum(axis, keepdims=True) if p == 1 else (x * x).sum(axis, keepdims=True).sqrt()
    return over_nonzero(x, norm)


def over_nonzero(x: Tensor, divisor: Tensor) -> Tensor:
    """A divisor of 0 leaves `x` as it is."""
    return x / divisor.map(lambda d: where(d.equals(0), 1, d))
