"""Compares a compiled function with the estimator that it was converted from."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from onnxjit.estimators.conversion import library_of
from onnxjit.ir.types import Array
from onnxjit.runtime.function import Function
from onnxjit.runtime.outputs import listed

TOLERANCE = 1e-4  # of a value, plus the usual magnitude in its column; float32 stays well within it


def difference(estimator: Any, function: Function, rows: Any) -> str | None:
    outputs = listed(function(rows))
    pairs = [
        (method, np.reshape(ours, (len(rows), -1)), np.reshape(theirs, (len(rows), -1)))
        for method, ours, theirs in _counterparts(estimator, outputs, rows)
    ]
    name = type(estimator).__name__
    for method, ours, theirs in pairs:
        if ours.shape != theirs.shape:
            return (
                f"The compiled model gives {ours.shape[1]} values a row where {name}.{method} "
                f"gives {theirs.shape[1]}, so they cannot be compared."
            )
    errors = np.array([_errors(ours, theirs) for _, ours, theirs in pairs], ndmin=2)
    if not (count := np.count_nonzero((errors > 1).any(axis=0))):
        return None
    which, row = np.unravel_index(errors.argmax(), errors.shape)
    method, ours, theirs = pairs[which]
    shown = (np.array2string(y[row], precision=6, threshold=12) for y in (ours, theirs))
    return (
        f"The compiled model differs from {name} on {count:,} of {len(rows):,} example rows. The "
        f"worst is row {row}: {next(shown)}, where {method} gives {next(shown)}. Converters round "
        "to float32, and some drop the way that trees treat missing values."
    )


def _counterparts(estimator: Any, outputs: list[Any], rows: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each of the estimator's methods, the output that stands for it, and its own result."""
    if type(estimator).__name__ == "Booster":  # whose `predict` gives probabilities
        if library_of(estimator) == "xgboost":
            rows = sys.modules["xgboost"].DMatrix(rows)
        theirs = estimator.predict(rows)
        is_binary = len(outputs) > 1 and theirs.ndim == 1
        yield "predict", outputs[-1][:, -1] if is_binary else outputs[-1], theirs
    elif hasattr(estimator, "predict"):
        yield "predict", outputs[0], estimator.predict(rows)
        if hasattr(estimator, "predict_proba") and len(outputs) > 1:
            theirs = estimator.predict_proba(rows)
            if not isinstance(theirs, list):  # of several targets, which converters lay out anew
                yield "predict_proba", outputs[1], theirs
    elif hasattr(estimator, "transform"):
        theirs = estimator.transform(rows)
        yield "transform", outputs[0], theirs.toarray() if hasattr(theirs, "toarray") else theirs


def _errors(ours: Array, theirs: Array) -> Array:
    """Each row's largest, in units of the tolerance. Another label counts as just past it."""
    if ours.dtype.kind != "f":
        return 2.0 * (ours.astype(theirs.dtype if ours.dtype != object else object) != theirs).any(
            1
        )
    theirs = np.asarray(theirs, np.float64)
    size = np.abs(np.nan_to_num(theirs, posinf=0, neginf=0))
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    with np.errstate(all="ignore"):
        errors = np.abs(ours - theirs) / (
            TOLERANCE * (size + size.mean(axis=0) + 0.01 * size.mean())
        )
    return np.where(same, 0, np.nan_to_num(errors, nan=np.inf)).max(axis=1)
