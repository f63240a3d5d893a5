"""What CatBoost's wrappers make of a model's margins, going by its metadata."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from onnxjit.importers import predictions
from onnxjit.importers.graph import Tensor, concat
from onnxjit.importers.predictions import Classification, Finished, Output, Prediction, Regression
from onnxjit.ir.types import BOOL, FLOAT64, INT64, STRING, Array

MAX_CLASSES = 1_000_000  # of which a file need hold only the number

_MULTI_LABEL = "MultiCrossEntropy", "MultiLogloss"
_CLASSIFYING = "CrossEntropy", "Focal", "Logloss", "MultiClass", "MultiClassOneVsAll", *_MULTI_LABEL
_LABEL_TYPES = {"Boolean": BOOL, "Integer": INT64, "Float": FLOAT64, "String": STRING}

# CatBoost's names for what `predict` gives.
RAW, EXPONENT, UNCERTAINTY = "RawFormulaVal", "Exponent", "RMSEWithUncertainty"
PROBABILITY = "Probability"
_USUAL = {"Poisson": EXPONENT, "Tweedie": EXPONENT, "RMSEWithUncertainty": UNCERTAINTY}


class Classes(NamedTuple):
    """A classifier's labels, and which of them it learnt."""

    labels: Array
    learnt: Array  # the class of each margin, since some may have had no rows in training


class Metadata:
    """Its values are JSON, which a file that is itself JSON has parsed already."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries, self._options = entries, _parsed(entries, "params")
        self._trained_loss = self._options.get("loss_function", {}).get("type", "")
        # A sum of models has no options, but keeps the loss that they share.
        self.loss = self._trained_loss or _parsed(entries, "loss_function").get("type", "")
        self._classes = _parsed(entries, "class_params") or _parsed(entries, "multiclass_params")

    def prediction_type(self) -> str:
        """That of the wrapper that the model would be loaded into."""
        is_custom = "UserDefined" in self.loss or not self.loss
        if self.loss in _CLASSIFYING or (is_custom and (self._classes or self._class_names())):
            return PROBABILITY
        return _USUAL.get(self._trained_loss, RAW)

    def classes(self, targets: int) -> Classes:
        names, count = self._class_names(), int(self._classes.get("classes_count", 0))
        learnt = np.array(self._classes.get("class_to_label", range(targets)), INT64)
        if count > MAX_CLASSES:
            raise ValueError(f"it has {count:,} classes")
        if names:
            dtype = _LABEL_TYPES.get(self._classes.get("class_label_type", ""))
            labels = predictions.as_labels(np.array(names, dtype))
        else:
            labels = np.arange(count or max(targets, 2))
            learnt = learnt if count else labels
        is_listed = learnt.shape == (targets,) and np.isin(learnt, range(len(labels))).all()
        if labels.ndim != 1 or not (len(labels) == 2 if targets == 1 else is_listed):
            raise ValueError("its classes do not match its leaves")
        return Classes(labels, learnt)

    def margin_threshold(self) -> float:
        probability = np.float64(self._entries.get("binclass_probability_threshold", 0.5))
        with np.errstate(all="ignore"):
            return float(-np.log(1 / probability - 1))

    def _class_names(self) -> list[Any]:
        options = self._classes or self._options.get("data_processing_options", {})
        return options.get("class_names", [])


def predicted(y: Tensor, targets: int, kind: str, metadata: Metadata) -> Prediction:
    if kind == PROBABILITY:
        return _classified(y, targets, metadata)
    if kind == EXPONENT:
        y = predictions.exp(y)
    elif kind == UNCERTAINTY:  # a mean, and the logarithm of a deviation that becomes a variance
        if targets != 2:
            raise ValueError("its loss does not match its leaves")
        y = concat([y.columns([0]), predictions.exp(y.columns([1]) * 2)])
    return Regression(y, targets, "predictions")


def _classified(y: Tensor, targets: int, metadata: Metadata) -> Prediction:
    if metadata.loss in _MULTI_LABEL and targets > 1:
        label = (y > metadata.margin_threshold()).cast(INT64)
        results = {"label": label, "probabilities": predictions.sigmoid(y)}
        shape, guarded = ("N", targets), y.graph.guarded
        return Finished([Output(name, guarded(own), shape) for name, own in results.items()])
    labels, learnt = metadata.classes(targets)
    if targets == 1:
        choice = predictions.is_second(y > metadata.margin_threshold())
        return Classification(labels, choice, predictions.with_complement(predictions.sigmoid(y)))
    is_apart = metadata.loss == "MultiClassOneVsAll"
    choice, scores = y.argmax(), predictions.sigmoid(y) if is_apart else predictions.softmax(y)
    if not np.array_equal(learnt, range(len(labels))):
        source = np.zeros(len(labels), INT64)
        source[learnt] = range(targets)
        choice = choice.take(learnt)
        scores = scores.columns(source) * np.isin(range(len(labels)), learnt)
    return Classification(labels, choice, scores)


def _parsed(entries: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = entries.get(key, {})
    return json.loads(value) if isinstance(value, str) else value
