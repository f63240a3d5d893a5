"""Steps that change each column on its own, with the same roundings as scikit-learn's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from onnxjit.errors import UnsupportedError
from onnxjit.importers import predictions
from onnxjit.importers.categories import Lookup, as_key, is_null, look_up
from onnxjit.importers.features import Features, joined
from onnxjit.importers.graph import Tensor, where
from onnxjit.importers.sklearn.registry import transformer
from onnxjit.importers.sklearn.traits import is_a, validated
from onnxjit.ir.types import FLOAT64, Array


def scaled(features: Features, operator: str, constants: Any, wide: bool = False) -> Features:
    """Adds, subtracts, multiplies or divides. With `wide`, float32 is widened to do it."""
    x = features.matrix()
    operand = x.cast(np.result_type(x.dtype, constants)) if wide else x
    result = features.mapped(operand.apply(operator, operand.like(constants)).cast(x.dtype))
    columns = []
    for column, by in zip(result.columns, np.broadcast_to(constants, len(result)), strict=True):
        slope, offset = _LINES[operator](*column.line, float(by)) if column.line else (0, 0)
        columns.append(column._replace(line=(slope, offset) if slope else None))
    return replace(result, columns=columns)


_LINES: dict[str, Callable[[float, float, float], tuple[float, float]]] = {
    "Add": lambda slope, offset, by: (slope, offset + by),
    "Sub": lambda slope, offset, by: (slope, offset - by),
    "Mul": lambda slope, offset, by: (slope * by, offset * by),
    "Div": lambda slope, offset, by: (slope / by, offset / by),
}


@transformer("StandardScaler")
def standard_scaler(step: Any, features: Features) -> Features:
    centre = step.mean_ if step.with_mean else None
    return _standardised(step, features, centre, step.scale_, wide=False)


@transformer("RobustScaler")
def robust_scaler(step: Any, features: Features) -> Features:
    return _standardised(step, features, step.center_, step.scale_)


@transformer("MaxAbsScaler")
def max_abs_scaler(step: Any, features: Features) -> Features:
    result = _standardised(step, features, None, step.scale_)
    return result.mapped(result.matrix().clip(-1, 1)) if getattr(step, "clip", False) else result


@transformer("MinMaxScaler")
def min_max_scaler(step: Any, features: Features) -> Features:
    features.note_typical(np.linspace(step.data_min_, step.data_max_, 7))
    result = scaled(validated(step, features), "Mul", step.scale_, wide=True)
    result = _with_gaps(scaled(result, "Add", step.min_, wide=True), step.scale_)
    return result.mapped(result.matrix().clip(*step.feature_range)) if step.clip else result


def _standardised(
    step: Any, features: Features, centre: Array | None, scale: Array | None, wide: bool = True
) -> Features:
    features = validated(step, features)
    if centre is not None:
        features = _with_gaps(scaled(features, "Sub", centre, wide), centre)
    if scale is not None and features.is_sparse:
        features = scaled(features, "Mul", 1 / scale, wide=True)
    elif scale is not None:
        features = _with_gaps(scaled(features, "Div", scale, wide), scale)
    features.note_typical(np.linspace(-1, 1, 7)[:, None].repeat(len(features), 1))
    return features


def _with_gaps(features: Features, constants: Array) -> Features:
    """A column that was always missing in training has NaN for its constants."""
    places = np.flatnonzero(np.isnan(constants))
    gaps = [column._replace(may_be_nan=True, line=None) for column in features.pick(places).columns]
    return features.with_columns(places, replace(features, columns=gaps))


@transformer("Binarizer")
def binarizer(step: Any, features: Features) -> Features:
    features.note_thresholds(np.arange(len(features)), np.full(len(features), step.threshold))
    x = validated(step, features).matrix()
    return flags(features, x > step.threshold, x.dtype)


def flags(features: Features, test: Tensor, dtype: Any) -> Features:
    return features.mapped(test.cast(dtype), line=None, may_be_nan=False, limit=1)


@transformer("SelectorMixin")
def selector(step: Any, features: Features) -> Features:
    from sklearn.utils import get_tags

    if not get_tags(step).input_tags.allow_nan:
        features = validated(step, features)
    return features.pick(step.get_support(indices=True))


@transformer("SimpleImputer")
def simple_imputer(step: Any, features: Features) -> Features:
    missing, fills = step.missing_values, step.statistics_
    is_text = np.array([isinstance(fill, str) for fill in fills])
    numbers, texts = np.flatnonzero(~is_text), np.flatnonzero(is_text)
    filled = features
    if numbers.size:
        own = features.pick(numbers).checked(type(step).__name__, allows_nan=is_null(missing))
        features = features.with_columns(numbers, own)
        values = fills[numbers].astype(FLOAT64)
        if (dtype := np.dtype(getattr(step, "_fill_dtype", FLOAT64))).kind != "O":
            values = np.nan_to_num(values).astype(dtype)
        own.note_typical(values[None])
        x = own.matrix()
        own = own.mapped(where(_is_missing(x, missing), values, x), may_be_nan=False)
        filled = features.with_columns(numbers, own)
    # Text is replaced by whichever look-up reads it, at no cost.
    columns = [
        column._replace(replaced=(*column.replaced, (as_key(missing), fill)))
        for column, fill in zip(features.pick(texts).columns, fills[texts], strict=True)
    ]
    filled = filled.with_columns(texts, replace(features, columns=columns))
    kept = filled.pick(at for at, fill in enumerate(fills) if not is_null(fill))
    if not step.add_indicator or not len(marked := step.indicator_.features_):
        return kept
    marks = _marks(features.pick(marked), is_text[marked], missing)
    return joined([kept, marks], features.is_sparse)


@transformer("MissingIndicator")
def missing_indicator(step: Any, features: Features) -> Features:
    features = features.checked(type(step).__name__, allows_nan=is_null(step.missing_values))
    others = sorted({*range(len(features))}.difference(step.features_))
    if step.error_on_new and others:
        reasons = [
            f"{features.subject(at)} is missing, as it never was in training" for at in others
        ]
        is_missing = _is_missing(features.pick(others).matrix(), step.missing_values)
        features.graph.refuse(is_missing, reasons)
    chosen = features.pick(step.features_)
    return _marks(chosen, np.zeros(len(chosen), bool), step.missing_values)


def _marks(features: Features, is_text: Array, missing: Any) -> Features:
    """Ones where a value is missing."""
    result = features
    if (numbers := np.flatnonzero(~is_text)).size:
        x = (own := features.pick(numbers)).matrix()
        result = result.with_columns(numbers, flags(own, _is_missing(x, missing), x.dtype))
    if (texts := np.flatnonzero(is_text)).size:
        lookups = [Lookup(at, [as_key(missing)], np.ones(1), 0) for at in texts.tolist()]
        found = look_up(features, lookups, "MissingIndicator")
        result = result.with_columns(texts, flags(features.pick(texts), found, FLOAT64))
    return result


def _is_missing(x: Tensor, missing: Any) -> Tensor:
    return x.is_nan() if is_null(missing) else x.equals(missing)


def expm1(x: Tensor) -> Tensor:
    """The standard has none. Near 0, where the subtraction would cancel, it is the series."""
    series = x * (x * (x * (x / 24 + 1 / 6) + 1 / 2) + 1)
    return where(abs(x) < np.finfo(x.dtype).eps ** 0.2, series, predictions.exp(x) - 1)


def _standard(operator: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x.apply(operator)


_SAME_IN_ONNX = "Ceil Cos Cosh Exp Floor Log Reciprocal Sign Sin Sinh Sqrt Tan Tanh"
_UFUNCS: dict[str, Callable[[Tensor], Tensor]] = {
    **{name.lower(): _standard(name) for name in _SAME_IN_ONNX.split()},
    **{f"arc{name}": _standard(f"A{name}") for name in "cos cosh sin sinh tan tanh".split()},
    **dict.fromkeys(["absolute", "fabs"], abs),
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (np.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / np.pi)),
    "cbrt": lambda x: x.apply("Sign") * abs(x).apply("Pow", x.like(1 / 3)),
    "exp2": lambda x: x.like(2).apply("Pow", x),
    "expit": predictions.sigmoid,
    "expm1": expm1,
    "isfinite": lambda x: (abs(x) < np.inf).cast(x.dtype),
    "isinf": lambda x: abs(x).equals(np.inf).cast(x.dtype),
    "isnan": lambda x: x.is_nan().cast(x.dtype),
    "log10": lambda x: x.apply("Log") / np.log(10),
    "log1p": predictions.log1p,
    "log2": lambda x: x.apply("Log") / np.log(2),
    "logit": lambda x: (x / (1 - x)).apply("Log"),
    "negative": lambda x: -x,
    "positive": lambda x: x,
    "rint": _standard("Round"),
    "square": lambda x: x * x,
    "trunc": lambda x: where(x < 0, x.apply("Ceil"), x.apply("Floor")),
}


@transformer("FunctionTransformer")
def function_transformer(step: Any, features: Features) -> Features:
    if step.validate:
        features = features.checked(type(step).__name__, allows_nan=False)
    return _applied(step.func, step.kw_args, features)


def _applied(function: Any, keywords: Any, features: Features) -> Features:
    if function is None:
        return features
    name = getattr(function, "__name__", repr(function))
    if not isinstance(function, np.ufunc) or name not in _UFUNCS or keywords:
        raise UnsupportedError(
            f"a FunctionTransformer calls {name}, which is not a NumPy ufunc of one argument that "
            "ONNX can compute. Apply it before the call, and import the steps that follow it."
        )
    y = _UFUNCS[name](features.matrix())
    return features.mapped(y, line=None, may_be_nan=True, limit=np.inf)


def inverse(step: Any, features: Features) -> Features:
    """Undoes the step that a regression's target went through."""
    if is_a(step, "FunctionTransformer"):
        return _applied(step.inverse_func, step.inv_kw_args, features)
    if is_a(step, "MinMaxScaler"):
        return scaled(scaled(features, "Sub", step.min_), "Div", step.scale_)
    if not is_a(step, "StandardScaler", "RobustScaler", "MaxAbsScaler"):
        raise UnsupportedError(f"the inverse of {type(step).__name__} has no converter.")
    centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
    features = features if step.scale_ is None else scaled(features, "Mul", step.scale_)
    return features if centre is None else scaled(features, "Add", centre)
