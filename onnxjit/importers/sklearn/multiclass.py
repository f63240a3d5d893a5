"""Estimators with a member for each class, pair of classes or target."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from onnxjit.importers import predictions
from onnxjit.importers.features import Features
from onnxjit.importers.graph import Tensor, concat, where
from onnxjit.importers.predictions import Classification, Finished, Output, Prediction, Regression
from onnxjit.importers.sklearn.registry import classify, predictor, regress
from onnxjit.importers.sklearn.traits import CLASSIFIER_OUTPUTS, several_flags
from onnxjit.ir.types import FLOAT64


@predictor("OneVsRestClassifier")
def one_against_rest(estimator: Any, features: Features) -> Prediction:
    members = [classify(member, features) for member in estimator.estimators_]
    has_margins = hasattr(estimator.estimators_[0], "decision_function")
    confidence = concat([_confidence(member, has_margins) for member in members])
    is_chosen, shares = confidence > (0 if has_margins else 0.5), None
    if hasattr(estimator, "predict_proba"):
        shares = concat([_confidence(member, has_margins=False) for member in members])
    if estimator.multilabel_:
        return several_flags(is_chosen, shares or confidence, len(members))
    if shares is not None:
        shares = predictions.with_complement(shares) if len(members) == 1 else shares
        shares = where((total := shares.sum()).equals(0), 0, shares / total)
    choice = predictions.is_second(is_chosen) if len(members) == 1 else confidence.argmax()
    classes, decision = (
        predictions.as_labels(estimator.classes_),
        confidence if has_margins else None,
    )
    return Classification(classes, choice, shares, decision, CLASSIFIER_OUTPUTS)


@predictor("OneVsOneClassifier")
def one_against_one(estimator: Any, features: Features) -> Prediction:
    members = [classify(member, features) for member in estimator.estimators_]
    has_margins = hasattr(estimator.estimators_[0], "decision_function")
    classes = predictions.as_labels(estimator.classes_)
    won = concat([member.choice.cast(FLOAT64).reshape(0, 1) for member in members])
    _, y = tally(won, concat([_confidence(m, has_margins) for m in members]), len(classes))
    decision = y.columns([1]) if len(classes) == 2 else y
    return _ColumnOfLabels(classes, y.argmax(), None, decision, CLASSIFIER_OUTPUTS)


def tally(won: Tensor, confidence: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Each class's votes, and those with under a third of a vote added to break ties.

    For each pair of classes, the operands say whether the second won, and how surely.
    """
    first, second = np.eye(classes)[np.transpose([*itertools.combinations(range(classes), 2)])]
    votes, sure = won @ (second - first) + first.sum(axis=0), confidence @ (second - first)
    return votes, votes + sure / ((abs(sure) + 1) * 3)


class _ColumnOfLabels(Classification):
    """A classifier whose labels are [rows, 1], as skl2onnx has them."""

    def outputs(self) -> list[Output]:
        label, scores = super().outputs()
        return [Output(label.name, label.tensor.reshape(0, 1), ("N", 1)), scores]


def _confidence(member: Classification, has_margins: bool) -> Tensor:
    """In the second of two classes."""
    return (member.margins() if has_margins else member.scores().columns([1])).cast(FLOAT64)


@predictor("MultiOutputRegressor")
def several_values(estimator: Any, features: Features) -> Prediction:
    values = [regress(member, features).values.cast(FLOAT64) for member in estimator.estimators_]
    return Regression(concat(values), len(values))


@predictor("MultiOutputClassifier")
def several_labels(estimator: Any, features: Features) -> Prediction:
    members, graph = (
        [classify(member, features) for member in estimator.estimators_],
        features.graph,
    )
    label = concat([member.label().reshape(0, 1) for member in members])
    each = [graph.guarded(member.scores().cast(FLOAT64)) for member in members]
    scores = Output(
        "probabilities", graph.node("SequenceConstruct", each, FLOAT64), ("N", None), True
    )
    return Finished([Output("label", label, ("N", len(members))), scores])
