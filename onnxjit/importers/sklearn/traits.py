"""What holds for every estimator of scikit-learn's."""

from __future__ import annotations

import copy
from typing import Any

from onnxjit.importers.features import Features
from onnxjit.ir.types import DType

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
