"""Classifiers that take the class under which a row is likeliest."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxjit.importers import predictions
from onnxjit.importers.features import Features
from onnxjit.importers.graph import Tensor, concat
from onnxjit.importers.predictions import Classification, Prediction
from onnxjit.importers.sklearn.registry import predictor
from onnxjit.importers.sklearn.traits import CLASSIFIER_OUTPUTS, is_a, validated
from onnxjit.ir.types import FLOAT64, INT64


@predictor("GaussianNB")
def gaussian(estimator: Any, features: Features) -> Prediction:
    means, variances = estimator.theta_, estimator.var_
    features.note_typical(np.vstack([means - variances**0.5, means + variances**0.5]))
    gaps = _matrix(estimator, features).reshape(0, 1, len(features)) - means
    base = np.log(estimator.class_prior_) - 0.5 * np.log(2 * np.pi * variances).sum(axis=1)
    return _likeliest(estimator, (gaps * gaps / variances).sum(2, keepdims=False) * -0.5 + base)


@predictor("MultinomialNB ComplementNB")
def multinomial(estimator: Any, features: Features) -> Prediction:
    y = _matrix(estimator, features) @ estimator.feature_log_prob_.T
    return _likeliest(
        estimator, y if is_a(estimator, "ComplementNB") else y + estimator.class_log_prior_
    )


@predictor("BernoulliNB")
def bernoulli(estimator: Any, features: Features) -> Prediction:
    x, present = _matrix(estimator, features), estimator.feature_log_prob_
    x = x if estimator.binarize is None else (x > estimator.binarize).cast(FLOAT64)
    absent = np.log(1 - np.exp(present))
    return _likeliest(
        estimator, x @ (present - absent).T + (estimator.class_log_prior_ + absent.sum(1))
    )


@predictor("CategoricalNB")
def categorical(estimator: Any, features: Features) -> Prediction:
    x, tables = _matrix(estimator, features), estimator.feature_log_prob_
    counts = np.array([table.shape[1] for table in tables])
    features.note_typical(np.array([counts * 0, counts - 1]))
    reasons = [
        f"{features.subject(at)} is no category of CategoricalNB" for at in range(len(counts))
    ]
    features.graph.refuse(~(is_known := (x > -1) & (x < counts)), reasons)
    places = x.cast(INT64) * is_known + (np.cumsum(counts) - counts)
    terms = places.take(np.hstack(tables).T)
    return _likeliest(estimator, terms.sum(1, keepdims=False) + estimator.class_log_prior_)


@predictor("QuadraticDiscriminantAnalysis")
def quadratic(estimator: Any, features: Features) -> Prediction:
    features.note_typical(estimator.means_)
    x, scores = _matrix(estimator, features), []
    each = estimator.means_, estimator.rotations_, estimator.scalings_, estimator.priors_
    for mean, rotation, scaling, prior in zip(*each, strict=True):
        whitened = (x - mean) @ (rotation * scaling**-0.5)
        scores.append(((whitened * whitened).sum() + np.log(scaling).sum()) * -0.5 + np.log(prior))
    decision = scores[1] - scores[0] if len(scores) == 2 else concat(scores)
    return _likeliest(estimator, concat(scores), decision)


def _matrix(estimator: Any, features: Features) -> Tensor:
    return validated(estimator, features).matrix(FLOAT64)


def _likeliest(estimator: Any, logarithms: Tensor, decision: Tensor | None = None) -> Prediction:
    classes, shares = predictions.as_labels(estimator.classes_), predictions.softmax(logarithms)
    return Classification(classes, logarithms.argmax(), shares, decision, CLASSIFIER_OUTPUTS)
