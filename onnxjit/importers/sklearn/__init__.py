"""scikit-learn's estimators, and pipelines around any library's.

Pipelines are walked here and not by skl2onnx, which holds a table as one float32 tensor and so
cannot keep track of sparseness, of nulls in text, or of the column that a refused value came from.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from onnxjit import importers
from onnxjit.errors import InputError
from onnxjit.importers.features import Features
from onnxjit.importers.model import Model
from onnxjit.importers.predictions import Prediction, Regression
from onnxjit.importers.sklearn import (  # noqa: F401  (importing these fills the registry)
    bayes,
    calibration,
    composites,
    encoders,
    ensembles,
    forests,
    linear,
    multiclass,
    neighbours,
    networks,
    preprocessing,
    reshaping,
    support_vectors,
    text,
)
from onnxjit.importers.sklearn.registry import predict, transform
from onnxjit.importers.sklearn.traits import is_a


def from_fitted(estimator: Any) -> Model:
    readers = list(_first_steps(estimator))
    run = partial(predict if hasattr(estimator, "predict") else _transformed, estimator)
    if any(is_a(step, "_VectorizerMixin") for step in readers):
        return Model(1, (), run, is_flat=True)
    if importers.library_of(readers[-1]) not in ("sklearn", None):
        booster = importers.from_fitted(readers[-1])
        return replace(booster, predict=run, predict_alone=None, answers=None)
    fitted = next((step for step in readers[::-1] if hasattr(step, "n_features_in_")), None)
    if fitted is None and not is_a(estimator, "IsotonicRegression"):
        raise InputError(f"{type(estimator).__name__} is not fitted.")
    width = getattr(fitted, "n_features_in_", 1)
    names = list(getattr(fitted, "feature_names_in_", ()))
    parts = [*readers, *(part for step in readers for part in step.get_params().values())]
    by_column = bool(names) and any(is_a(part, "ColumnTransformer") for part in parts)
    return Model(width, names, run, None if by_column else "X", reads_values=True)


def _first_steps(estimator: Any) -> Iterator[Any]:
    """The estimator, and each one within it that is handed the user's own rows."""
    yield estimator
    if is_a(estimator, "Pipeline"):
        steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        yield from _first_steps(steps[0]) if steps else ()
    elif is_a(estimator, "FeatureUnion"):
        yield from _first_steps(estimator.transformer_list[0][1])
    elif hasattr(estimator, "best_estimator_"):
        yield from _first_steps(estimator.best_estimator_)
    elif hasattr(estimator, "calibrated_classifiers_"):
        yield from _first_steps(estimator.calibrated_classifiers_[0].estimator)
    elif is_a(estimator, "FrozenEstimator"):
        yield from _first_steps(estimator.estimator)


def _transformed(step: Any, features: Features) -> Prediction:
    result = transform(step, features)
    last = step.steps[-1][1] if is_a(step, "Pipeline") else step
    name = "union" if is_a(last, "FeatureUnion") else "variable"
    return Regression(result.matrix(), len(result), name)
