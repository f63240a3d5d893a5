"""Estimators that pass a table among others."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from onnxjit.importers.features import Features, joined
from onnxjit.importers.predictions import Prediction, Regression
from onnxjit.importers.sklearn.preprocessing import inverse, scaled
from onnxjit.importers.sklearn.registry import predict, predictor, regress, transform, transformer

# The attribute in which each wrapper holds the estimator that does its work.
_WRAPPED = {
    "BaseSearchCV": "best_estimator_",
    "FrozenEstimator": "estimator",
    "RANSACRegressor": "estimator_",
    "SelfTrainingClassifier": "estimator_",
}


@transformer("Pipeline")
def pipeline_transform(pipeline: Any, features: Features) -> Features:
    return _through(pipeline.steps, features)


@predictor("Pipeline")
def pipeline_predict(pipeline: Any, features: Features) -> Prediction:
    return predict(pipeline.steps[-1][1], _through(pipeline.steps[:-1], features))


def _through(steps: Iterable[tuple[str, Any]], features: Features) -> Features:
    # A sampler, as imbalanced-learn's pipelines hold, acts only in training.
    acting = (step for _, step in steps if not hasattr(step, "fit_resample"))
    return functools.reduce(lambda table, step: transform(step, table), acting, features)


@transformer("ColumnTransformer")
def column_transformer(step: Any, features: Features) -> Features:
    parts = [
        _weighted(step, name, transform(inner, features.pick(places)))
        for name, inner, _ in step.transformers_
        if inner != "drop" and (places := step._transformer_to_input_indices[name])
    ]
    return joined(parts, step.sparse_output_)


@transformer("FeatureUnion")
def feature_union(step: Any, features: Features) -> Features:
    parts = [
        _weighted(step, name, transform(inner, features))
        for name, inner in step.transformer_list
        if inner != "drop"
    ]
    return joined(parts, any(part.is_sparse for part in parts))


def _weighted(step: Any, name: str, part: Features) -> Features:
    weight = (step.transformer_weights or {}).get(name)
    return part if weight is None else scaled(part, "Mul", weight)


@predictor(" ".join(_WRAPPED))
def wrapper_predict(wrapper: Any, features: Features) -> Prediction:
    return predict(_wrapped(wrapper), features)


@transformer(" ".join(_WRAPPED))
def wrapper_transform(wrapper: Any, features: Features) -> Features:
    return transform(_wrapped(wrapper), features)


def _wrapped(wrapper: Any) -> Any:
    names = (kind.__name__ for kind in type(wrapper).__mro__)
    return getattr(wrapper, next(_WRAPPED[name] for name in names if name in _WRAPPED))


@predictor("RFE")
def eliminated(selector: Any, features: Features) -> Prediction:
    return predict(selector.estimator_, transform(selector, features))


@predictor("TransformedTargetRegressor")
def transformed_target(estimator: Any, features: Features) -> Prediction:
    inner = regress(estimator.regressor_, features)
    y = inverse(estimator.transformer_, features.holding(inner.values, inner.width))
    return Regression(y.matrix(), inner.width)
