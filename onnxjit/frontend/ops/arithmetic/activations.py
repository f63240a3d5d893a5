"""Activation functions, and the softmax family."""

from __future__ import annotations

import math
from collections.abc import Callable

from onnxjit.frontend.ops.arithmetic.reductions import arg_extreme
from onnxjit.frontend.ops.tensors.shapes import flatten
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, combine, elementwise
from onnxjit.ir.expr import Expr, apply, index, where
from onnxjit.ir.types import FLOAT64, INT64


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return combine("max", x, 0)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return x.map(lambda v: where(v < 0, v * alpha, v))


@operator("PRelu", since=7)
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return elementwise(lambda v, s: where(v < 0, v * s, v), x, slope)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x.map(lambda v: where(v > alpha, v, 0))


@operator("Shrink", since=9)
def shrink(x: Tensor, *, bias: float, lambd: float) -> Tensor:
    """For integers too, `bias` and `lambd` keep their fractions until the result is truncated."""

    def element(v: Expr) -> Expr:
        real = v if v.dtype.kind == "f" else v.cast(FLOAT64)
        exact = v.cast(INT64) if v.dtype.kind != "f" and bias.is_integer() else real
        raised, lowered = ((exact + shift).cast(v.dtype) for shift in (bias, -bias))
        return where(real < -lambd, raised, where(real > lambd, lowered, 0))

    return x.map(element)


@operator("Elu")
def elu(x: Tensor, *, alpha: float) -> Tensor:
    return x.map(lambda v: where(v < 0, apply("expm1", v) * alpha, v))


@operator("Selu")
def selu(x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    return elu(x, alpha=alpha) * gamma


@operator("Celu")
def celu(x: Tensor, *, alpha: float) -> Tensor:
    return x.map(lambda v: where(v < 0, apply("expm1", v / alpha) * alpha, v))


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    return x.map(lambda v: apply("max", v, 0) + apply("log1p", apply("exp", -apply("abs", v))))


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (abs(x) + 1)


@operator("Swish")
def swish(x: Tensor, *, alpha: float) -> Tensor:
    return x * (x * alpha).apply("sigmoid")


@operator("Mish")
def mish(x: Tensor) -> Tensor:
    return x * softplus(x).apply("tanh")


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return x.map(lambda v: (v * alpha + beta).clip(0, 1))


@operator("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6, beta=0.5)


@operator("Gelu")
def gelu(x: Tensor, *, approximate: str) -> Tensor:
    """Written without `1 + erf` or `1 + tanh`, which cancel for negative inputs."""
    if approximate == "tanh":
        return x * ((x + x * x * x * 0.044715) * math.sqrt(8 / math.pi)).apply("sigmoid")
    return x * 0.5 * (x * -math.sqrt(0.5)).apply("erfc")


@operator("Softmax", since=13)
def softmax(x: Tensor, *, axis: int) -> Tensor:
    powers = (x - x.max(axis, keepdims=True)).exp()
    # The sum is at least 1, so its reciprocal is safe, and one division serves the whole row.
    return powers * powers.sum(axis, keepdims=True).map(lambda total: 1 / total)


@operator("LogSoftmax", since=13)
def log_softmax(x: Tensor, *, axis: int) -> Tensor:
    shifted = x - x.max(axis, keepdims=True)
    # The largest term is exactly 1. It stays out of the sum, so that tiny ones still count.
    peaks = shifted.map(lambda v: v.equals(0).cast(x.dtype)).sum(axis, keepdims=True)
    others = shifted.map(lambda v: where(v.equals(0), 0, apply("exp", v))).sum(axis, keepdims=True)
    return shifted - (others + (peaks - 1)).apply("log1p")


@operator("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int) -> Tensor:
    winner = arg_extreme("max", x, axis=axis, keepdims=True)
    return x.tracer.build(
        x.shape, lambda *at: winner.stretched(x.shape, at).equals(index(at[axis])).cast(x.dtype)
    )


def over_trailing_axes(along_axis: Callable[..., Tensor], x: Tensor, axis: int) -> Tensor:
    """Before opset 13, Softmax and its kin act on all the axes from `axis` on."""
    if x.axis(axis) == x.rank - 1:
        return along_axis(x, axis=axis)
    return along_axis(flatten(x, axis=axis), axis=1).reshape(*x.shape)


def _define_flattening(name: str, along_axis: Callable[..., Tensor]) -> None:
    @operator(name)
    def flattening(x: Tensor, *, axis: int) -> Tensor:
        return over_trailing_axes(along_axis, x, axis)


for _row in ("Softmax", softmax), ("LogSoftmax", log_softmax), ("Hardmax", hardmax):
    _define_flattening(*_row)
