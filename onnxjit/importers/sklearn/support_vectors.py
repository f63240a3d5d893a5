"""Support vector machines in float64. The standard's operators for them hold only float32."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from onnxjit.errors import UnsupportedError
from onnxjit.importers import predictions
from onnxjit.importers.features import Features
from onnxjit.importers.graph import Tensor
from onnxjit.importers.predictions import Classification, Finished, Output, Prediction, Regression
from onnxjit.importers.sklearn import fallback
from onnxjit.importers.sklearn.multiclass import tally
from onnxjit.importers.sklearn.registry import predictor
from onnxjit.importers.sklearn.traits import CLASSIFIER_OUTPUTS, outlier_outputs, validated
from onnxjit.ir.types import FLOAT64, Array


@predictor("SVR NuSVR")
def regressor(estimator: Any, features: Features) -> Prediction:
    return Regression(_decisions(estimator, features, _dense(estimator._dual_coef_).T))


@predictor("OneClassSVM")
def one_class(estimator: Any, features: Features) -> Finished:
    scores = _decisions(estimator, features, _dense(estimator._dual_coef_).T)
    return outlier_outputs(scores, scores <= 0)


@predictor("BaseSVC")
def classifier(estimator: Any, features: Features) -> Prediction:
    """libsvm has a decision for each pair of classes, and a positive one votes for the first."""
    classes, duals = predictions.as_labels(estimator.classes_), _dense(estimator._dual_coef_)
    owner = np.repeat(np.arange(len(classes)), estimator.n_support_)
    pairs = itertools.combinations(range(len(classes)), 2)
    weights = [duals[j - 1] * (owner == i) + duals[i] * (owner == j) for i, j in pairs]
    by_pair = _decisions(estimator, features, np.transpose(weights))
    votes, ranking = tally((by_pair <= 0).cast(FLOAT64), -by_pair, len(classes))
    by_class = ranking if estimator.decision_function_shape == "ovr" else by_pair
    decision = -by_pair if len(classes) == 2 else by_class
    choice = (ranking if estimator.break_ties else votes).argmax()
    found = _Decisions(classes, choice, None, decision, CLASSIFIER_OUTPUTS)
    if not hasattr(estimator, "predict_proba"):
        return found
    # Probabilities come from an iteration that stops early, which the standard's operator repeats.
    iterated = fallback.predict(estimator, features)
    assert isinstance(iterated, Classification)
    return replace(iterated, choice=choice, decision=decision)


class _Decisions(Classification):
    """A classifier whose second output is as skl2onnx has it: of two classes, the first's score."""

    def outputs(self) -> list[Output]:
        label, scores = super().outputs()
        tensor = -scores.tensor if len(self.classes) == 2 else scores.tensor
        return [label, Output(scores.name, tensor, ("N", None))]


def _decisions(estimator: Any, features: Features, weights: Array) -> Tensor:
    if estimator.kernel not in ("linear", "poly", "rbf", "sigmoid"):
        raise UnsupportedError(f"the kernel {estimator.kernel!r} has no converter.")
    vectors, gamma = _dense(estimator.support_vectors_), estimator._gamma
    features.note_typical(vectors[:64])
    x = validated(estimator, features).matrix(FLOAT64)
    if estimator.kernel == "linear":
        return x @ (vectors.T @ weights) + estimator._intercept_
    if estimator.kernel == "rbf":
        similarity = predictions.exp(squared_distances(x, vectors) * -gamma)
    elif estimator.kernel == "poly":
        similarity = (x @ vectors.T * gamma + estimator.coef0).apply(
            "Pow", x.like(estimator.degree)
        )
    else:
        similarity = (x @ vectors.T * gamma + estimator.coef0).apply("Tanh")
    return similarity @ weights + estimator._intercept_


def squared_distances(x: Tensor, points: Array) -> Tensor:
    """By one product. Both are centred first, so that a large level does not swamp the result."""
    centre = points.mean(axis=0)
    x, points = x - centre, points - centre
    return x @ (-2 * points.T) + (points * points).sum(axis=1) + (x * x).sum()


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix
