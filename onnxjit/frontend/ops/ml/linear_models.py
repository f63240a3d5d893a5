"""The linear regressor and classifier."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.frontend.ops.arithmetic.linear import matmul
from onnxjit.frontend.ops.ml import classifiers
from onnxjit.frontend.ops.ml.preprocessing import as_floats, as_table
from onnxjit.frontend.protos import ML
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir.guard import equal
from onnxjit.ir.types import FLOAT32, Array


@operator("LinearRegressor", domain=ML)
def linear_regressor(
    x: Tensor,
    *,
    coefficients: Array,
    targets: int,
    post_transform: str,
    intercepts: Array | None = None,
) -> Tensor:
    return classifiers.transform(_margins(x, coefficients, targets, intercepts), post_transform)


@operator("LinearClassifier", domain=ML)
def linear_classifier(
    x: Tensor,
    *,
    coefficients: Array,
    post_transform: str,
    intercepts: Array | None = None,
    **attributes: Any,
) -> tuple[Tensor, Tensor]:
    labels, x = classifiers.class_labels(attributes), as_table(x)
    if intercepts is not None and intercepts.size:
        rows = intercepts.size
    else:
        one_row = len(labels) == 2 and x.env.decide(equal(x.shape[1], coefficients.size), False)
        rows = 1 if one_row else len(labels)
    if isinstance(x.shape[1], int) and 0 < rows * x.shape[1] < coefficients.size:
        coefficients = coefficients[: rows * x.shape[1]]  # as onnxruntime does, which files rely on
    scores = _margins(x, coefficients, rows, intercepts)
    if rows == 1 and len(labels) == 2:
        scores = classifiers.with_complement(scores, total=0)
    elif rows != len(labels):
        raise ModelError(f"it has {rows} intercepts for {len(labels)} classes.")
    return classifiers.winner(scores, labels), classifiers.transform(scores, post_transform)


def _margins(x: Tensor, coefficients: Array, rows: int, intercepts: Array | None) -> Tensor:
    if rows < 1 or coefficients.size % rows:
        raise ModelError(f"{coefficients.size} coefficients do not make {rows} rows.")
    x = as_floats(as_table(x))
    y = matmul(x, x.tracer.constant(coefficients.reshape(rows, -1).T, x.dtype))
    if intercepts is not None and np.size(intercepts):
        y = y + intercepts
    return y.cast(FLOAT32)
