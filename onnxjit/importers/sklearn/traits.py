"""What holds for every estimator of scikit-learn's."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from onnxjit.importers.features import Features
from onnxjit.importers.graph import Tensor, where
from onnxjit.importers.predictions import Finished, Output
from onnxjit.ir.types import INT64, DType

CLASSIFIER_OUTPUTS = "output_label", "output_probability"


def validated(estimator: Any, features: Features, dtype: DType | None = None) -> Features:
    """Refuses the rows that the estimator would."""
    from sklearn.utils import get_tags

    allows_nan = get_tags(estimator).input_tags.allow_nan
    return features.checked(type(estimator).__name__, allows_nan, dtype)


def for_arrays(step: Any) -> Any:
    """A copy that takes and gives plain arrays, whatever the original was fit on or set to."""
    twin = copy.copy(step)
    vars(twin).pop("feature_names_in_", None)
    vars(twin)["_sklearn_output_config"] = {"transform": "default"}
    return twin


def is_a(estimator: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(estimator).__mro__)


def several_flags(is_chosen: Tensor, scores: Tensor, width: int) -> Finished:
    """The outputs of a classifier that may give a row any number of its labels."""
    results = map(scores.graph.guarded, (is_chosen.cast(INT64), scores))
    return Finished(list(map(Output, CLASSIFIER_OUTPUTS, results, [("N", width)] * 2)))


def outlier_outputs(scores: Tensor, is_outlier: Tensor) -> Finished:
    label = where(is_outlier, -1, scores.graph.constant(np.array(1)))
    results = map(scores.graph.guarded, (label, scores))
    return Finished(list(map(Output, ("label", "scores"), results, [("N", 1)] * 2)))
