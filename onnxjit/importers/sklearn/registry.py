"""The table of scikit-learn's classes that have a converter here. skl2onnx takes the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from onnxjit import importers
from onnxjit.errors import UnsupportedError
from onnxjit.importers.features import Features
from onnxjit.importers.predictions import Classification, Prediction, Regression
from onnxjit.importers.sklearn import fallback

Transformer: TypeAlias = Callable[[Any, Features], Features]
Predictor: TypeAlias = Callable[[Any, Features], Prediction]
Converter = TypeVar("Converter", bound=Callable[..., Any])

_TRANSFORMERS: dict[str, Transformer] = {}
_PREDICTORS: dict[str, Predictor] = {}


def _registrar(table: dict[str, Any]) -> Callable[[str], Callable[[Converter], Converter]]:
    def for_classes(names: str) -> Callable[[Converter], Converter]:
        def register(converter: Converter) -> Converter:
            table.update(dict.fromkeys(names.split(), converter))
            return converter

        return register

    return for_classes


# Each takes the names of classes, and covers those that derive from them.
transformer, predictor = _registrar(_TRANSFORMERS), _registrar(_PREDICTORS)


def transform(step: Any, features: Features) -> Features:
    if step is None or step == "passthrough":
        return features
    return (_find(step, _TRANSFORMERS) or fallback.transform)(step, features)


def predict(estimator: Any, features: Features) -> Prediction:
    if importers.library_of(estimator) not in ("sklearn", None):
        return importers.from_fitted(estimator).predict(features)
    return (_find(estimator, _PREDICTORS) or fallback.predict)(estimator, features)


def classify(estimator: Any, features: Features) -> Classification:
    return _expect(Classification, estimator, features)


def regress(estimator: Any, features: Features) -> Regression:
    return _expect(Regression, estimator, features)


def _expect(kind: type, estimator: Any, features: Features) -> Any:
    if not isinstance(prediction := predict(estimator, features), kind):
        raise UnsupportedError(f"this {type(estimator).__name__} cannot be part of another model.")
    return prediction


def _find(estimator: Any, table: Mapping[str, Converter]) -> Converter | None:
    kind = type(estimator)
    if not kind.__module__.startswith("sklearn.") and fallback.has_own_converter(kind):
        return None
    own = (base.__name__ for base in kind.__mro__ if base.__module__.startswith("sklearn."))
    return next((table[name] for name in own if name in table), None)
