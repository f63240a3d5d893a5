"""Matrix products and the linear models made of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.frontend.facts import Mismatch
from onnxjit.frontend.ops import classifiers
from onnxjit.frontend.ops.preprocessing import as_table
from onnxjit.frontend.protos import ML
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir.expr import Expr
from onnxjit.ir.guard import equal
from onnxjit.ir.matmul import MatMul, no_epilogue
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import FLOAT32, FLOAT64, Array, TensorType


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    problem = f"cannot multiply {a.value.type} by {b.value.type}"
    if not a.rank or not b.rank or a.dtype != b.dtype:
        raise Mismatch(problem)
    if b.rank == 1:
        product = matmul(a, b.reshape(b.size, 1))
        return product.reshape(*product.shape[:-1])
    if a.rank == 1:
        product = matmul(a.reshape(1, a.size), b)
        return product.reshape(*product.shape[:-2], product.shape[-1])
    tracer = a.tracer
    tracer.facts.require(equal(a.shape[-1], b.shape[-2]), problem)
    batch = tracer.broadcast(a.shape[:-2], b.shape[:-2])

    def aligned(x: Tensor) -> Tensor:
        """With the result's rank, and a literal 1 wherever it is broadcast."""
        own = zip((1,) * (len(batch) + 2 - x.rank) + x.shape, batch, strict=False)
        kept = (n if s != 1 and tracer.facts.decide(equal(s, n), True) else 1 for s, n in own)
        return x.reshape(*kept, *x.shape[-2:])

    if a.dtype.kind == "f":
        op = MatMul(no_epilogue(a.dtype, len(batch) + 2))
        return tracer.apply(op, aligned(a), b if b.rank == 2 else aligned(b))
    a, b = aligned(a), aligned(b)
    return (a.reshape(*a.shape, 1) * b.reshape(*b.shape[:-2], 1, *b.shape[-2:])).sum(-2)


@operator("Gemm", since=7)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Tensor:
    if not a.rank or b.rank != 2:
        raise Mismatch(f"cannot multiply {a.value.type} by {b.value.type}")
    if transA and a.rank > 1:
        a = a.transpose(*range(a.rank - 2), a.rank - 1, a.rank - 2)

    def scaled(x: Tensor, factor: float) -> Tensor:
        if factor == 1:
            return x
        return x * factor if x.dtype.kind == "f" else (x.cast(FLOAT64) * factor).cast(x.dtype)

    y = scaled(matmul(a, b.transpose(1, 0) if transB else b), alpha)
    if c is None or beta == 0:
        return y
    c = scaled(c, beta)
    return y.tracer.build(y.shape, lambda *at: y[at] + c.stretched(y.shape, at))


@operator("Det", since=11, runs="host")
def determinant(x: Tensor) -> Tensor:
    x.require_shape((*x.shape[:-1], x.shape[x.axis(-2)]), "input")
    kind = TensorType(x.dtype, x.shape[:-2])
    return x.tracer.host("determinant", lambda a: np.array(np.linalg.det(a), a.dtype), [x], kind)[0]


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Between each row of `a` and each of `b`. A product would be quicker, but would cancel."""
    if a.rank != 2:
        raise Mismatch(f"it needs rows and columns, not {a.value.type}")
    b.require_shape((b.shape[b.axis(0)], a.shape[1]), "second table")
    columns = b.transpose(1, 0)  # so that lanes go over the rows of `b`

    def square(i: Size, j: Size, k: Size) -> Expr:
        return (a[i, k] - columns[k, j]) * (a[i, k] - columns[k, j])

    return a.tracer.fold((a.shape[0], b.shape[0]), a.shape[1:], "add", square)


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
        one_row = len(labels) == 2 and x.facts.decide(equal(x.shape[1], coefficients.size), False)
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
    x = as_table(x)
    x = x if x.dtype == FLOAT64 else x.cast(FLOAT32)
    y = matmul(x, x.tracer.constant(coefficients.reshape(rows, -1).T, x.dtype))
    if intercepts is not None and np.size(intercepts):
        y = y + intercepts
    return y.cast(FLOAT32)
