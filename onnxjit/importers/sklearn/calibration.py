"""Calibrated probabilities, isotonic regression, and chosen thresholds."""

from __future__ import annotations

import functools
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from onnxjit.importers import predictions
from onnxjit.importers.features import Features
from onnxjit.importers.graph import Tensor, concat, where
from onnxjit.importers.predictions import Classification, Prediction, Regression
from onnxjit.importers.sklearn.encoders import count_edges
from onnxjit.importers.sklearn.registry import classify, predictor
from onnxjit.importers.sklearn.traits import CLASSIFIER_OUTPUTS
from onnxjit.ir.types import FLOAT64, INT64


@predictor("CalibratedClassifierCV")
def calibrated(estimator: Any, features: Features) -> Prediction:
    folds = [_fold(fold, features) for fold in estimator.calibrated_classifiers_]
    shares = functools.reduce(operator.add, folds) / len(folds)
    return Classification.likeliest(estimator.classes_, shares, names=CLASSIFIER_OUTPUTS)


def _fold(fold: Any, features: Features) -> Tensor:
    answer, count = classify(fold.estimator, features), len(fold.classes)
    has_margins = hasattr(fold.estimator, "decision_function")
    y = answer.margins() if has_margins else answer.scores()
    if fold.method == "temperature":
        both = y * np.array([-1, 1]) if count == 2 else y
        logits = both if has_margins else (y + 1e-12).apply("Log")
        return predictions.softmax(logits.cast(FLOAT64) * fold.calibrators[0].beta_)
    y = y.columns([1]) if count == 2 and not has_margins else y
    each = concat([_calibrate(own, y.columns([at])) for at, own in enumerate(fold.calibrators)])
    if count == 2:
        return predictions.with_complement(each)
    if len(answer.classes) < count:  # the fold lacked some classes
        each = each @ np.eye(count)[np.searchsorted(fold.classes, fold.estimator.classes_)]
    return predictions.normalised(each, count)


def _calibrate(calibrator: Any, y: Tensor) -> Tensor:
    if hasattr(calibrator, "X_thresholds_"):
        return _interpolate(calibrator, y)
    return predictions.sigmoid(-(y.cast(FLOAT64) * calibrator.a_ + calibrator.b_))


@predictor("IsotonicRegression")
def isotonic(estimator: Any, features: Features) -> Prediction:
    knots = estimator.X_thresholds_
    features.note_thresholds(np.zeros(len(knots), INT64), knots)
    x = features.checked("IsotonicRegression", allows_nan=False).matrix(knots.dtype)
    y, is_outside = _interpolate(estimator, x), ~((x >= knots[0]) & (x <= knots[-1]))
    if estimator.out_of_bounds == "raise":
        features.graph.refuse(is_outside, [f"{features.subject(0)} is outside its fitted range"])
    return Regression(where(is_outside, np.nan, y) if estimator.out_of_bounds == "nan" else y)


def _interpolate(isotonic: Any, x: Tensor) -> Tensor:
    """Between its knots, and flat beyond them."""
    knots, heights = isotonic.X_thresholds_.astype(FLOAT64), isotonic.y_thresholds_.astype(FLOAT64)
    x = x.cast(isotonic.X_thresholds_.dtype).cast(FLOAT64).clip(knots[0], knots[-1])
    slopes = np.append(np.diff(heights) / np.diff(knots), 0)
    piece = count_edges(x, [knots[1:]]).cast(INT64)
    return piece.take(heights) + piece.take(slopes) * (x - piece.take(knots))


@predictor("BaseThresholdClassifier")
def thresholded(estimator: Any, features: Features) -> Prediction:
    inner = getattr(estimator, "estimator_", estimator.estimator)
    answer, method = classify(inner, features), estimator.response_method
    by_share = method == "predict_proba" or (method == "auto" and hasattr(inner, "predict_proba"))
    is_tuned = hasattr(estimator, "best_threshold_")
    threshold = estimator.best_threshold_ if is_tuned else estimator.threshold
    label = estimator._curve_scorer._get_pos_label() if is_tuned else estimator.pos_label
    positive = 1 if label is None else list(inner.classes_).index(label)
    score = (
        answer.scores().columns([positive]) if by_share else answer.margins() * (2 * positive - 1)
    )
    is_positive = score >= ((0.5 if by_share else 0) if isinstance(threshold, str) else threshold)
    return replace(answer, choice=predictions.is_second(is_positive if positive else ~is_positive))
