"""Multi-layer perceptrons."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from onnxjit.importers import predictions
from onnxjit.importers.features import Features
from onnxjit.importers.graph import Tensor
from onnxjit.importers.predictions import Classification, Prediction, Regression
from onnxjit.importers.sklearn.registry import predictor
from onnxjit.importers.sklearn.traits import CLASSIFIER_OUTPUTS, several_flags, validated

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "exp": predictions.exp,
    "identity": lambda x: x,
    "logistic": predictions.sigmoid,
    "relu": lambda x: x.apply("Relu"),
    "softmax": predictions.softmax,
    "tanh": lambda x: x.apply("Tanh"),
}


@predictor("BaseMultilayerPerceptron")
def perceptron(estimator: Any, features: Features) -> Prediction:
    weights, width = estimator.coefs_, estimator.n_outputs_
    y = validated(estimator, features).matrix(np.result_type(features.dtype, weights[0]))
    names = [*[estimator.activation] * (len(weights) - 1), estimator.out_activation_]
    for matrix, bias, name in zip(weights, estimator.intercepts_, names, strict=True):
        y = _ACTIVATIONS[name](y @ matrix + bias)
    if not hasattr(estimator, "classes_"):
        return Regression(y, width)
    if width > 1 and estimator.out_activation_ == "logistic":
        return several_flags(y > 0.5, y, width)
    shares = predictions.with_complement(y) if width == 1 else y
    return Classification.likeliest(estimator.classes_, shares, names=CLASSIFIER_OUTPUTS)
