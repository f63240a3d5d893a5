"""Operators that left the standard at opset 10, but that old files hold and onnxruntime runs."""

from __future__ import annotations

from collections.abc import Sequence

from onnxjit.frontend.ops.arithmetic.activations import softplus
from onnxjit.frontend.ops.layers.normalizations import mean_variance_normalization
from onnxjit.frontend.ops.tensors.shapes import slice_, strided
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import Mismatch

operator("DynamicSlice")(slice_)


@operator("Affine")
def affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return _floats(x) * alpha + beta


@operator("Scale")
def scaled(x: Tensor, *, scale: float = 1.0) -> Tensor:
    return _floats(x) * scale


@operator("ScaledTanh")
def scaled_tanh(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return (x * beta).apply("tanh") * alpha


@operator("ParametricSoftplus")
def parametric_softplus(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return softplus(x * beta) * alpha


@operator("ImageScaler")
def image_scaler(x: Tensor, *, scale: float = 1.0, bias: Sequence[float] = ()) -> Tensor:
    y, channels = _floats(x) * scale, x.shape[x.axis(1)]
    if not bias:
        return y
    x.env.require(equal(channels, len(bias)), f"{len(bias)} biases for {channels} channels")
    return y + x.tracer.constant(bias, x.dtype).reshape(len(bias), *[1] * (x.rank - 2))


@operator("Crop")
def crop(x: Tensor, *, border: Sequence[int], scale: Sequence[int] = ()) -> Tensor:
    """`scale` is the height and width to keep, in place of the bottom and right borders."""
    problem = f"cannot crop shape {sizes.show(x.shape)} by border {border} and scale {list(scale)}"
    if x.rank != 4 or len(border) != 4 or len(scale) not in (0, 2) or min(*border, *scale) < 0:
        raise Mismatch(problem)
    left, top, right, bottom = border
    height, width = scale or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    spans: dict[int, tuple[Size, int, Size]] = {2: (top, 1, height), 3: (left, 1, width)}
    for axis, (start, _, length) in spans.items():
        x.env.require(at_least(length, 0), problem)
        x.env.require(at_least(x.shape[axis], start + length), problem)
    return strided(x, spans)


@operator("MeanVarianceNormalization")
def standardize(x: Tensor, *, across_channels: int = 0, normalize_variance: int = 1) -> Tensor:
    axes = [axis for axis in range(x.rank) if across_channels or axis != 1]
    if normalize_variance:
        return mean_variance_normalization(x, axes=axes)
    return x - x.mean(axes, keepdims=True)


def _floats(x: Tensor) -> Tensor:
    """Integers would truncate the attributes."""
    if x.dtype.kind != "f":
        raise Mismatch(f"it needs floats, not {x.value.type}")
    return x
