"""Models that look for the nearest of some points: training rows, or the centres of clusters."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from onnx import helper

from onnxjit.importers.features import Features
from onnxjit.importers.graph import Tensor, where
from onnxjit.importers.predictions import Classification, Finished, Output, Prediction, Regression
from onnxjit.importers.sklearn import fallback
from onnxjit.importers.sklearn.registry import predictor, transformer
from onnxjit.importers.sklearn.support_vectors import squared_distances
from onnxjit.importers.sklearn.traits import CLASSIFIER_OUTPUTS, validated
from onnxjit.ir.types import FLOAT64, INT64, Array


@predictor("KNeighborsClassifier KNeighborsRegressor")
def neighbours(estimator: Any, features: Features) -> Prediction:
    is_classifier, count = hasattr(estimator, "classes_"), estimator.n_neighbors
    is_plain = isinstance(estimator._fit_X, np.ndarray) and isinstance(estimator.weights, str)
    is_euclidean = estimator.effective_metric_ == "euclidean"
    if not (is_plain and is_euclidean) or (is_classifier and estimator.outputs_2d_):
        return fallback.predict(estimator, features)
    points = estimator._fit_X.astype(FLOAT64)
    features.note_typical(points[:64])
    x = validated(estimator, features).matrix(FLOAT64)
    if estimator._fit_method == "brute":
        nearest = _smallest(squared_distances(x, points), count)
    else:  # as scikit-learn's search trees round them, since that decides near ties
        gaps = [x.columns([at]) - column for at, column in enumerate(points.T)]
        nearest = _smallest(functools.reduce(operator.add, (gap * gap for gap in gaps)), count)
    targets = np.eye(len(estimator.classes_))[estimator._y] if is_classifier else estimator._y
    targets = np.reshape(targets, (len(points), -1)).astype(FLOAT64)
    if estimator.weights == "uniform":
        y = nearest.take(targets).sum(1, keepdims=False) / count
    else:
        weights = _by_distance(x, nearest, points)
        weighted = nearest.take(targets) * weights.reshape(0, count, 1)
        y = weighted.sum(1, keepdims=False) / weights.sum()
    if is_classifier:
        return Classification.likeliest(estimator.classes_, y, names=CLASSIFIER_OUTPUTS)
    return Regression(y, targets.shape[1])


@predictor("_BaseKMeans")
def nearest_centre(estimator: Any, features: Features) -> Prediction:
    distances, guard = to_centres(estimator, features), features.graph.guarded
    label = Output("label", guard((-distances.matrix()).argmax()), ("N",))
    return Finished([label, Output("scores", guard(distances.matrix()), ("N", len(distances)))])


@transformer("_BaseKMeans")
def to_centres(step: Any, features: Features) -> Features:
    centres = step.cluster_centers_.astype(FLOAT64)
    features.note_typical(centres)
    features.graph.is_approximate = (
        True  # scikit-learn's own distances lose digits at a large level
    )
    squares = squared_distances(validated(step, features).matrix(FLOAT64), centres)
    return features.holding(squares.apply("Relu").apply("Sqrt").cast(features.dtype), len(centres))


def _smallest(x: Tensor, count: int) -> Tensor:
    """The places of each row's least elements."""
    graph, results = x.graph, [x.graph.fresh("TopK") for _ in range(2)]
    operands = x.name, graph.constant(np.array([count], INT64)).name
    graph.nodes.append(helper.make_node("TopK", operands, results, axis=1, largest=0))
    return Tensor(graph, results[1], INT64)


def _by_distance(x: Tensor, nearest: Tensor, points: Array) -> Tensor:
    """Measured again directly, since a neighbour at no distance takes all the weight."""
    gaps = x.reshape(0, 1, points.shape[1]) - nearest.take(points)
    distances = (gaps * gaps).sum(2, keepdims=False).apply("Sqrt")
    is_same = distances.equals(0).cast(FLOAT64)
    return where(is_same.sum() > 0, is_same, distances.apply("Reciprocal"))
