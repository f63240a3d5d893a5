"""Support vector machines, as libsvm computes them."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.frontend.ops.arithmetic.elementwise import power
from onnxjit.frontend.ops.arithmetic.linear import matmul, squared_distances
from onnxjit.frontend.ops.ml import classifiers
from onnxjit.frontend.ops.ml.preprocessing import as_floats, as_table
from onnxjit.frontend.protos import ML
from onnxjit.frontend.regions import repeat, repeat_while
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, elementwise
from onnxjit.ir.expr import Expr, index, where
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import FLOAT32, FLOAT64, INT32, Array

_NONE = np.zeros(0, FLOAT32)


@operator("SVMRegressor", domain=ML)
def regressor(
    x: Tensor,
    *,
    coefficients: Array,
    rho: Array,
    n_supports: int,
    one_class: int,
    post_transform: str,
    **attributes: Any,
) -> Tensor:
    features = _kernel(x, n_supports, **attributes) if n_supports else _table(x)
    y = (matmul(features, x.tracer.constant(coefficients[:, None], features.dtype)) + rho[:1]).cast(
        FLOAT32
    )
    if one_class:
        y = y.map(lambda score: (score > 0).cast(FLOAT32) * 2 - 1)
    return classifiers.transform(y, post_transform)


@operator("SVMClassifier", domain=ML)
def classifier(
    x: Tensor,
    *,
    coefficients: Array,
    rho: Array,
    post_transform: str,
    vectors_per_class: Array = _NONE,
    prob_a: Array = _NONE,
    prob_b: Array = _NONE,
    **attributes: Any,
) -> tuple[Tensor, Tensor]:
    labels, tracer = classifiers.class_labels(attributes), x.tracer
    count, vectors = len(labels), int(vectors_per_class.sum())
    if not vectors:
        weights = tracer.constant(_rows(coefficients, count).T, _table(x).dtype)
        scores = (matmul(_table(x), weights) + rho[:1]).cast(FLOAT32)
        return classifiers.winner(scores, labels), classifiers.transform(scores, post_transform)

    # One machine for each pair of classes, whose positive score is a vote for the first.
    first, second = np.triu_indices(count, 1)
    if (
        (len(vectors_per_class), len(rho), coefficients.size)
        != (count, len(first), (count - 1) * vectors)
        or vectors_per_class.min() < 0
        or len(prob_a) != len(prob_b)
        or len(prob_a) not in (0, len(first))
    ):
        raise ModelError(f"its lists do not fit {count} classes and {vectors} support vectors.")
    duals = _rows(coefficients, count - 1).T
    owner = np.repeat(range(count), vectors_per_class)[:, None]
    by_pair = np.where(
        owner == first, duals[:, second - 1], np.where(owner == second, duals[:, first], 0)
    )
    features = _kernel(x, vectors, **attributes)
    scores = (matmul(features, tracer.constant(by_pair, features.dtype)) + rho).cast(FLOAT32)
    pair = np.zeros((count, count), np.int64)
    pair[first, second] = pair[second, first] = range(len(first))
    machine, rows = tracer.constant(pair), scores.shape[0]

    def vote(row: Size, a: Size, b: Size) -> Expr:
        wins = (scores[row, machine[a, b]] > 0).equals(index(a) < b)
        return (wins & index(a).differs(b)).cast(INT32)

    label = classifiers.winner(tracer.fold((rows, count), (count,), "add", vote), labels)
    if len(prob_a):
        odds = (scores.cast(FLOAT64) * -prob_a - prob_b).apply("sigmoid")

        def chance(row: Size, a: Size, b: Size) -> Expr:
            p = odds[row, machine[a, b]].clip(1e-7, 1 - 1e-7)
            return where(index(a) < b, p, where(index(a) > b, 1 - p, 0))

        scores = _coupled(tracer.build((rows, count, count), chance), count).cast(FLOAT32)
    elif count == 2:
        scores = classifiers.with_complement(scores, total=0)
    return label, classifiers.transform(scores, post_transform)


def _table(x: Tensor) -> Tensor:
    return as_table(as_floats(x))


def _rows(values: Array, count: int) -> Array:
    if count < 1 or not values.size or values.size % count:
        raise ModelError(f"{values.size} numbers do not make {count} rows.")
    return values.reshape(count, -1)


def _kernel(
    x: Tensor,
    count: int,
    kernel_type: str,
    support_vectors: Array = _NONE,
    kernel_params: Array = _NONE,
    **_: Any,
) -> Tensor:
    """Between each row and each support vector."""
    x, (gamma, offset, degree) = _table(x), [*kernel_params.tolist(), 0, 0, 0][:3]
    vectors = x.tracer.constant(_rows(support_vectors, count), x.dtype)
    if kernel_type == "RBF":
        return (squared_distances(x, vectors) * -gamma).exp()
    products = matmul(x, vectors.transpose(1, 0))
    match kernel_type:
        case "LINEAR":
            return products
        case "POLY":
            return power(products * gamma + offset, x.tracer.constant(degree, x.dtype))
        case "SIGMOID":
            return (products * gamma + offset).apply("tanh")
    raise ModelError(f"{kernel_type!r} is not a kernel_type.")


def _coupled(beats: Tensor, count: int) -> Tensor:
    """Classes' probabilities from those of pairs, by the second method of Wu, Lin and Weng (2004).

    libsvm stops early, so matching it takes the same sweeps and the same test, row by row.
    """
    tracer, rows = beats.tracer, beats.shape[0]
    losses = (beats * beats).sum(1)
    q = tracer.build(
        beats.shape,
        lambda row, a, b: where(
            index(a).equals(b), losses[row, a], -beats[row, a, b] * beats[row, b, a]
        ),
    )

    def improve(trip: Tensor, p: Tensor, qp: Tensor) -> list[Tensor]:
        t, level = trip[()], (p * qp).sum(1)
        change = tracer.build((rows, 1), lambda row, _: (level[row] - qp[row, t]) / q[row, t, t])
        p += tracer.build(p.shape, lambda row, k: where(t.equals(k), change[row, 0], 0))
        qp += change * tracer.build(p.shape, lambda row, k: q[row, t, k])
        return [p / (change + 1), qp / (change + 1)]

    def sweep(trip: Tensor, going: Tensor, p: Tensor) -> list[Tensor]:
        qp = (q * p.reshape(rows, 1, count)).sum(2)
        error = abs(qp - (p * qp).sum(1, keepdims=True)).max(1, keepdims=True)
        unfinished = error.map(lambda e: e >= 0.005 / count)
        better, _ = repeat(tracer, count, [p, qp], improve)
        return [unfinished.max([0, 1]), elementwise(where, unfinished, better, p)]

    even = tracer.constant(1 / count, FLOAT64).expand((rows, count))
    return repeat_while(tracer.integers(max(count, 100)), [tracer.constant(True), even], sweep)[0]
