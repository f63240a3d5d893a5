"""`from_estimator`: converts a fitted model, compiles it, and checks that nothing was lost."""

from __future__ import annotations

import warnings
from typing import Any

from onnxjit.compiler import compile
from onnxjit.estimators.comparison import difference
from onnxjit.estimators.conversion import convert
from onnxjit.runtime.function import Function


def from_estimator(estimator: Any, example_rows: Any, **options: Any) -> Function:
    """Compiles a fitted scikit-learn, LightGBM, XGBoost or CatBoost model.

    Args:
        estimator: It is converted by its library's usual converter, and is not modified.
        example_rows: An array or a data frame, as `predict` takes. It gives the inputs' types, and
            there is a warning if the estimator's results for it differ from the function's.
        options: Those of `compile`.
    """
    model = convert(estimator, example_rows)
    function = compile(model, **options)
    plain = {name: value for name, value in options.items() if name not in ("shapes", "outputs")}
    is_whole = not (options.get("shapes") or options.get("outputs"))
    whole = function if is_whole else compile(model, **plain)
    if found := difference(estimator, whole, example_rows):
        warnings.warn(found, stacklevel=2)
    return function
