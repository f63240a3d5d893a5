"""What follows a model's raw scores: post-transforms, the choice of a label, and ZipMap."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.frontend.ops.arithmetic.activations import softmax
from onnxjit.frontend.ops.arithmetic.reductions import arg_extreme
from onnxjit.frontend.ops.ml.preprocessing import as_table
from onnxjit.frontend.protos import ML
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, elementwise
from onnxjit.ir.expr import Expr, apply, const, index, where
from onnxjit.ir.guard import equal
from onnxjit.ir.host import maps
from onnxjit.ir.types import FLOAT64, STRING, Array, OpaqueType


def class_labels(attributes: Mapping[str, Any]) -> Array:
    for name in "classlabels_strings", "classlabels_int64s", "classlabels_ints":
        if len(attributes.get(name, ())):
            return attributes[name]
    raise ModelError("it has no class labels.")


def with_complement(score: Tensor, total: int) -> Tensor:
    """Both classes' scores, `[total - s, s]`, from the column `s` of the second."""

    def element(row: int, column: int) -> Expr:
        s = score[row, 0]
        return where(index(column).equals(0), total - s if total else -s, s)

    return score.tracer.build((score.shape[0], 2), element)


def winner(scores: Tensor, labels: Array) -> Tensor:
    """The label of each row's highest score, the first on ties."""
    best, tracer = arg_extreme("max", scores, axis=1), scores.tracer
    if labels.dtype != STRING and np.array_equal(labels, np.arange(len(labels))):
        return best
    table = tracer.constant(labels)
    return tracer.build(best.shape, lambda row: table[best[row]])


def transform(scores: Tensor, name: str) -> Tensor:
    match name:
        case "NONE":
            return scores
        case "LOGISTIC":
            return scores.apply("sigmoid")
        case "SOFTMAX":
            return softmax(scores, axis=1)
        case "SOFTMAX_ZERO":
            return _softmax_of_nonzero(scores)
        case "PROBIT":
            return scores.cast(FLOAT64).map(_probit).cast(scores.dtype)
    raise ModelError(f"{name!r} is not a post_transform.")


def _softmax_of_nonzero(scores: Tensor) -> Tensor:
    shares = softmax(scores.map(lambda s: where(s.equals(0), -math.inf, s)), axis=1)
    return elementwise(lambda s, share: where(s.equals(0), 0, share), scores, shares)


# Acklam's rational approximations to the inverse normal distribution, good to 1.2e-9.
_MIDDLE = (
    (-39.69683028665376, 220.9460984245205, -275.9285104469687, 138.357751867269,
     -30.66479806614716, 2.506628277459239),
    (-54.47609879822406, 161.5858368580409, -155.6989798598866, 66.80131188771972,
     -13.28068155288572, 1.0),
)  # fmt: skip
_TAIL = (
    (-0.007784894002430293, -0.3223964580411365, -2.400758277161838, -2.549732539343734,
     4.374664141464968, 2.938163982698783),
    (0.007784695709041462, 0.3224671290700398, 2.445134137142996, 3.754408661907416, 1.0),
)  # fmt: skip


def _probit(p: Expr) -> Expr:
    def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
        total = const(coefficients[0], x.dtype)
        for coefficient in coefficients[1:]:
            total = total * x + coefficient
        return total

    centred, nearer = p - 0.5, apply("min", p, 1 - p)
    square, root = centred * centred, apply("sqrt", apply("log", nearer) * -2)
    middle = centred * polynomial(square, _MIDDLE[0]) / polynomial(square, _MIDDLE[1])
    tail = polynomial(root, _TAIL[0]) / polynomial(root, _TAIL[1])
    tail = where(nearer.equals(0), -math.inf, tail)
    return where(nearer < 0.02425, where(centred < 0, tail, -tail), middle)


@operator("ZipMap", domain=ML, runs="host")
def zip_map(x: Tensor, **attributes: Any) -> Tensor:
    labels, x = class_labels(attributes), as_table(x)
    problem = f"it has {len(labels)} labels for {x.shape[1]} columns"
    x.env.require(equal(x.shape[1], len(labels)), problem)
    return x.tracer.host(maps.zipmap, [x], OpaqueType("scores"), classes=tuple(labels.tolist()))
